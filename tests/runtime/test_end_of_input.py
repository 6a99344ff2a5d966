"""At the end of its input, a live run closes the open bars in slices."""

import asyncio

import pyarrow as pa
import pytest

import streamts as st
from tests.runtime.helpers import (
    assert_same_rows,
    build_analysis_graph,
    run_in_loop,
    simulate_market,
)


def build_tick_graph(**settings):
    graph = st.Graph(**settings)
    graph.output(total=graph.input("a").ticks.sum(), b=graph.input("b"))
    return graph


@pytest.mark.parametrize("build_graph", [build_analysis_graph, build_tick_graph])
@run_in_loop
async def test_other_tasks_run_between_slices_and_rows_are_unchanged(build_graph):
    async def generate_ticks():
        yield ticks

    async def record_row_counts():
        while True:
            row_counts.add(graph.stats.rows)
            await asyncio.sleep(0)

    ticks, settings = simulate_market(400, disorder=2.0), {"every": "100ms", "lateness": "200s"}
    graph, row_counts = build_graph(**settings), set()
    async with graph.stream(generate_ticks()) as run:
        task = asyncio.create_task(record_row_counts())
        rows = pa.Table.from_batches([batch async for batch in run])
        task.cancel()
    assert_same_rows(rows, build_graph(**settings).run(ticks))
    assert len(row_counts - {0, len(rows)}) >= 3
