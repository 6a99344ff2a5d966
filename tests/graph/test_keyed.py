"""A keyed graph equals a separate graph for each key or pair, and manages its members."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import streamts as st
from streamts.graph.keyed import dispatcher
from tests.corruption import count_rejected_mutations
from tests.graph.helpers import (
    SECOND,
    get_defined,
    get_seconds,
    mark_idle,
    push_seconds,
    set_sources,
)
from tests.graph.keyed_cases import KEYS, PAIRS, simulate_many_keys
from tests.graph.test_python_nodes import HighDetector


def define_single(x):
    match = st.SubsequenceDTW(np.sin(np.arange(8) / 2), 2, 4)(x.hold(3))
    return {"ar": st.AR(2)(x.log_return()), "match": match, "half": st.apply(lambda v: v / 2, x)}


def define_pair(a, b):
    return {"corr": st.RollingCorr(20)(*st.returns(a, b)), "acf": st.ACF(3, 30)(a.hold(2) - b)}


def define_identity(x):
    return {"a": x}


def build_separate_graph(define, keys, **settings):
    graph = st.Graph(**settings)
    graph.output(**define(*map(graph.input, keys)))
    return graph


def filter_keys(ticks, keys):
    return ticks.filter(pc.field("key").isin(keys))


def get_member_rows(table, *keys):
    return filter_keys(pa.table(table), ["|".join(keys)]).drop_columns("key")


def build_keyed_case(members, **settings):
    if members is PAIRS:
        return st.KeyedGraph(define_pair, pairs=PAIRS, **settings), define_pair, PAIRS
    return st.KeyedGraph(define_single, **settings), define_single, [(key,) for key in KEYS]


keys_and_pairs = pytest.mark.parametrize("members", [KEYS, PAIRS], ids=["keys", "pairs"])


@keys_and_pairs
@pytest.mark.parametrize("every", ["1s", None])
def test_run_equals_separate_graphs(members, every, monkeypatch):
    monkeypatch.setattr(dispatcher, "TICKS_PER_KEY", 4)
    ticks, (graph, define, member_keys) = (
        simulate_many_keys(0),
        build_keyed_case(members, every=every),
    )
    table = graph.run(pa.Table.from_batches(ticks.to_batches(500)))
    assert table.schema == graph.schema
    for keys in member_keys:
        assert get_member_rows(table, *keys) == build_separate_graph(define, keys, every=every).run(
            filter_keys(ticks, keys)
        )
    assert (graph.stats.ticks, graph.stats.rows, graph.stats.units) == (
        6000,
        len(table),
        len(member_keys),
    )


@keys_and_pairs
def test_disordered_ticks_with_restores_equal_separate_graphs(members):
    ticks, batches, late = simulate_many_keys(1, disorder=3.0), [], []
    graph, define, member_keys = build_keyed_case(members, every="1s")
    for threads, batch in zip(itertools.cycle([1, 3]), ticks.to_batches(701)):
        saved, (graph, _, _) = (
            graph.snapshot(),
            build_keyed_case(members, every="1s", threads=threads),
        )
        graph.restore(saved)
        graph.on_late(late.append)
        graph.push_many(batch[:600])
        for time, key, value in zip(*batch[600:].to_pydict().values(), strict=True):
            graph.push(key, time.value, value)
        batches.append(graph.drain())
    table, expected_late = pa.Table.from_batches([*batches, graph.close()]), []
    for keys in member_keys:
        separate_graph = build_separate_graph(define, keys, every="1s")
        separate_graph.push_many(filter_keys(ticks, keys))
        assert get_member_rows(table, *keys) == pa.table(separate_graph.close())
        expected_late += separate_graph.late_ticks
        if len(keys) == 1:
            assert graph.stats.inputs[keys[0]].share == separate_graph.stats.inputs[keys[0]].share
    assert sorted(late) == sorted(expected_late)
    assert graph.stats.late + graph.stats.wild == len(late) > 50


@keys_and_pairs
def test_thread_count_changes_neither_rows_nor_order(members):
    tables = [
        build_keyed_case(members, every="1s", threads=n)[0].run(simulate_many_keys(2))
        for n in (1, 2, 5)
    ]
    assert tables[0] == tables[1] == tables[2]


def test_rows_keep_keys_across_full_output_buffers():
    def define_wide(x):
        return {"a": x, "acf": st.ACF(200, 300)(x).acf}

    count = 30_000
    values = np.arange(count) % 7 + np.random.default_rng(0).random(count) / 2
    ticks = {"time": np.arange(count) // 7 * SECOND, "key": (KEYS * count)[:count], "value": values}
    table = st.KeyedGraph(define_wide, every="1s").run(ticks)
    assert table["key"].to_pylist() == [KEYS[int(value)] for value in get_defined(table)]
    assert len(table) == count


def test_each_key_has_own_watermark_and_idle_key_is_closed():
    graph = st.KeyedGraph(define_identity, every="1s", idle_after="10s")
    push_seconds(graph, 0, 1, key="stalled")
    for second in range(8):
        push_seconds(graph, second, key="slow")
        push_seconds(graph, second + 10**6, key="fast")
    early = graph.drain()
    assert [len(get_member_rows(early, key)) for key in ("stalled", "slow", "fast")] == [0, 6, 6]
    for second in range(8, 20):
        push_seconds(graph, second, key="slow")
    assert get_seconds(get_member_rows(graph.drain(), "stalled")) == [0, 1]
    assert graph.stats.late == 0


def test_pair_waits_for_slower_source_until_it_is_idle():
    graph = st.KeyedGraph(lambda a, b: {"a": a, "b": b}, "1s", lateness=0, pairs=[("a", "b")])
    set_sources(graph, 2)
    push_seconds(graph, *range(100))
    push_seconds(graph, *range(50), key="b", source=1)
    assert get_defined(graph.drain(), "b") == list(range(49))
    mark_idle(graph, 1, 30)
    assert get_defined(graph.drain(), "a") == list(range(49, 99))


def test_evicts_idle_key_unless_added_explicitly():
    graph = st.KeyedGraph(define_identity, every="1s", evict_after="1min")
    graph.add("added")
    push_seconds(graph, 0, key="evicted")
    for second in range(0, 100, 5):
        push_seconds(graph, second)
    assert sorted(graph.members) == ["a", "added"]
    assert get_defined(get_member_rows(graph.drain(), "evicted")) == [0]
    assert (graph.stats.evicted, graph.stats.ticks) == (1, 21)


@pytest.mark.parametrize("jump", [[10**9, 3], [200_000]], ids=["wild time", "weekend"])
def test_time_jump_evicts_no_key(jump):
    graph = st.KeyedGraph(define_identity, every="1s")
    for key in "ab":
        push_seconds(graph, 0, 1, 2, key=key)
    for second in [*jump, *range(jump[-1] + 1, jump[-1] + 9)]:
        push_seconds(graph, second)
    assert graph.stats.evicted == 0


def test_keys_are_added_and_removed_between_ticks():
    graph = st.KeyedGraph(lambda x: {"a": x.diff()}, every="1s", keys=["a"])
    push_seconds(graph, 0, 1)
    push_seconds(graph, 0, key="b")
    graph.add("b")
    push_seconds(graph, 1, 2, key="b")
    graph.remove("a")
    assert get_member_rows(graph.drain(), "a")["a"].to_pylist() == [None, 1]
    graph.add("a")
    push_seconds(graph, 2)
    rest = graph.close()
    assert [get_member_rows(rest, key)["a"].to_pylist() for key in "ab"] == [[None], [None, 1]]
    assert (graph.stats.unknown, graph.stats.rows) == (1, 5)


def test_key_beyond_max_keys_loses_no_other_tick():
    graph = st.KeyedGraph(define_identity, every="1s", max_keys=1)
    graph.push("a", 0, 1.0)
    with pytest.raises(ValueError, match="max_keys is 1"):
        graph.push("b", 0, 9.0)
    graph.push("a", SECOND, 2.0)
    assert get_defined(graph.close()) == [1, 2]


def test_empty_input_returns_empty_table():
    graph = st.KeyedGraph(define_single, every="1s")
    assert graph.drain().schema == graph.schema
    graph.restore(graph.snapshot())
    assert len(graph.run(st.TICK_SCHEMA.empty_table())) == graph.stats.units == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: st.KeyedGraph(lambda x: x), TypeError, "must return a dict"),
        (lambda: st.KeyedGraph(lambda x: {"key": x}), ValueError, "no output 'key'"),
        (lambda: st.KeyedGraph(define_pair, pairs=["ab"]), ValueError, "pair of different keys"),
        (
            lambda: st.KeyedGraph(define_pair, pairs=[("a|b", "c"), ("a", "b|c")]),
            ValueError,
            "both be named",
        ),
        (lambda: st.KeyedGraph(define_identity, keys="abc"), TypeError, "list of keys"),
        (
            lambda: st.KeyedGraph(define_identity, threads=0),
            ValueError,
            "threads must be an integer from 1",
        ),
        (lambda: st.KeyedGraph(define_identity).remove("a"), ValueError, "'a' is not in the graph"),
        (
            lambda: st.KeyedGraph(define_identity, max_keys=3).run(simulate_many_keys(0)),
            ValueError,
            "max_keys is 3",
        ),
        (
            lambda: st.KeyedGraph(lambda x: {"a": st.apply(HighDetector(), x)}).drain(),
            TypeError,
            "has state",
        ),
        (
            lambda: st.KeyedGraph(lambda x: {"a": st.apply(lambda v: v / 0, x)}, threads=2).run(
                simulate_many_keys(0)
            ),
            ZeroDivisionError,
            "zero",
        ),
        (
            lambda: st.KeyedGraph(define_identity).restore(st.KeyedGraph(define_single).snapshot()),
            st.SnapshotError,
            "another graph",
        ),
    ],
)
def test_rejects_invalid_call(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_corrupt_snapshot_is_rejected_or_harmless():
    graph, ticks = st.KeyedGraph(lambda x: {"a": x.diff()}, "1s"), simulate_many_keys(3, 12)
    graph.push_many(ticks[:3])
    assert count_rejected_mutations(graph, ticks[3:], 300) > 50
