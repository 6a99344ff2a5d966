import numpy as np
import pytest


@pytest.fixture(scope="session")
def closes(data):
    """The last 365 daily closing prices of BTC and of ETH."""
    paths = (data / "daily" / f"{coin}-USD.csv" for coin in ("BTC", "ETH"))
    return [np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)[-365:] for path in paths]
