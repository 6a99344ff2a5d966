"""Bars in trading sessions, against exchange_calendars' own index of bars."""

import exchange_calendars
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamts as st
from streamts.serialization import decode_snapshot, encode_snapshot
from tests.graph.test_calendar_bars import assert_same_bars, compute_bars, simulate_series
from tests.runtime.helpers import assert_same_rows, build_identity_graph


def compute_expected_bars(series, calendar, every):
    """Return the last value of each bar from the first tick to the last, and the ticks outside."""
    calendar = exchange_calendars.get_calendar(calendar, start="2013-01-01", end="2026-01-01")
    start, end = (time.tz_localize(None).normalize() for time in series.index[[0, -1]])
    bars = calendar.trading_index(start, end, every, force=True).astype(
        "interval[datetime64[ns, UTC], left]"
    )
    times = series.index.as_unit("ns").asi8
    indices = np.maximum(bars.left.asi8.searchsorted(times, "right") - 1, 0)
    is_inside = (bars.left.asi8[indices] <= times) & (times < bars.right.asi8[indices])
    last = series[is_inside].groupby(indices[is_inside]).last()
    last = last.reindex(range(last.index[0], last.index[-1] + 1))
    return last.set_axis(bars.left[last.index]), np.count_nonzero(~is_inside)


def parse_time(text):
    return pd.Timestamp(text, tz="America/New_York").value


@pytest.fixture(scope="module")
def equities(data):
    tables = []
    for key in "aig", "bac":
        table = pq.read_table(data / "markets" / "equities" / f"{key}.parquet")
        columns = [table["time"], pa.repeat(key, len(table)), table["price"]]
        tables.append(pa.table(columns, names=st.TICK_SCHEMA.names))
    return pa.concat_tables(tables).sort_by("time")


@pytest.mark.parametrize("calendar", ["XNYS", "XHKG"])
@pytest.mark.parametrize("every", ["1min", "7min", "1h"])
def test_bars_follow_holidays_half_days_and_breaks(every, calendar):
    series = simulate_series("2024-10-28", "2025-01-06", 50_000)
    expected, outside_count = compute_expected_bars(series, calendar, every)
    graph = build_identity_graph("a", every=every, calendar=calendar)
    assert_same_bars(graph.run(series).to_pandas().set_index("time")["a"], expected)
    assert (graph.stats.ticks, graph.stats.outside_session) == (len(series), outside_count)


@pytest.mark.parametrize("calendar", ["XNYS", "XHKG"])
@pytest.mark.parametrize(("every", "period"), [("1d", "D"), ("1w", "W"), ("1mo", "M")])
def test_long_bars_are_whole_sessions(every, period, calendar):
    series = simulate_series("2024-01-01", "2025-01-01", 50_000)
    hours = compute_expected_bars(series, calendar, "1h")[0]
    groups = hours.rename("a").rename_axis("time").reset_index()
    groups = groups.groupby(hours.index.tz_localize(None).to_period(period))
    expected = groups["a"].last().set_axis(groups["time"].first())
    assert_same_bars(compute_bars(series, every=every, calendar=calendar), expected)


def test_recorded_trades_equal_pandas_with_windows_in_session_time(equities):
    graph = st.KeyedGraph(
        lambda x: {"last": x, "mean": st.RollingMean("2h")(x)}, "5min", calendar="XNYS"
    )
    rows, ticks = graph.run(equities).to_pandas().set_index("time"), equities.to_pandas()
    outside_count = 0
    for key, trades in ticks.set_index("time").groupby("key"):
        expected, count = compute_expected_bars(trades["value"], "XNYS", "5min")
        outside_count += count
        actual = rows[rows["key"] == key]
        assert_same_bars(actual["last"], expected)
        np.testing.assert_allclose(actual["mean"][23:], expected.rolling(24).mean()[23:])
    assert len(rows) == 2 * 5 * 78
    assert graph.stats.outside_session == outside_count > 0


