import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def load_series(data):
    """A function that reads the named CSV file of the test data as an array."""
    return lambda name: pd.read_csv(data / "series" / f"{name}.csv").iloc[:, 1].to_numpy(float)


@pytest.fixture
def btc_returns(data):
    return np.diff(np.log(pd.read_csv(data / "daily" / "BTC-USD.csv")["Close"].to_numpy()))


@pytest.fixture
def ambient_temperature(data):
    """Hourly temperatures with ten gaps, the longest lasting a week."""
    path = data / "series" / "ambient_temperature_system_failure.csv"
    return pd.read_csv(path, index_col=0, parse_dates=True)["value"]
