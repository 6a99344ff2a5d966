"""Fields pass through logs, checkpoints, recordings and history."""

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from tests.graph.kinds import both_kinds, build_graph
from tests.runtime.helpers import (
    ResumableSource,
    copy_live_directory,
    run_in_loop,
    simulate_market,
    wait_until,
)

MARKET = simulate_market(600)
TICKS = (
    MARKET.append_column("size", pa.array(np.arange(600) % 7 + 1))
    .append_column("side", pa.array(["buy", "sell", "sell"] * 200))
    .append_column("received", pa.compute.add(MARKET["time"], pa.scalar(250, pa.duration("ms"))))
)


def define_flow(a, b):
    return {"bar": st.OHLCV()(a), "flow": (b["size"] * b["side"]).sum(), "delay": b["delay"].max()}


async def collect_rows(graph, source, **options):
    async with graph.stream(source, **options) as run:
        return pa.Table.from_batches([rows async for rows in run], graph.schema)


@both_kinds
@run_in_loop
async def test_rows_after_a_crash_equal_one_pass(tmp_path, kind):
    source, expected = ResumableSource(TICKS, 50, 300), build_graph(kind, define_flow).run(TICKS)
    async with build_graph(kind, define_flow).stream(source, checkpoint=tmp_path / "live"):
        await wait_until(lambda: source.is_paused)
        copy_live_directory(tmp_path / "live", tmp_path / "crashed")
    graph, source = build_graph(kind, define_flow), ResumableSource(TICKS, 50)
    assert (await collect_rows(graph, source, checkpoint=tmp_path / "crashed")).equals(expected)
    assert expected["delay"].drop_null().unique().to_pylist() == [0.25]


@run_in_loop
async def test_recording_keeps_fields_that_its_graph_did_not_read(tmp_path):
    await collect_rows(build_graph("plain"), ResumableSource(TICKS, 50), record=tmp_path)
    expected = build_graph("plain", define_flow).run(TICKS)
    assert build_graph("plain", define_flow).run(tmp_path).equals(expected)
    assert build_graph("plain", define_flow).run(tmp_path, TICKS[:0]).equals(expected)
    with pytest.raises(ValueError, match=r"'bid' .* only the fields delay, side, size"):
        build_graph("plain", lambda a, b: {"bid": a["bid"]}).run(tmp_path)


@run_in_loop
async def test_ticks_that_overlap_the_history_are_counted_once():
    history = st.connectors.File(TICKS[:300], key="key", value="value")
    source, expected = (
        ResumableSource(TICKS[290:], 50),
        build_graph("plain", define_flow).run(TICKS),
    )
    rows = await collect_rows(build_graph("plain", define_flow), source, history=history)
    assert len(rows) > 50
    assert rows.equals(expected[-len(rows) :])


@run_in_loop
async def test_live_source_that_lacks_a_field_is_refused_at_the_start():
    class Quotes(ResumableSource):
        def select_fields(self, names, is_recorded):
            return ["bid", "ask"]

    with pytest.raises(ValueError, match=r"'side' of 'b', .* only the fields ask, bid"):
        await collect_rows(build_graph("plain", lambda a, b: {"x": b["side"]}), Quotes(TICKS, 50))
