import numpy as np
import pytest

import streamts as st

SECOND = 10**9


def find_event_rows(alert, values):
    result = alert.update_many(values)
    return np.flatnonzero(result.fired).tolist(), np.flatnonzero(result.cleared).tolist()


def test_clear_level_defaults_to_threshold():
    assert find_event_rows(st.Threshold(above=3), [3, 4, 4, 3, 4]) == ([1, 4], [3])
    assert find_event_rows(st.Threshold(below=0), [0, -1, None, 0, -1]) == ([1, 4], [3])


def test_flags_of_a_long_array_match_single_rows_around_a_skip():
    values = 4 * np.sin(np.arange(1300) / 30)
    values[::7] = np.nan
    array_alert, row_alert = (st.Threshold(above=3, clear=1, min_duration=20) for _ in range(2))
    for _ in range(2):
        actual = array_alert.update_many(values)
        assert actual.fired.dtype == bool
        assert actual.fired.sum() == 7
        np.testing.assert_array_equal(np.transpose(actual), [*map(row_alert.update, values)])
        assert array_alert.skip(600)[:3] == row_alert.skip(600)[:3]


def test_missing_row_neither_resets_min_duration_nor_fires():
    values = [5, 5, 0, 5, None, None, 5, None, 0]
    assert find_event_rows(st.Threshold(above=3, min_duration=3), values) == ([6], [8])


def test_sustained_breach_fires_when_cooldown_ends():
    assert find_event_rows(st.Threshold(above=3, cooldown=5), [5, 0, 5, 0, 5, 5, 5]) == (
        [0, 5],
        [1],
    )


def test_cooldown_and_age_advance_during_gap():
    graph = st.Graph(every="1s")
    x = graph.input("x")
    graph.output(alert=st.Threshold(above=3, cooldown="1h")(x), age=st.Age("10s")(graph.input("y")))
    graph.push("y", 0, 1.0)
    for second, value in [(0, 5), (1, 0), (2, 5), (3598, 5), (3599, 5), (3600, 5), (3601, 5)]:
        graph.push("x", second * SECOND, value)
    rows = graph.close().to_pylist()
    assert [row["age_seconds"] for row in rows if row["alert_fired"]] == [0, 3600]
    assert [rows[i]["age_share"] for i in (0, 1, -1)] == [1, 0.5, 0]


def test_age_is_nan_before_first_value_and_seconds_is_nan_without_bars():
    age = st.Age()
    assert np.isnan(age.update(None).rows)
    age.update(1)
    age.skip(10**12)
    rows, seconds, share = age.update(None)
    assert (rows, share) == (10**12 + 1, 0)
    assert np.isnan(seconds)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of above and below must be set"),
        ({"above": 1, "below": 0}, "exactly one of above and below must be set"),
        ({"above": np.nan}, "above must be a number"),
        ({"above": 3, "clear": 4}, "clear must be a number from .* to 3"),
        ({"below": 3, "clear": 2}, "clear must be a number from 3"),
        ({"above": 3, "cooldown": -1}, "cooldown must be an integer from 0"),
    ],
)
def test_threshold_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        st.Threshold(**arguments)
