"""Local times around daylight saving time transitions, and sentinels among integer times."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamts as st
from tests.graph.helpers import SECOND, build_identity_graph, get_defined, get_seconds

ZONE = "Europe/Berlin"
EPOCH_SECONDS = [1_700_000_001 + i for i in range(6)]


def build_autumn_series(interval):
    """Return a Series with a naive local index, whose values are its epoch seconds."""
    index = pd.date_range("2025-10-25 22:00", "2025-10-26 04:00", freq=interval, tz="UTC")
    return pd.Series(index.as_unit("s").asi8, index.tz_convert(ZONE).tz_localize(None), name="a")


def build_ticks(times):
    return {"time": times, "key": ["a"] * len(times), "value": list(range(len(times)))}


@pytest.mark.parametrize("interval", ["20min", "1h"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda series: series,
        lambda series: series[::-1],
        lambda series: pd.DataFrame({"a": series, "b": series}),
        lambda series: pl.DataFrame({"time": series.index.to_numpy(), "a": series.to_numpy()}),
        lambda series: pa.concat_tables(
            pa.table({"time": series.index, "key": [key] * len(series), "value": series.to_numpy()})
            for key in "ba"
        ),
    ],
    ids=["series", "descending", "wide", "polars", "sorted by key"],
)
def test_row_order_resolves_repeated_hour(interval, convert):
    series = build_autumn_series(interval)
    rows = build_identity_graph("a", tz=ZONE).run(convert(series))
    assert get_seconds(rows) == get_defined(rows) == series.tolist()


def test_other_keys_resolve_repeated_hour_of_sparse_key():
    frame = build_autumn_series("20min").to_frame("b")
    frame["a"] = frame["b"].where(np.arange(len(frame)) == 10)
    rows = build_identity_graph("a", tz=ZONE).run(frame)
    assert get_seconds(rows) == get_defined(rows) == [frame["b"].iloc[10]]


@pytest.mark.parametrize(
    ("time", "problem"),
    [("2025-10-26 02:30:00", "occurs twice"), ("2025-03-30 02:30:00", "does not exist")],
)
def test_unresolved_local_time_error_names_time_and_remedy(time, problem):
    series = pd.Series(1.0, pd.to_datetime(["2025-01-01 00:00:00", time]))
    with pytest.raises(st.StreamtsError, match=f"{time} {problem} in {ZONE}.*tz_localize"):
        build_identity_graph("a", tz=ZONE).run(series)


def test_equal_times_of_two_keys_do_not_resolve_repeated_hour():
    frame = pd.DataFrame({"a": 1.0, "b": 2.0}, pd.to_datetime(["2025-10-26 02:00"]))
    with pytest.raises(st.StreamtsError, match="occurs twice"):
        build_identity_graph("a", "b", tz=ZONE).run(frame)


def test_date_without_midnight_starts_at_transition():
    series = pd.Series(1.0, pd.to_datetime(["2018-11-04"]))
    rows = build_identity_graph("a", tz="America/Sao_Paulo").run(series)
    assert rows["time"][0].as_py().isoformat() == "2018-11-04T03:00:00+00:00"


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, SECOND])
def test_sentinels_take_unit_of_epochs(per_second):
    times = [-1, 0, *(second * per_second for second in EPOCH_SECONDS)]
    rows = build_identity_graph("a").run(build_ticks(times))
    assert rows["time"].cast("int64").to_pylist() == [t * SECOND // per_second for t in times]


@pytest.mark.parametrize("seconds", [1, 120, 200_000])
def test_few_times_after_zero_are_nanoseconds(seconds):
    times = [0, seconds * SECOND, seconds * SECOND + 1]
    rows = build_identity_graph("a").run(build_ticks(times))
    assert rows["time"].cast("int64").to_pylist() == times


def test_keys_may_have_different_units():
    times = [*EPOCH_SECONDS[:3], *(second * 1000 for second in EPOCH_SECONDS[3:])]
    ticks = build_ticks(times) | {"key": [*"aaabbb"]}
    assert get_seconds(build_identity_graph("a", "b").run(ticks)) == EPOCH_SECONDS


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        ([0, *(second * 1000 for second in EPOCH_SECONDS)], [0, *EPOCH_SECONDS]),
        ([0, SECOND // 2, SECOND], [0, 0.5, 1]),
    ],
)
def test_first_time_of_zero_does_not_decide_unit(times, seconds):
    graph = build_identity_graph("a")
    for time in times:
        graph.push_many(build_ticks([time]))
        graph.restore(graph.snapshot())
    assert get_seconds(graph.close())[-2:] == seconds[-2:]


def test_epoch_out_of_range_raises_in_first_table_and_is_counted_later():
    times = [second * 1000 for second in EPOCH_SECONDS]
    with pytest.raises(ValueError, match="time 9999999999999 is outside the years"):
        build_identity_graph("a").run(build_ticks([*times, 9_999_999_999_999]))
    graph = build_identity_graph("a")
    graph.push_many(build_ticks(times[:3]))
    graph.push_many(build_ticks([9_999_999_999_999, *times[3:]]))
    assert (get_seconds(graph.close()), graph.stats.late) == (EPOCH_SECONDS, 1)
