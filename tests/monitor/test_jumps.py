"""No single jump decides a statistic of the monitor, and the prices keep it."""

import numpy as np
import pandas as pd
import pytest

import streamts as st
from streamts.monitor.jumps import LimitedReturns

X, Y = st.simulate.market(1500, lag=0, corr=0.7, spread=1e-4, seed=1)
JUMP_ROW = 1300
MODES = {
    "log returns": (None, 0),
    "fixed log returns": (True, 0),
    "fixed differences": (False, 0),
    "signed values": (None, -200),
}


def run_monitor(x, y, tick_spacing="1s", **settings):
    ticks = st.simulate.ticks({"x": x, "y": y}, every=tick_spacing)
    return st.pair_monitor("x", "y", **settings).run(ticks).to_pandas()


def add_jump(prices, factor):
    return np.where(np.arange(prices.size) < JUMP_ROW, prices, prices * factor)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("factor", [0.25, 1.05])
@pytest.mark.parametrize("tick_spacing", ["1s", "300ms"])
def test_jump_changes_no_correlation(mode, factor, tick_spacing):
    log, offset = MODES[mode]
    jump = (factor - 1) * X[JUMP_ROW]
    x = add_jump(X, factor) if "log" in mode else X + jump * (np.arange(X.size) >= JUMP_ROW)
    expected, actual = (
        run_monitor(values + offset, Y + offset, tick_spacing, log=log, observations=300).iloc[-1]
        for values in (X, x)
    )
    for column in "corr", "lead_corr", "rolling_corr":
        assert actual[column] == pytest.approx(expected[column], abs=0.1), column
    assert actual["a_ar_sigma"] == pytest.approx(expected["a_ar_sigma"], rel=0.2)
    assert (actual["lead_lag"], actual["lead_significant"]) == (0, True)
    assert actual["a_price"] == x[-1] + offset


@pytest.mark.parametrize("mode", MODES)
def test_common_jump_does_not_relate_independent_series(mode):
    log, offset = MODES[mode]
    rows = run_monitor(*(add_jump(x, 0.9) + offset for x in (X, Y[::-1])), log=log)
    assert abs(rows[["corr", "rolling_corr"]].iloc[-1]).max() < 0.15
    assert rows["a_return"].min() == pytest.approx(-0.1 if "log" in mode else -10, rel=0.1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("stale_count", [1, 2, 5])
def test_early_common_jump_does_not_relate_independent_series(mode, stale_count):
    log, offset = MODES[mode]
    factors = np.where(np.arange(X.size) < stale_count, 1.1, 1.0)
    rows = run_monitor(X * factors + offset, Y[::-1] * factors + offset, log=log)
    assert abs(rows["corr"].iloc[-1]) < 0.15


@pytest.mark.parametrize("row", range(4))
def test_early_bad_print_keeps_the_correlation(row):
    x = np.where(np.arange(X.size) == row, 3 * X, X)
    expected, actual = (run_monitor(values, Y)["corr"].iloc[-1] for values in (X, x))
    assert actual == pytest.approx(expected, abs=0.02)


def test_crash_passes_from_its_third_step():
    returns = [1, -1] * 10 + [-100] * 4
    expected = [0, 0, *returns[2:20], -1, -1, -100, -100]
    assert LimitedReturns().update_many(returns, np.ones(24)).tolist() == pytest.approx(expected)


def test_raw_tape_keeps_the_correlation_of_exchange_trades(data):
    frames = [
        pd.read_parquet(data / f"markets/equities/{key}.parquet").assign(key=key)
        for key in ("bac", "aig")
    ]
    raw, on_exchange = (
        st.pair_monitor("bac", "aig", every="1min")
        .run(
            *(
                f.query(query).rename(columns={"price": "value"})[["time", "key", "value"]]
                for f in frames
            )
        )
        .to_pandas()[["corr", "rolling_corr"]]
        .median()
        for query in ("price > 0", "exchange != 'D'")
    )
    assert (raw > 0.85 * on_exchange).all()