def test_tick_streams_and_slower_clocks_follow_sessions(data):
    trades = pd.read_parquet(data / "markets" / "equities" / "aig.parquet")
    graph = st.Graph("7min", calendar="XNYS")
    volume = graph.input_ticks("aig")["size"].sum()
    graph.output(volume=volume.resample("1d", "sum"))
    rows = graph.run(trades.rename(columns={"price": "value"}).assign(key="aig"))
    sizes = trades.set_index("time")["size"].tz_convert("America/New_York")
    expected = sizes.between_time("09:30", "16:00", "left").resample("D").sum()
    assert rows["volume"].drop_null().to_pylist() == expected.tolist()


@pytest.mark.parametrize("is_keyed", [False, True])
def test_pushes_and_restarts_give_the_rows_of_one_run(equities, is_keyed):
    def build_graph():
        if is_keyed:
            return st.KeyedGraph(lambda x: {"change": x.diff()}, "7min", calendar="XNYS")
        graph = st.Graph("7min", calendar="NYSE")
        graph.output(corr=st.RollingCorr(20)(graph.input("aig"), graph.input("bac")))
        return graph

    ticks = equities.take(np.arange(0, len(equities), 100)).cast(st.TICK_SCHEMA)
    graph, reference, batches = build_graph(), build_graph(), []
    for index, chunk in enumerate(ticks.to_batches(len(ticks) // 11)):
        if index % 2:
            graph.push_many(chunk)
        else:
            columns = chunk["key"], chunk["time"].cast(pa.int64()), chunk["value"]
            for tick in zip(*(column.to_pylist() for column in columns), strict=True):
                graph.push(*tick)
        batches.append(graph.drain())
        snapshot, graph = graph.snapshot(), build_graph()
        graph.restore(snapshot)
    order = [(name, "ascending") for name in ("time", "key")[: 1 + is_keyed]]
    actual = pa.Table.from_batches([*batches, graph.close()])
    assert_same_rows(actual.sort_by(order), reference.run(ticks).sort_by(order))
    assert graph.stats == reference.stats


def test_weekend_is_no_gap_and_late_tick_keeps_its_timestamp(caplog):
    graph = build_identity_graph("a", calendar="XNYS")
    close, next_open = parse_time("2024-03-08 16:00"), parse_time("2024-03-11 09:30")
    times = [*range(close - 5 * 10**9, close, 10**9), next_open, next_open + 10**9]
    for time in [*times, close, times[3]]:
        graph.push("a", time, 1.0)
    assert graph.close()["time"].cast(pa.int64()).to_pylist() == times
    assert graph.late_ticks == [("a", times[3], 1.0, "late")]
    assert graph.stats.outside_session == 1
    assert "clock step" not in caplog.text


def test_second_run_counts_from_zero():
    graph = st.KeyedGraph(lambda x: {"last": x}, "1d", calendar="XNYS")
    times = [parse_time("2024-03-08 09:00"), parse_time("2024-03-08 10:00")]
    for _ in range(2):
        graph.run({"time": times, "key": ["a", "b"], "value": [1.0, 2.0]})
        assert (graph.stats.outside_session, list(graph.members)) == (1, ["b"])


def test_ticks_that_are_all_left_out_are_logged(caplog):
    series = pd.Series([1.0, 2.0], pd.to_datetime(["1960-01-04", "2024-03-08"]))
    assert compute_bars(series, every="1d", calendar="XNYS").empty
    assert "all 2 ticks are outside the sessions of XNYS" in caplog.text
    assert "has sessions from 1970-01-02 to 2069-12-31" in caplog.text


def test_snapshot_of_other_sessions_is_refused():
    graph = build_identity_graph("a", calendar="XNYS")
    graph.push("a", parse_time("2024-03-08 10:00"), 1.0)
    with pytest.raises(st.SnapshotError, match=r"calendar=XNYS, where .* calendar=XHKG"):
        build_identity_graph("a", calendar="XHKG").restore(graph.snapshot())
    with decode_snapshot("graph", graph.snapshot()) as saved:
        saved["sessions"]["position"][0] += 1  # as if a past session had become a holiday
    with pytest.raises(st.SnapshotError, match="past sessions of XNYS have changed"):
        graph.restore(encode_snapshot("graph", saved))
