"""A graph that has changed restores what it has in common with a snapshot."""

import pyarrow as pa
import pytest

import streamts as st
from tests.graph.helpers import simulate_market
from tests.graph.kinds import both_kinds, build_graph

TICKS = simulate_market(0, 600).append_column("size", pa.array([1.0, 2.0, 3.0] * 200))


def continue_as(old, new, ticks=TICKS):
    """Return the rows of `new`, which takes over from `old` halfway through `ticks`."""
    old.push_many(ticks[:300])
    old.drain()
    new.restore(old.snapshot())
    new.push_many(ticks[300:])
    return pa.table(new.close())


def assert_warm(table, graph, *names):
    expected = graph.run(TICKS)[-len(table) :]
    assert table.select(["time", *names]).equals(expected.select(["time", *names]))


@both_kinds
def test_only_changed_nodes_and_their_dependents_start_cold(kind, caplog):
    def define(window):
        def define_outputs(a, b):
            mean = st.RollingMean(window)(a)
            return {
                "kept": st.RollingMean(40)(b.diff()),
                "mean": mean,
                "std": st.RollingStd(9)(mean),
            }

        return define_outputs

    table = continue_as(build_graph(kind, define(5)), build_graph(kind, define(6)))
    assert_warm(table, build_graph(kind, define(6)), "kept")
    assert table["mean"][:5].null_count == 5
    assert table["std"][:13].null_count == 13
    assert table["std"].null_count < len(table)
    assert "2 node(s) keep their state, and 2 start cold: ['RollingMean(window=6)'" in caplog.text


def test_inputs_are_added_removed_and_reordered_with_their_open_bars():
    def create_graph(*keys):
        graph = st.Graph(every="1s", lateness="5s")
        graph.output(**{key: st.RollingMean(30)(graph.input(key)) for key in keys})
        graph.output(volume=graph.input_ticks("b")["size"].sum())
        return graph

    table = continue_as(create_graph("a", "b"), create_graph("b", "c", "d"))
    assert_warm(table, create_graph("a", "b"), "b", "volume")


@both_kinds
def test_queued_ticks_survive_a_change_of_fields(kind):
    def define_new(a, b):
        return {"count": a.count(), "size": a["size"].last(), "last": b.ticks}

    old = build_graph(kind, lambda a, b: {"count": a.count(), "last": b}, lateness="5s")
    table = continue_as(old, build_graph(kind, define_new, lateness="5s"))
    assert_warm(table, build_graph(kind, define_new), "count", "last")
    assert_warm(table[10:], build_graph(kind, define_new), "size")


def test_python_node_with_other_code_starts_cold_with_its_dependents():
    def create_graph(function):
        return build_graph(
            "plain", lambda a, b: {"kept": b.diff(), "lag": st.apply(function, a).hold().lag(20)}
        )

    table = continue_as(create_graph(lambda x: x + 1), create_graph(lambda x: x * x))
    assert_warm(table, create_graph(abs), "kept")
    assert table["lag"][:20].null_count == 20


def test_restore_resets_the_unmatched_nodes_of_a_used_graph():
    old = build_graph("plain", lambda a, b: {"kept": b.diff()})
    new = build_graph("plain", lambda a, b: {"kept": b.diff(), "mean": st.RollingMean(20)(a)})
    new.push_many(TICKS)
    new.drain()
    assert continue_as(old, new)["mean"][:19].null_count == 19


@both_kinds
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"every": "2s"}, "every=2s"),
        ({"tz": "Asia/Tokyo"}, "tz=Asia/Tokyo"),
        ({"define": lambda a, b: {"x": a.diff(2)}}, r"Diff\(lag=2\)"),
    ],
)
def test_other_bars_or_no_common_node_are_refused(kind, settings, message):
    common = {"define": lambda a, b: {"x": a.diff()}}
    with pytest.raises(st.SnapshotError, match=message):
        build_graph(kind, **common | settings).restore(build_graph(kind, **common).snapshot())
