"""The alerts of a finished run: their episodes, their sentences and their values."""

import asyncio
import itertools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamts as st
from streamts.connectors import ParquetSink
from streamts.durations import SECOND
from streamts.graph.arrow.schema import AlertRule
from streamts.runtime.alerts.messages import Occurrence, describe_alert
from tests.runtime.helpers import make_ticks


def extract_episodes(table):
    """Return the episodes as dicts, with the times in seconds."""
    episodes = st.extract_alerts(table).to_pylist(maps_as_pydicts="strict")
    return [e | {n: e[n] and e[n].timestamp() for n in ("start", "end")} for e in episodes]


def run_series(define, *columns, every="1s"):
    """Run `define` on one value per second, for the keys XRP and SOL."""
    graph, keys = st.Graph(every), ["XRP", "SOL"][: len(columns)]
    graph.output(**define(*map(graph.input, keys)))
    times = pa.array(np.arange(len(columns[0])) * SECOND, pa.timestamp("ns", "UTC"))
    return graph.run({"time": times, **dict(zip(keys, columns, strict=True))})


def get_messages(table):
    return st.extract_alerts(table)["message"].to_pylist()


@pytest.mark.parametrize("seed", range(3))
def test_keyed_episodes_equal_runs_of_condition(seed):
    rng = np.random.default_rng(seed)
    values = {key: rng.normal(size=300) for key in "abc"}
    graph = st.KeyedGraph(lambda x: {"high": st.Alert(min_duration=2)(x > 0, x=x)}, "1s")
    rows = graph.run(make_ticks(*[(k, s, v[s]) for s in range(300) for k, v in values.items()]))
    expected = set()
    for key, series in values.items():
        for is_true, group in itertools.groupby(range(300), lambda s, x=series: x[s] > 0):
            if is_true and len(seconds := list(group)) >= 2:
                end = seconds[-1] + 1 if seconds[-1] < 299 else None
                expected.add((key, seconds[1], end, series[seconds[1]]))
    for table in rows, pa.Table.from_batches(rows.to_batches(max_chunksize=7)):
        episodes = extract_episodes(table)
        assert {(e["key"], e["start"], e["end"], e["values"]["x"]) for e in episodes} == expected
        assert len({e["id"] for e in episodes}) == len(expected)
        assert [e["start"] for e in episodes] == sorted(e["start"] for e in episodes)


def test_tick_alert_reports_context_of_its_tick_and_every_edge_within_bar():
    graph = st.Graph(every="1s")
    trades, other = graph.input_ticks("a"), graph.input("b")
    graph.output(large=st.Alert()(trades["size"] > 5, price=trades, other=other, limit=5))
    seconds = [0.1, 0.2, 0.3, 1.5, 1.6, 3.1, 3.2, 4.0]
    ticks = make_ticks(*[("a", s, 100 + i) for i, s in enumerate(seconds)], ("b", 0.9, 7))
    ticks = ticks.append_column("size", pa.array([1, 9, 1, 9, 9, 1, 9, 1, None], pa.float64()))
    episodes = extract_episodes(graph.run(ticks))
    assert [(e["start"], e["end"], e["values"]["price"]) for e in episodes] == [
        (0, 0, 101),
        (1, 3, 103),
        (3, 4, 106),
    ]
    assert episodes[0]["message"] == "large fired for a: price 101, other 7, limit 5"


def test_tick_alert_measures_duration_in_tick_time():
    graph = st.Graph(every="1s")
    trades = graph.input_ticks("a")
    graph.output(high=st.Alert(min_duration="250ms")(trades > 0, price=trades))
    ticks = [(0.1, 1), (0.3, 2), (0.32, -1), (0.4, 3), (0.6, 4), (0.7, 5), (0.8, 6)]
    [episode] = extract_episodes(graph.run(make_ticks(*[("a", *tick) for tick in ticks])))
    assert (episode["values"], episode["end"]) == ({"price": 5}, None)


def test_threshold_sentence_names_quantity_and_symbols():
    def define(a, b):
        gap = a - b
        return {
            "price": st.Threshold(above=2)(a),
            "gap": gap,
            "wide": st.Threshold(above=1.5)(gap),
            "mean": st.Threshold(below=1.5)(st.RollingMean(2)(b)),
            "sum": st.Threshold(above=3)(a + b),
            "bare": st.Threshold(above=2)(a).fired,
        }

    assert get_messages(run_series(define, [1.0, 3.0], [1.0, 1.0])) == [
        "XRP is 3, above 2",
        "gap of XRP and SOL is 2, above 1.5",
        "RollingMean of SOL is 1, below 1.5",
        "The watched value of XRP and SOL is 4, above 3",
        "bare fired for XRP",
    ]


