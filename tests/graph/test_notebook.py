"""What a user of a notebook sees: frames and Series as input, warnings, reprs and completion."""

import rlcompleter

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamts as st
from tests.graph.helpers import (
    SECOND,
    build_identity_graph,
    get_defined,
    get_seconds,
    simulate_market,
)
from tests.graph.kinds import both_kinds, build_graph
from tests.runtime.helpers import collect_rows, run_in_loop

INDEX = pd.date_range("2026-01-05", periods=300, freq="1s")
PRICES = pd.Series(100 + np.sin(np.arange(300.0)), INDEX)


@both_kinds
@pytest.mark.parametrize("start", [1_700_000_000, 1_234_567_890])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@run_in_loop
async def test_integer_times_have_one_unit_rule_in_every_source(kind, unit, start, tmp_path):
    seconds, scale = start + np.arange(5), {"s": 1, "ms": 10**3, "us": 10**6, "ns": SECOND}[unit]
    frame = pd.DataFrame({"time": seconds * scale, "key": "a", "value": 1.0})
    frame.to_csv(tmp_path / "ticks.csv", index=False)

    async def generate_ticks():
        yield frame[:2]  # alone, a multiple of a billion could be whole seconds in nanoseconds
        for row in range(2, len(frame)):
            yield frame[row : row + 1]

    async with build_graph(kind).stream(generate_ticks()) as run:
        assert get_seconds(await collect_rows(run)) == seconds.tolist()
    for source in frame, st.connectors.File(frame), st.connectors.File(tmp_path / "ticks.csv"):
        assert get_seconds(build_graph(kind).run(source)) == seconds.tolist()


@both_kinds
@pytest.mark.parametrize(
    "seconds", [[0, 1, 2], [1, 2, 3], [0, 0.5, 1, 1.5], [1, 2, 5000], [0, 2, 2.001], [0, 3600]]
)
def test_integer_times_that_are_no_epochs_stay_nanoseconds(kind, seconds):
    ticks = {"time": [int(s * SECOND) for s in seconds], "a": seconds}
    assert get_seconds(build_graph(kind, every=None).run(ticks)) == seconds


def test_run_takes_series():
    assert get_defined(build_identity_graph("a", every="1s").run(PRICES)) == PRICES.tolist()
    rows = st.KeyedGraph(lambda x: {"a": x}, "1s").run(PRICES.rename("BTC"))
    assert (get_defined(rows), set(rows["key"].to_pylist())) == (PRICES.tolist(), {"BTC"})
    with pytest.raises(ValueError, match=r"needs one of \['a', 'b'\] as its name"):
        build_graph("plain").run(PRICES)
    with pytest.raises(TypeError, match="needs timestamps as its index"):
        build_identity_graph("a").run(PRICES.reset_index(drop=True))


def test_run_does_not_merge_series_with_different_names():
    graph = build_identity_graph("a", every="1s")
    assert get_defined(graph.run(PRICES.rename("a"), -PRICES.rename("b"))) == PRICES.tolist()
    closes = PRICES.rename("close")
    for first in closes[:100], closes[:100].rename("2023"):
        assert get_defined(graph.run(first, closes[100:])) == PRICES.tolist()


@pytest.mark.parametrize(
    "sources",
    [
        (PRICES.rename("Close"), -PRICES.rename("Close")[50:]),
        (PRICES[:1], -PRICES[:1]),
        (PRICES.to_frame("a"), -PRICES.to_frame("a")),
        (PRICES, pl.DataFrame({"date": INDEX.to_numpy(), "a": PRICES.to_numpy()})),
        (PRICES.rename("a"), -PRICES[::-1].tz_localize("UTC")),
    ],
)
def test_run_refuses_parallel_series_with_one_key(sources):
    with pytest.raises(ValueError, match=r"key 'a' and overlap in time.*rename"):
        build_identity_graph("a").run(*sources)


def test_run_joins_series_parts_that_share_boundary():
    parts = PRICES[INDEX[99] :], PRICES[:0], PRICES[: INDEX[99]]
    assert get_defined(build_identity_graph("a", every="1s").run(*parts)) == PRICES.tolist()


def test_run_joins_wide_frames_that_share_no_input():
    parts = (PRICES.to_frame(name).assign(volume=1) for name in "ab")
    assert build_graph(st.Graph).run(*parts)["b"].to_pylist() == PRICES.tolist()


def test_run_refuses_polars_series():
    with pytest.raises(TypeError, match="pass a frame with a time column"):
        build_identity_graph("a").run(pl.Series("a", [1.0, 2.0]))


@both_kinds
def test_run_aligns_named_series_by_time(kind):
    rows = build_graph(kind).run(PRICES.rename("a")[::-1], PRICES.rename("b").drop(INDEX[7]))
    assert rows["b"].to_pylist() == [*PRICES[:7], None, *PRICES[8:]]
    assert rows["a"].to_pylist() == PRICES.tolist()


@both_kinds
def test_warning_names_misspelled_column(kind, caplog):
    graph = build_graph(kind, lambda a, b: {"corr": st.RollingCorr(20)(a, b)})
    graph.run(pd.DataFrame({"a": PRICES, "B": PRICES}))
    assert caplog.messages == [
        "no tick has a value for the inputs ['b']; the ticks have keys such as ['a', 'B']"
    ]


@both_kinds
@pytest.mark.parametrize(
    "define",
    [
        lambda a, b: {"out": st.RollingMean(900)(a) * 2},
        lambda a, b: {"out": st.RollingCorr(20)(st.RollingMean(200)(a).diff(100), b)},
        lambda a, b: {"out": st.Threshold(above=3)(st.RollingZScore(400)(a.log_return()))},
        lambda a, b: {"out": st.RollingCorr(400)(*st.returns(a, b))},
    ],
)
def test_output_that_is_warming_up_logs_no_warning(kind, define, caplog):
    build_graph(kind, define).run(simulate_market(4, 500, spacing=0.6))
    assert not caplog.records


def test_repr_describes_graphs_and_nodes():
    graph = build_graph("plain")
    assert repr(graph) == "<Graph every='1s' inputs=['a', 'b'] outputs=['a', 'b'], open>"
    node = st.ADF(20)(graph.input("a").diff())
    assert repr(node).startswith("<node ADF(window=20)(Diff()('a')) with the fields stat, pvalue")
    keyed = st.KeyedGraph(lambda x: {"level": x}, keys=list("abcdefgh"))
    keyed.close()
    assert repr(keyed) == (
        "<KeyedGraph every=None members=['a', 'b', 'c', 'd', 'e', 'f', +2] outputs=['level'], "
        "closed>"
    )


def test_node_fields_complete():
    completer = rlcompleter.Completer({"node": st.ADF(20)(st.Graph().input("a"))})
    assert completer.attr_matches("node.pv") == ["node.pvalue"]


@both_kinds
def test_dir_lists_only_public_interface(kind):
    graph = build_graph(kind)
    graph.run(simulate_market(0, 10))
    shared = "close compile drain every idle_after late_ticks lateness on_late push push_many"
    shared += " restore run schema snapshot stats stream tz"
    specific = {"plain": "input input_ticks output", "keyed": "add members remove"}[kind].split()
    assert {name for name in dir(graph) if name[0] != "_"} == {*shared.split(), *specific}
