"""The example on the recorded Binance frames, against pandas."""

import asyncio
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.websocket.test_recordings import extract_binance_ticks, read_messages

EXAMPLE = Path(__file__).parents[2] / "examples" / "binance_basis.py"


def read_ticks(path):
    """Return the ticks by receive time, which is the run's clock because spot quotes need it."""
    ticks = pd.DataFrame(
        tick | {"time": time}
        for time, message in read_messages(path)
        for tick in extract_binance_ticks(message)
    )
    return ticks.drop(columns="key").set_index(pd.to_datetime(ticks["time"], utc=True))


def compute_expected_bars(spot, perp):
    spot_mid, perp_mid = (
        ticks.eval("(bid + ask) / 2").resample("1s").last().ffill() for ticks in (spot, perp)
    )
    perp = perp.eval("notional = value * size\nflow = size * side\nspread = ask - bid")
    groups, basis = perp.resample("1s"), (perp_mid / spot_mid - 1) * 10_000
    volume = groups["size"].sum()
    window = basis.dropna().rolling(60)
    scores = (basis - window.mean()) / window.std()
    is_unusual = (scores.abs() > 3).astype("boolean").mask(scores.isna())
    bars = groups["value"].ohlc().add_prefix("bar_").reindex(basis.index)
    return bars.assign(
        bar_volume=volume.reindex(basis.index, fill_value=0),
        bar_count=groups["value"].count().reindex(basis.index, fill_value=0),
        bar_vwap=groups["notional"].sum() / volume,
        spread=groups["spread"].mean(),
        imbalance=groups["flow"].sum() / volume,
        basis=basis,
    ), basis.index[(is_unusual & ~is_unusual.shift()).fillna(False)]


def test_example_equals_pandas(data, tmp_path, capsys):
    paths = [data / "frames" / f"binance-{market}-btcusdt.gz" for market in ("spot", "futures")]
    example = runpy.run_path(str(EXAMPLE))
    asyncio.run(example["main"](*paths, tmp_path / "bars.csv"))
    actual = pd.read_csv(tmp_path / "bars.csv", index_col="time", parse_dates=True)
    expected, alert_times = compute_expected_bars(*map(read_ticks, paths))
    assert actual["bar_volume"].sum() == pytest.approx(2_429.366, abs=1e-9)
    assert list(actual.index) == list(expected.index)
    for name, column in expected.items():
        np.testing.assert_allclose(actual[name], column, rtol=1e-9, atol=1e-12, err_msg=name)
    lines = capsys.readouterr().out.splitlines()
    printed_times = [pd.Timestamp(line.split()[0]) for line in lines if " firing the basis" in line]
    assert printed_times == list(alert_times)
    assert printed_times
