"""A graph's streams, Arrow output and snapshots."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import streamts as st
from tests.corruption import count_rejected_mutations
from tests.graph.helpers import (
    SECOND,
    build_identity_graph,
    get_defined,
    push_seconds,
    simulate_market,
)


def build_full_graph(window=50, every="1s"):
    graph = st.Graph(every=every)
    a, b = graph.input("a"), graph.input("b")
    held = a.hold(5)
    graph.output(
        corr=st.RollingCorr(window)(*st.returns(a, b)),
        acf=st.ACF(5, 50)(a.log_return()),
        ar=st.AR(2, halflife=40)(held.diff()),
        adf=st.ADF(50)(held.log() - b.hold(5).log()),
        match=st.SubsequenceDTW(np.sin(np.arange(12) / 2), 2, 6)(held),
    )
    return graph


def test_batching_and_restores_do_not_change_rows():
    ticks = simulate_market(1)
    expected = build_full_graph().run(ticks)
    assert all(column.null_count < len(expected) for column in expected.columns)
    assert sum(expected["match_fired"].to_pylist()) > 3
    tick_graph = build_full_graph()
    for time, key, value in zip(*ticks.to_pydict().values(), strict=True):
        tick_graph.push(key=key, time_ns=time.value, value=value)
    assert pa.table(tick_graph.close()) == expected
    graph, batches = build_full_graph(), []
    for start in range(0, len(ticks), 7):
        graph.push_many(ticks[start : start + 7])
        batches.append(graph.drain())
        saved, graph = graph.snapshot(), build_full_graph()
        graph.restore(saved)
    assert pa.Table.from_batches([*batches, graph.close()]) == expected


def test_separate_graphs_in_threads_agree():
    ticks = simulate_market(2, 20_000)
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: build_full_graph().run(ticks), range(4)))
    assert all(table == build_full_graph().run(ticks) for table in tables)


def test_rows_exceed_one_output_buffer():
    x = np.random.default_rng(0).normal(size=60_000)
    graph = st.Graph(every="1s")
    graph.output(out=st.ACF(40, 100)(graph.input("a")).acf)
    graph.push_many({"time": np.arange(x.size) * SECOND, "key": ["a"] * x.size, "value": x})
    actual = graph.close()["out"].values.to_numpy(zero_copy_only=False)
    assert_allclose(actual, st.ACF(40, 100).update_many(x).acf.ravel(), rtol=0)


def test_schema_is_fixed_before_first_tick():
    graph, file = build_full_graph(), io.BytesIO()
    types = dict(zip(graph.schema.names, graph.schema.types, strict=True))
    assert types["time"] == pa.timestamp("ns", "UTC")
    assert types["acf_acf"] == pa.list_(pa.float64(), 6)
    assert (types["adf_lags"], types["match_fired"]) == (pa.int64(), pa.bool_())
    with pa.ipc.new_stream(file, graph.schema) as writer:
        writer.write_batch(graph.drain())
        for batch in simulate_market(3).to_batches(10):
            graph.push_many(batch)
            writer.write_batch(graph.drain())
    table = pa.ipc.open_stream(file.getvalue()).read_all()
    table.validate(full=True)
    assert table[:1].to_pylist()[0] | {"time": 0} == dict.fromkeys(types) | {
        "time": 0,
        "match_fired": False,
    }
    assert not np.isnan(get_defined(table, "corr")).any()


def test_stream_arithmetic_comparisons_and_indexing():
    graph = st.Graph(every="1s")
    a = graph.input("a")
    graph.output(
        sum=(1 + 2 * a - a / 2) ** 2,
        size=abs(np.float64(1) - a),
        ratio=6 / (a - 2),
        inside=(a > 1) & ~(a >= 4),
        before=-a.lag("1s"),
        element=st.ACF(1, 3)(a).acf[-1],
    )
    push_seconds(graph, 1, 2, 4)
    assert graph.close().drop_columns("time").to_pydict() == {
        "sum": [6.25, 16, None, 49],
        "size": [0, 1, None, 3],
        "ratio": [-6, None, None, 3],
        "inside": [False, True, None, False],
        "before": [None, -1, -2, None],
        "element": [None, None, None, pytest.approx(-1 / 42)],
    }


def test_sparse_feed_does_not_bias_shared_returns():
    prices, graph = [100, 102, 105, 103, 108, 107], st.Graph(every="1s")
    a, b = graph.input("a"), graph.input("b")
    graph.output(
        shared=st.RollingCorr(3)(*st.returns(a, b)),
        held=st.RollingCorr(5)(a.log_return(), b.hold("5s").log_return()),
    )
    for time, price in enumerate(prices):
        graph.push("a", time * SECOND, price)
        if time in (0, 1, 4, 5):
            graph.push("b", time * SECOND, price / 2)
    last = graph.close().to_pylist()[-1]
    assert (last["shared"], last["held"]) == pytest.approx((1.0, 0.777), abs=1e-3)
    assert [(s.ticks, s.share, s.age) for s in graph.stats.inputs.values()] == [
        (6, 1, 0),
        (4, 4 / 6, 0),
    ]


@pytest.mark.parametrize("every", [None, "1min"])
@pytest.mark.parametrize(("max_gap", "is_spanned"), [(None, False), ("1h", False), ("1d", True)])
def test_return_spans_no_gap_beyond_max_gap(every, max_gap, is_spanned):
    minutes = np.r_[0:400, 1440:1840]
    prices = np.exp(
        np.random.default_rng(0).normal(0, 1e-4, (2, 800)).cumsum(1) + (minutes > 400) / 10
    )
    graph = st.Graph(every=every)
    a, b = st.returns(graph.input("a"), graph.input("b"), max_gap=max_gap)
    graph.output(a=a, corr=st.RollingCorr(790)(a, b))
    table = graph.run(
        {
            "time": np.tile(minutes * 60 * SECOND, 2),
            "key": ["a"] * 800 + ["b"] * 800,
            "value": prices.ravel(),
        }
    )
    assert len(get_defined(table)) == 798 + is_spanned
    assert (get_defined(table, "corr")[-1] > 0.9) == is_spanned


def test_warns_once_of_sparse_inputs(caplog):
    graph = st.Graph(every="10ms")
    graph.output(corr=st.RollingCorr(50)(graph.input("a"), graph.input("b")))
    for batch in simulate_market(4, 500).to_batches(50):
        graph.push_many(batch)
        graph.drain()
    (record,) = caplog.records
    assert "corr is still undefined" in record.message
    assert "a longer `every`" in record.message
    caplog.clear()
    build_full_graph().run(simulate_market(4))
    warming_graph = st.Graph(every="1s")
    warming_graph.output(out=st.RollingMean(900)(warming_graph.input("a")) * 2)
    warming_graph.run(simulate_market(4))
    assert not caplog.records


def test_close_emits_extra_row_for_pending_event():
    graph = st.Graph(every="1s")
    a = graph.input("a")
    graph.output(a=a, match=st.SubsequenceDTW([1, 2], 0, 0, normalize=False)(a))
    push_seconds(graph, 0, 1, 2)
    rows = graph.close().drop_columns("time").to_pylist()
    assert [row["match_fired"] for row in rows] == [False, False, False, True]
    assert rows[-1] == {
        "a": None,
        "match_fired": True,
        "match_start": 1,
        "match_end": 2,
        "match_cost": 0,
    }
    assert len(graph.close()) == 0
    with pytest.raises(RuntimeError, match="closed"):
        graph.push("a", 9 * SECOND, 1.0)


def test_node_copies_operator_with_its_state():
    graph, mean = st.Graph(), st.RollingMean(2)
    mean.update(10)
    node = mean(graph.input("a"))
    graph.output(a=node, doubled=mean(graph.input("a") * 2))
    push_seconds(graph, 2)
    assert graph.close().to_pylist()[0] | {"time": 0} == {"time": 0, "a": 6, "doubled": 7}
    assert (node.operator.status, mean.status) == ("ok", "warming")


def test_undrained_rows_are_bounded(monkeypatch):
    monkeypatch.setattr("streamts.graph.guards.MAX_UNDRAINED_BYTES", 1000)
    graph, count = build_identity_graph("a"), 600_000
    graph.push_many(
        {"time": np.arange(count) * SECOND, "key": ["a"] * count, "value": np.ones(count)}
    )
    with pytest.raises(RuntimeError, match="call drain"):
        graph.push("a", count * SECOND, 1.0)
    drained_count = len(graph.drain())
    graph.push("a", count * SECOND, 1.0)
    assert drained_count + len(graph.close()) == count + 1


def test_deepcopy_works_until_graph_starts():
    graph = build_full_graph()
    assert copy.deepcopy(graph).run(simulate_market(6)) == graph.run(simulate_market(6))
    with pytest.raises(TypeError, match="copy it by snapshot"):
        copy.deepcopy(graph)


@pytest.mark.parametrize(
    ("build_other", "message"),
    [
        (lambda: build_full_graph(every="2s"), "every=1s.*every=2s"),
        (lambda: build_identity_graph("a", every="1s"), r"inputs \['a', 'b'\]"),
    ],
)
def test_snapshot_of_other_graph_error_names_difference(build_other, message):
    with pytest.raises(st.SnapshotError, match=message):
        build_other().restore(build_full_graph().snapshot())


def test_corrupt_snapshot_is_rejected_or_harmless():
    graph, ticks = build_full_graph(), simulate_market(5, 40)
    graph.push_many(ticks[:20])
    assert count_rejected_mutations(graph, ticks[20:], 400) > 50
