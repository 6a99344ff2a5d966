import gzip
import json

import numpy as np
import pytest

from benchmarks.studies import lead_lag as study


@pytest.fixture(scope="session")
def bitcoin_day(data):
    return study.load_recorded_day(data)


@pytest.fixture(scope="session")
def binance_bars(data):
    """A function from a bar length in ms to the last futures and spot trade price of each bar."""

    def read_trades(market):
        with gzip.open(data / "frames" / f"binance-{market}-btcusdt.gz", "rt") as lines:
            events = [
                json.loads(line.split(" ", 1)[1])["data"] for line in lines if '"e":"trade"' in line
            ]
        return np.array([event["T"] for event in events]), np.array(
            [event["p"] for event in events], float
        )

    markets = read_trades("futures"), read_trades("spot")
    start_time, end_time = (
        min(times[0] for times, _ in markets),
        max(times[-1] for times, _ in markets),
    )

    def build_bars(every):
        grid = np.full((2, (end_time - start_time) // every + 1), np.nan)
        for prices, (times, values) in zip(grid, markets, strict=True):
            prices[(times - start_time) // every] = values
        return grid

    return build_bars