def test_lead_drift_sentence_names_members_keys():
    x, y = st.simulate.market(4000, lag={0: 8, 3000: 1}, seed=1)
    ticks = st.simulate.ticks({"XRP": x, "SOL": y}, every="100ms")
    graph = st.KeyedGraph(
        lambda a, b: {"drift": st.LeadLagDrift(20)(b, a)}, "100ms", pairs=[("SOL", "XRP")]
    )
    [episode] = extract_episodes(graph.run(ticks))
    assert episode["message"] == "XRP now leads SOL by 100 ms, was 800 ms"
    assert (episode["key"], episode["end"]) == ("SOL|XRP", episode["start"])
    assert episode["values"].keys() == {"old_lag", "new_lag", "old_seconds", "new_seconds"}


@pytest.mark.parametrize("log", [True, None])
def test_monitor_alert_on_ticks_has_shift_start_and_latency(log):
    x, y = st.simulate.market(8000, lag={0: 3, 6000: 8}, corr=0.8, seed=1)
    ticks = st.simulate.ticks({"XRP": x, "SOL": y}, every="100ms")
    times = ticks["time"].cast("int64").to_numpy()
    is_stamped_late = (ticks["key"].to_numpy() == "SOL") & (times >= times[0] + 600 * SECOND)
    received = times + np.where(is_stamped_late, 100, 600) * 10**6
    ticks = ticks.append_column("received", pa.array(received, ticks["time"].type))
    graph = st.pair_monitor("XRP", "SOL", every="100ms", max_lag="2s", log=log)
    [episode] = extract_episodes(graph.run(ticks))
    assert re.fullmatch(
        r"XRP now leads SOL by \d+ ms, was \d+ ms\. SOL has been \d+ ms later relative to XRP "
        r"since about .* UTC\. The latency of SOL fell by 500 ms with it, so suspect .*",
        episode["message"],
    )
    assert episode["values"]["shift_seconds"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"new_seconds": None}, "a and b have lost their link (was: a leads b by 800 ms)"),
        ({"new_seconds": -0.1}, "b now leads a by 100 ms (was: a leads b by 800 ms)"),
        ({"new_seconds": 0.0}, "a and b now move together (was: a leads b by 800 ms)"),
        (
            {"since_seconds": 60.5, "latency_moved": False},
            "a now leads b by 100 ms, was 800 ms. b has been 700 ms earlier relative to a since "
            "about 1970-01-01 00:01:00 UTC. Neither feed's latency moved with it.",
        ),
        (
            {"since_seconds": 60.5, "latency_moved": True, "latency_b_seconds": 0.65},
            "The latency of b rose by 650 ms with it, so suspect its clock or its feed.",
        ),
    ],
)
def test_lead_drift_sentence_describes_change(fields, expected):
    rule = AlertRule("drift", "lead_drift", inputs=[["a"], ["b"]], parameters={"every": SECOND})
    defaults = {"old_seconds": 0.8, "new_seconds": 0.1, "latency_a_seconds": 0.0}
    assert describe_alert(Occurrence(rule, None, 120 * SECOND, defaults | fields)).endswith(
        expected
    )


def test_sentences_of_return_drift_matchers_and_outlier_filter():
    x, noise = np.random.default_rng(1).normal(size=(2, 4000))
    y = np.where(np.arange(4000) < 3000, 0.8 * x + 0.6 * noise, 2 * noise)

    def define(a, b):
        return {"corr": st.CorrelationDrift()(a, b), "risk": st.VolatilityDrift()(b)}

    correlation, volatility = sorted(get_messages(run_series(define, x, y, every=None)))
    assert re.fullmatch(r"The correlation of XRP and SOL is now \S+, was 0\.[78]\d", correlation)
    assert re.fullmatch(r"The volatility of SOL is now [12]\.\d+, was [01]\.\d+", volatility)

    def define_matchers(a):
        options = {"band": 0, "max_cost": 0, "normalize": False}
        return {
            "dip": st.SubsequenceDTW([100.02, 0, 100.01], **options)(a),
            "shapes": st.MultiQueryDTW([[9, 9], [0, 100.01]], **options)(a),
            "clean": st.OutlierFilter()(a),
        }

    rows = run_series(define_matchers, [100.0, 100.01, 100.02, 0.0, 100.01, 100.0, 100.0, 100.0])
    assert {(e["severity"], e["message"]) for e in extract_episodes(rows)} == {
        ("info", "A value of XRP was rejected as an outlier (1 so far)"),
        ("warning", "XRP matched the pattern dip over 3 values, at a cost of 0"),
        ("warning", "XRP matched the pattern 1 of shapes over 2 values, at a cost of 0"),
    }


