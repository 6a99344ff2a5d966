"""`Lag`, `Diff`, `LogReturn`, `Hold` and `Threshold` on ticks, where durations go by tick time."""

import numpy as np
import pandas as pd
import pytest

import streamts as st
from tests.order_statistics.helpers import create_series, run_in_all_ways, simulate_ticks

TIMES, VALUES = simulate_ticks()
SERIES = create_series(TIMES, VALUES)
FORMULAS = {
    st.Lag: lambda x, lagged: np.where(np.isnan(x), np.nan, lagged),
    st.Diff: np.subtract,
    st.LogReturn: lambda x, lagged: np.log(
        np.where(x > 0, x, np.nan) / np.where(lagged > 0, lagged, np.nan)
    ),
}


@pytest.mark.parametrize("operator_class", FORMULAS)
@pytest.mark.parametrize("lag", ["5ms", "3s"])
def test_shift_uses_the_last_value_at_or_before_the_lag(operator_class, lag):
    ticks = SERIES.dropna().rename("lagged").to_frame()
    queries = pd.DataFrame(index=SERIES.index - pd.Timedelta(lag))
    lagged = pd.merge_asof(queries, ticks, left_index=True, right_index=True)["lagged"].to_numpy()
    expected = FORMULAS[operator_class](VALUES, lagged)
    assert np.isfinite(expected).sum() > 100
    actual = run_in_all_ways(operator_class(lag).for_ticks(None), TIMES, VALUES)
    np.testing.assert_allclose(actual, expected, 1e-13)


@pytest.mark.parametrize("limit", ["5ms", "200ms"])
def test_hold_expires_by_tick_time(limit):
    ages = TIMES - pd.Series(TIMES).where(~np.isnan(VALUES)).ffill().to_numpy()
    expected = np.where(ages <= pd.Timedelta(limit).value, SERIES.ffill(), np.nan)
    actual = run_in_all_ways(st.Hold(limit).for_ticks(None), TIMES, VALUES)
    np.testing.assert_array_equal(actual, expected)


def find_alerts(times, values, min_duration, cooldown):
    """Return the ticks at which a threshold above 0 fires."""

    def has_elapsed(delay, start, end, first_row_count):
        if isinstance(delay, str):
            return times[end] - times[start] >= pd.Timedelta(delay).value
        return end - start + first_row_count >= delay

    alerts, breach_start = [], 0
    for i, value in enumerate(values):
        if value <= 0:
            breach_start = i + 1
        elif has_elapsed(min_duration, breach_start, i, 1) and (
            not alerts or (alerts[-1] < breach_start and has_elapsed(cooldown, alerts[-1], i, 0))
        ):
            alerts.append(i)
    return alerts


@pytest.mark.parametrize(
    ("min_duration", "cooldown"), [("10ms", "1s"), ("0s", 30), (3, "250ms"), ("200ms", 0)]
)
def test_threshold_delays_count_ticks_or_time(min_duration, cooldown):
    values, is_present = np.sin(VALUES + np.arange(VALUES.size) / 3), ~np.isnan(VALUES)
    threshold = st.Threshold(above=0, min_duration=min_duration, cooldown=cooldown)
    fired = run_in_all_ways(threshold.for_ticks(None), TIMES, values).fired
    expected = find_alerts(TIMES[is_present], values[is_present], min_duration, cooldown)
    assert len(expected) > 20
    assert np.flatnonzero(fired).tolist() == np.flatnonzero(is_present)[expected].tolist()
