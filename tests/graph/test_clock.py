"""Bar closing, late and wild ticks, idle feeds and gaps."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamts as st
from streamts.graph.base import get_executor
from streamts.graph.engine import open_bars
from tests.graph.helpers import (
    SECOND,
    build_identity_graph,
    get_defined,
    get_seconds,
    mark_idle,
    push_seconds,
    set_sources,
    simulate_market,
)

YEAR = 365 * 86_400


@pytest.mark.parametrize("every", [None, "1s"])
def test_late_tick_is_counted_logged_and_passed_to_listeners(every, caplog):
    graph, reported = build_identity_graph("a", every=every, lateness="2s"), []
    graph.on_late(reported.append)
    push_seconds(graph, 10, 12, 11, 20, 3)
    assert get_defined(graph.drain()) == [10, 11, 12]
    assert get_defined(graph.close()) == [20]
    assert graph.stats.late == 1
    assert reported == graph.late_ticks == [("a", 3 * SECOND, 3.0, "late")]
    assert "late tick 1: 'a'" in caplog.text


def test_all_late_ticks_reach_listeners_and_logging_is_rate_limited(caplog):
    graph, reported = build_identity_graph("a", every="1s"), []
    graph.on_late(reported.append)
    push_seconds(graph, 20, 25, *[index % 10 for index in range(30_000)])
    assert graph.stats.late == len(reported) == 30_000
    assert len(graph.late_ticks) == 10_000
    assert len(caplog.records) == 5


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("every", ["100ms", "2s", None])
def test_disorder_within_the_lateness_changes_nothing(seed, every):
    ticks = simulate_market(seed, 3000, spacing=0.05)
    delays = np.random.default_rng(seed).uniform(0, 0.99 * SECOND, len(ticks))
    graph = build_identity_graph("a", "b", every=every)
    graph.push_many(ticks.take(np.argsort(ticks["time"].cast("int64").to_numpy() + delays)))
    assert pa.table(graph.close()) == build_identity_graph("a", "b", every=every).run(ticks)
    assert graph.stats.late == 0


def test_bars_equal_pandas():
    ticks = simulate_market(0)
    frame = ticks.to_pandas().pivot(index="time", columns="key", values="value")
    expected = frame.resample("1s").last().rename_axis(columns=None)
    actual = build_identity_graph("a", "b", every="1s").run(ticks).to_pandas().set_index("time")
    pd.testing.assert_frame_equal(actual, expected, check_freq=False, check_column_type=False)


def test_bars_are_exact_far_from_the_origin():
    graph = build_identity_graph("a", every="250ms")
    graph.push("a", 1_800_000_000_130 * 10**6, 1)
    assert graph.close()["time"].cast("int64").to_pylist() == [1_800_000_000_000 * 10**6]
    extremes = {"time": [-(8 * 10**18) - 1, 9 * 10**18 + 1], "key": ["a", "a"], "value": [1, 2]}
    assert get_defined(build_identity_graph("a", every="1s").run(extremes)) == [1, 2]


@pytest.mark.parametrize("every", [None, "1s"])
def test_equal_timestamps_keep_the_last_value_that_is_not_missing(every):
    graph = build_identity_graph("a", every=every)
    for value in 11, 10, None, np.inf:
        graph.push("a", 5 * SECOND, value)
    assert graph.close()["a"].to_pylist() == [10]
    assert graph.stats.missing == 2


@pytest.mark.parametrize("index", [0, 1, 2, 10, 18, 19])
@pytest.mark.parametrize("wild_second", [60, 50 * YEAR])
def test_single_wild_tick_is_rejected(index, wild_second):
    graph, times = build_identity_graph("a", every="1s"), list(range(20))
    push_seconds(graph, *times[:index], wild_second, *times[index:])
    assert graph.close()["a"].to_pylist() == times
    assert (graph.stats.wild, graph.stats.late) == (1, 0)
    assert graph.late_ticks == [("a", wild_second * SECOND, wild_second, "wild")]


def test_non_consecutive_wild_ticks_do_not_confirm_each_other():
    graph = build_identity_graph("a", every="1s")
    push_seconds(graph, *(time for i in range(50) for time in (2 * i, 2 * i + 1, YEAR + i)), 100)
    assert get_defined(graph.close()) == list(range(101))
    assert (graph.stats.wild, graph.stats.late) == (50, 0)


def test_long_gap_is_confirmed_and_its_empty_bars_are_skipped():
    graph = st.Graph(every="1s")
    a = graph.input("a")
    graph.output(a=a, held=a.hold("3s"), step=a.diff(), long_step=a.diff(5))
    push_seconds(graph, 0, 1, 2, *range(YEAR, YEAR + 11))
    batch = graph.drain()[:-7]
    assert get_seconds(batch) == [0, 1, 2, 3, 4, 5, *get_seconds(batch)[6:-2], YEAR, YEAR + 1]
    assert len(batch) < 20
    assert get_defined(batch, "held") == [0, 1, 2, 2, 2, 2, YEAR, YEAR + 1]
    assert get_defined(batch, "step") == [1, 1, 1]
    assert get_defined(batch, "long_step") == []
    assert graph.stats.rows + graph.stats.skipped_rows == YEAR + 9


def test_one_out_of_order_tick_does_not_contradict_a_gap():
    graph = build_identity_graph("a", every="1s")
    push_seconds(graph, 0, 1, 2, 1000, 2.5, 1001, 1002, 1003)
    assert get_defined(graph.close()) == [0, 1, 2.5, 1000, 1001, 1002, 1003]


def test_tolerance_adapts_to_a_sparse_feed():
    graph, days = build_identity_graph("a"), [day * 86_400 for day in range(60)]
    push_seconds(graph, *days)
    assert get_defined(graph.drain()) == days[:-1]


def test_idle_source_closes_bars_up_to_the_newest_tick_only():
    graph = build_identity_graph("a", every="1s", idle_after="2s")
    push_seconds(graph, 0.2, 0.7)
    assert len(graph.drain()) == 0
    mark_idle(graph, 0, 100)
    assert graph.drain()["a"].to_pylist() == [0.7]
    push_seconds(graph, 1.5)
    assert (get_defined(graph.close()), graph.stats.late) == ([1.5], 0)


def test_idle_source_closes_no_bar_before_its_end():
    graph = build_identity_graph("a", every="1min", idle_after="2s")
    push_seconds(graph, 1, 2)
    mark_idle(graph, 0, 30)
    assert len(graph.drain()) == 0
    mark_idle(graph, 0, 60)
    assert len(graph.drain()) == 1


def test_bar_waits_for_every_feed_that_is_not_idle():
    graph = build_identity_graph("a", "b", every="1s", lateness=0)
    set_sources(graph, 2)
    push_seconds(graph, *range(10))
    assert len(graph.drain()) == 0
    push_seconds(graph, 0, 3, key="b", source=1)
    assert get_seconds(graph.drain()) == [0, 1, 2]
    mark_idle(graph, 1, 1)
    assert get_seconds(graph.drain()) == [3, 4, 5, 6, 7, 8]
    push_seconds(graph, 9, key="b", source=1)
    push_seconds(graph, 10, 11)
    assert len(graph.drain()) == 0


def test_restored_graph_keeps_the_progress_of_each_feed():
    graph, restored = (build_identity_graph("a", "b", every="1s", lateness=0) for _ in range(2))
    set_sources(graph, 2)
    push_seconds(graph, *range(10))
    push_seconds(graph, 0, 1, key="b", source=1)
    get_executor(restored).restore(graph.snapshot())
    push_seconds(restored, 4, key="b", source=1)
    assert get_seconds(restored.drain()) == [1, 2, 3]


def test_long_backlog_is_not_late():
    graph = build_identity_graph("a", "b", every="1s")
    set_sources(graph, 2)
    push_seconds(graph, *range(0, 200_000, 2))
    push_seconds(graph, *range(1, 200_000, 2), key="b", source=1)
    batch = graph.close()
    assert get_defined(batch, "a") == list(range(0, 200_000, 2))
    assert get_defined(batch, "b") == list(range(1, 200_000, 2))


def test_open_bars_are_bounded_and_early_closing_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(open_bars, "MAX_OPEN_BARS", 50)
    graph = build_identity_graph("a", every="1s", lateness="1h")
    push_seconds(graph, *range(500))
    assert get_defined(graph.drain()) == list(range(450))
    assert graph.stats.closed_early == 450
    assert "closed early" in caplog.text


@pytest.mark.parametrize("tz", ["Asia/Tokyo", "America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize("every", ["1D", "1h"])
def test_bars_follow_the_local_day(tz, every):
    index = pd.date_range("2026-03-01", "2026-11-10", freq="37min", tz=tz, unit="ns")
    values = pd.Series(np.arange(len(index), dtype=float), index)
    table = build_identity_graph("a", every=every, tz=tz).run(
        {"time": index, "key": ["a"] * len(index), "value": values}
    )
    expected = values.resample(every).last()
    assert table["time"].to_pylist() == list(expected.index)
    assert table["a"].to_pylist() == list(expected)


def test_daily_data_keeps_its_calendar_date():
    def build_daily_ticks(key, tz):
        days = pd.date_range("2026-01-05", periods=3, tz=tz)
        return pd.DataFrame({"time": days, "key": key, "value": [1, 2, 3]})

    table = build_identity_graph("a", "b", every="1d").run(
        build_daily_ticks("a", "Asia/Tokyo"), build_daily_ticks("b", "UTC")
    )
    assert table["a"].to_pylist() == table["b"].to_pylist() == [1, 2, 3]
    assert table["time"][0].as_py().isoformat() == "2026-01-05T00:00:00+00:00"


def test_weeks_begin_on_monday():
    table = build_identity_graph("a", every="1w").run(simulate_market(0, 10))
    assert table["time"][0].as_py().strftime("%a %H:%M") == "Mon 00:00"