class Jump(NamedTuple):
    fired: bool
    size: float


def test_python_nodes_get_generic_or_own_sentence():
    def detect_jump(x) -> Jump:
        return Jump(x > 5, x / 2)

    class JumpDetector:
        alert_message, alert_severity = "{symbols} jumped by {size}", "critical"
        update = staticmethod(detect_jump)

    def define(a):
        return {"jump": st.apply(detect_jump, a), "own": st.apply(JumpDetector(), a)}

    assert [
        (e["severity"], e["message"]) for e in extract_episodes(run_series(define, [1, 7]))
    ] == [
        ("warning", "jump fired for XRP: size 3.5"),
        ("critical", "XRP jumped by 3.5"),
    ]


def test_message_replaces_only_known_placeholders():
    text = "<b>%s {0} {} {x.real} {x!r} {x:>99} {unknown} {unknown:.1f} {{ "
    alert = st.Alert(message=text + "{name} {key} {x} {x:.1%}")
    graph = st.KeyedGraph(lambda x: {"high": alert(x > 0, x=x)}, "1s")
    rows = graph.run(make_ticks(("{x}|b", 0, 0.5)))
    assert get_messages(rows) == [text + "high {x}|b 0.5 50.0%"]


def test_episodes_survive_parquet_and_fall_back_without_metadata(tmp_path):
    graph = st.KeyedGraph(lambda x: {"hot": st.Threshold(above=2)(x)}, "1s")
    ticks = make_ticks(*[("a", second, value) for second, value in enumerate([1, 3, 4, 1, 5])])
    rows = graph.run(ticks, sinks=ParquetSink(tmp_path))
    expected = st.extract_alerts(rows)
    assert expected["message"].to_pylist() == ["a is 3, above 2", "a is 5, above 2"]
    assert st.extract_alerts(pq.read_table(tmp_path)).equals(expected)
    for frame in rows.to_pandas(), pl.DataFrame(rows):
        assert st.extract_alerts(frame).drop_columns("message") == expected.drop_columns("message")
    assert get_messages(pd.read_parquet(tmp_path))[0] == "hot fired for a: value 3"
    assert [(e["start"], e["end"]) for e in extract_episodes(rows[2:])] == [(2, 3), (4, None)]
    assert st.extract_alerts(rows[:0]).schema == expected.schema


def test_sinks_of_finite_run_receive_alerts_with_rows():
    class AlertSink(st.Sink):
        alerts = []

        async def write(self, batch):
            await asyncio.sleep(0)

        async def write_alert(self, alert):
            self.alerts.append((alert.state, alert.row["key"].to_pylist(), alert.key))

    graph = st.Graph("1s")
    graph.output(key=graph.input("a"), hot=st.Threshold(above=2)(graph.input("a")))
    graph.run(make_ticks(("a", 0, 1), ("a", 1, 3), ("a", 2, 2)), sinks=AlertSink())
    assert AlertSink.alerts == [("firing", [3], None), ("resolved", [2], None)]


def test_rejects_invalid_arguments():
    a = st.Graph().input("a")
    with pytest.raises(st.ArgumentError, match="message must be a string"):
        st.Alert(message=print)
    with pytest.raises(st.ArgumentError, match="severity must be"):
        st.Alert(min_duration="1s", severity="")
    with pytest.raises(ValueError, match="can't be named 'active'"):
        st.Alert()(a > 0, active=a)
    with pytest.raises(TypeError, match="select one of"):
        st.Alert()(a > 0, age=st.Age()(a))
    with pytest.raises(TypeError, match="got str"):
        st.extract_alerts("rows.parquet")
    with pytest.raises(st.ArgumentError, match="timestamp column 'time'"):
        st.extract_alerts({"a": [1]})
