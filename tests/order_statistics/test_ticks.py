import numpy as np
import pandas as pd
import pytest

import streamts as st
from streamts.durations import SECOND
from tests.corruption import generate_mutations
from tests.order_statistics.helpers import create_series, run_in_all_ways, simulate_ticks

TIMES, VALUES = simulate_ticks()
IS_PRESENT = ~np.isnan(VALUES)
SERIES = create_series(TIMES, VALUES)[IS_PRESENT]
CASES = {
    "min": (st.RollingMin, lambda rolling: rolling.min()),
    "max": (st.RollingMax, lambda rolling: rolling.max()),
    "median": (st.RollingMedian, lambda rolling: rolling.median()),
    "quantile": (
        lambda window, min_periods: st.RollingQuantile(window, 0.85, min_periods),
        lambda rolling: rolling.quantile(0.85),
    ),
    "drawdown": (
        st.Drawdown,
        lambda rolling: SERIES / rolling.max().where(lambda peak: peak > 0) - 1,
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("window", "min_periods"), [("5ms", 1), ("10s", 4), ("5s", None)])
def test_matches_pandas(name, window, min_periods):
    create, aggregate = CASES[name]
    actual = run_in_all_ways(create(window, min_periods).for_ticks(None), TIMES, VALUES)
    expected = aggregate(SERIES.rolling(window, min_periods or 1)).to_numpy(copy=True)
    if min_periods is None:
        times, length = TIMES[IS_PRESENT], pd.Timedelta(window).value
        spans = times - times[np.searchsorted(times, times - length, "right")]
        expected[(times - times[0] < length) | (spans < length / 2)] = np.nan
    assert np.isfinite(expected).sum() > 100
    assert np.isnan(actual[~IS_PRESENT]).all()
    np.testing.assert_allclose(actual[IS_PRESENT], expected, 1e-13, 1e-13)


def test_memory_shrinks_after_a_burst():
    median = st.RollingMedian("1s").for_ticks(None)
    initial_size = median.state.buffer.required
    median.update_many(np.zeros(20_000), np.arange(20_000))
    assert median.state.buffer.size > 20 * initial_size
    for second in range(1, 5):
        median.update_many([second * SECOND], [1])
    assert median.state.buffer.size <= 4 * initial_size


def test_remains_usable_after_malformed_snapshot():
    median, rejected_count = st.RollingMedian("1s").for_ticks(None), 0
    median.update_many(TIMES[:40], VALUES[:40])
    for data in generate_mutations(median.snapshot(), 100):
        try:
            median.restore(data)
        except st.SnapshotError:
            rejected_count += 1
        assert median.update_many(TIMES[40:80], VALUES[40:80]).size == 40
    assert rejected_count
