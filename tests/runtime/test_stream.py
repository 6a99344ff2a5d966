"""A live run in the application's event loop: sources, iteration, metrics and arguments."""

import asyncio
import subprocess
import sys
import threading
import urllib.request
from datetime import UTC, datetime

import prometheus_client
import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

import streamts as st
from streamts.connectors import ArrowSink, CSVSink
from streamts.runtime.live import output_queue, pipeline
from tests.runtime.helpers import (
    ChunkedSource,
    ManualSource,
    MemorySink,
    ResumableSource,
    assert_same_rows,
    build_analysis_graph,
    build_failing_graph,
    build_identity_graph,
    collect_rows,
    make_counting_ticks,
    make_ticks,
    run_in_loop,
    simulate_market,
    wait_until,
)


@pytest.mark.parametrize(("max_delay", "batch_count"), [(0.0, 10), (60.0, 1)])
@run_in_loop
async def test_rows_of_slices_are_joined_until_max_delay(monkeypatch, max_delay, batch_count):
    for name in "MIN_SLICE_TICKS", "INITIAL_SLICE_TICKS", "MAX_SLICE_TICKS":
        monkeypatch.setattr(pipeline, name, 16)
    monkeypatch.setattr(pipeline, "MAX_ROW_DELAY", max_delay)
    ticks = make_ticks(*[("a", second, second) for second in range(160)])
    async with build_identity_graph("a").stream(ResumableSource(ticks, 160)) as run:
        *batches, last_batch = [batch async for batch in run]
    assert len(batches) == batch_count
    assert pa.concat_batches([*batches, last_batch])["a"].to_pylist() == list(range(160))


@pytest.mark.parametrize("size", [1, 7, 1000])
@run_in_loop
async def test_batch_size_does_not_change_rows(size):
    sink = MemorySink()
    async with build_analysis_graph().stream(
        ResumableSource(simulate_market(1000), size), sinks=[sink]
    ) as run:
        rows = await collect_rows(run)
    assert_same_rows(rows, build_analysis_graph().run(simulate_market(1000)))
    assert rows.equals(sink.table)
    assert any(sink.column("jump_fired"))
    assert (run.stats.ticks, run.stats["late"], run.stats.emitted_rows) == (1000, 0, len(rows))


@run_in_loop
async def test_accepts_iterables_tables_and_finite_sources_together():
    async def generate_frames():
        yield {"time": [], "key": [], "value": []}
        yield make_ticks(("a", 0, 1), ("a", 1, 2)).to_pandas()

    finite = (
        make_ticks(("b", 1, 4), ("b", 0, 3)),
        ChunkedSource(make_ticks(("c", 0, 5), ("c", 1, 6)), 1),
    )
    async with build_identity_graph("a", "b", "c").stream(generate_frames(), *finite) as run:
        rows = await collect_rows(run)
    assert rows.drop_columns("time").to_pydict() == {"a": [1, 2], "b": [3, 4], "c": [5, 6]}
    assert {name: s.ticks for name, s in run.stats.sources.items()} == {
        "generate_frames": 2,
        "table+chunked": 4,
    }


@run_in_loop
async def test_rejects_key_from_two_sources():
    with pytest.raises(ValueError, match="'a' comes from two sources, x and y"):
        build_identity_graph("a").stream(ManualSource("x", ["a"]), ManualSource("y", ["a"]))
    x, y = ManualSource("x"), ManualSource("y")
    async with build_identity_graph("a").stream(x, y) as run:
        await x.send(("a", 0, 1), ("unknown", 0, 1))
        await y.send(("unknown", 0, 1))
        await y.send(("a", 1, 2))
        with pytest.raises(ValueError, match="'a' comes from two sources, x and y"):
            await run.wait()


@run_in_loop
async def test_latest_has_last_defined_values():
    source = ManualSource()
    async with build_identity_graph("a", "b", "c").stream(source) as run:
        assert run.latest == {"time": None, "a": None, "b": None, "c": None}
        await source.send(("a", 0, 1), ("b", 0, 7), ("a", 1, 2), ("a", 2, 3))
        second = datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)
        assert run.latest == {"time": second, "a": 2, "b": 7, "c": None}


@run_in_loop
async def test_slow_consumer_applies_backpressure(monkeypatch):
    monkeypatch.setattr(output_queue, "MAX_BATCHES", 4)
    monkeypatch.setattr(output_queue, "FULL_QUEUE_TIMEOUT", 0.001)
    source, values = ResumableSource(make_counting_ticks(30), size=1), []
    is_iterating = asyncio.Event()

    async def generate_ticks():
        await is_iterating.wait()  # until then, the queue has a much larger limit
        async for batch in source:
            yield batch

    async with build_identity_graph("a").stream(generate_ticks()) as run:
        is_iterating.set()
        async for batch in run:
            await asyncio.sleep(0.003)
            values += batch["a"].to_pylist()
            assert source.offset <= len(values) + 6
    assert values == list(range(30))


@run_in_loop
async def test_run_without_iterator_discards_oldest_rows(monkeypatch, caplog):
    monkeypatch.setattr(output_queue, "MAX_UNCLAIMED_BYTES", 3 * 16)
    monkeypatch.setattr(output_queue, "FULL_QUEUE_TIMEOUT", 0.001)
    source = ResumableSource(make_counting_ticks(30), size=1, pause_at=21)
    async with build_identity_graph("a").stream(source) as run:
        await wait_until(lambda: source.is_paused)
        assert (run.latest["a"], run.stats.waiting_batches, run.stats.unread_rows) == (19, 4, 16)
        assert (await anext(aiter(run)))["a"].to_pylist() == [16]
    assert "16 rows were discarded" in caplog.text


@pytest.mark.parametrize(
    ("options", "min_count", "max_count"), [({}, 11, 100_000), ({"turn": "1h"}, 0, 3)]
)
@run_in_loop
async def test_large_batch_yields_to_event_loop(options, min_count, max_count):
    source, values = ResumableSource(make_counting_ticks(100_000)[4:], size=100_000), set()
    async with build_failing_graph().stream(source, **options) as run:
        while run.is_running:
            values.add(run.stats.ticks)
            await asyncio.sleep(0)
    assert min_count <= len(values) <= max_count
    assert run.stats.ticks == 99_996


@run_in_loop
async def test_compiles_in_thread_before_opening_source():
    source, calls = ResumableSource(make_counting_ticks(3)), []

    class InstrumentedGraph(st.Graph):
        def compile(self):
            calls.append((threading.current_thread(), source.is_open))
            super().compile()

    graph = InstrumentedGraph()
    graph.output(a=graph.input("a"))
    async with graph.stream(source) as run:
        await run.wait()
    [(thread, was_open)] = calls
    assert thread is not threading.current_thread()
    assert not was_open


def test_nothing_is_compiled_or_imported_after_start(tmp_path):
    code = """if True:
    import asyncio, sys
    from streamts.kernels import jit
    from streamts.operators import fastcall
    from tests.runtime.helpers import ManualSource, build_analysis_graph, wait_until
    def list_compiled():
        return {f._function for m in list(sys.modules.values()) if m.__name__.startswith("streamts")
                for f in vars(m).values() if isinstance(f, jit.jit_entry)
                if "entry" in vars(f)}
    async def main():
        source, graph = ManualSource(), build_analysis_graph(idle_after="10ms")
        async with graph.stream(source, checkpoint=sys.argv[1]) as run:
            before = list_compiled(), "pandas" in sys.modules
            await source.send(*[(k, s, 1.0 + s % 7) for s in range(99) for k in "ab"], ("a", 0, 1))
            await wait_until(lambda: run.alerts)
            source.end()
            await run.wait()
        assert (list_compiled(), "pandas" in sys.modules) == before, list_compiled() - before[0]
        # Flushing compiles no `update` method.
        assert not fastcall._get_method_definition.cache_info().currsize
    asyncio.run(main())
    """
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


@run_in_loop
async def test_rejects_second_concurrent_stream():
    async with (graph := build_identity_graph("a")).stream(ManualSource()):
        with pytest.raises(RuntimeError, match="already in a run"):
            await graph.stream(ManualSource()).__aenter__()


def test_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="from 1 to 64 sources"):
        build_identity_graph("a").stream()
    with pytest.raises(TypeError, match="a sink must be"):
        build_identity_graph("a").stream(ManualSource(), sinks=["rows.csv"])
    with pytest.raises(TypeError, match="history must be finite"):
        build_identity_graph("a").stream(ManualSource(), history=ManualSource())
    with pytest.raises(RuntimeError, match="async with"):
        aiter(build_identity_graph("a").stream(ManualSource()))


@run_in_loop
async def test_serves_metrics_without_global_registry():
    source = ManualSource('say "x"')
    async with build_identity_graph("a").stream(source) as run:
        port = await run.serve_metrics(0)
        await source.send(("a", 0, 1), ("a", 1, 1), ("a", 2, 1), ("a", 0, 1))
        source.stats.lag = 0.25
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        url = f"http://127.0.0.1:{port}/metrics"
        with await asyncio.to_thread(fetch, url) as response:
            page = response.read().decode()
        assert page == run.metrics.text()
    samples = {s.name: s for family in text_string_to_metric_families(page) for s in family.samples}
    assert samples["streamts_ticks_total"].value == 4
    assert samples["streamts_late_ticks_total"].value == 1
    assert samples["streamts_feed_lag_seconds"][1:3] == ({"source": 'say "x"'}, 0.25)
    assert b"streamts" not in prometheus_client.generate_latest()
    with pytest.raises(OSError, match="refused"):
        await asyncio.to_thread(fetch, url)


@run_in_loop
async def test_warns_once_of_keys_that_match_no_input(caplog):
    for graph in build_identity_graph("A"), build_identity_graph("a"):
        async with graph.stream(ResumableSource(make_counting_ticks(300), size=10)) as run:
            await run.wait()
    async with build_identity_graph("a", "B").stream(ManualSource(keys=["a", "b"])):
        pass
    assert caplog.messages == [
        "none of the first 100 ticks of resumable belongs to an input: "
        "it has keys such as ['a'], not ['A']",
        "no source yields the inputs ['B']; their keys are ['a', 'b']",
    ]


@pytest.mark.parametrize(
    ("source", "expected_hint"),
    [
        ("ws://me:secret@127.0.0.1", "WebSocket"),
        ([], "separate arguments"),
        (ManualSource, "ManualSource"),
    ],
)
def test_rejects_invalid_source_with_hint(source, expected_hint):
    with pytest.raises(TypeError, match=expected_hint) as error:
        build_identity_graph("a").stream(source)
    assert "secret" not in str(error.value)


def test_rejects_two_sinks_with_same_path(tmp_path):
    with pytest.raises(ValueError, match="two sinks"):
        build_identity_graph("a").stream(
            ManualSource(), sinks=[ArrowSink(tmp_path / "a"), CSVSink(tmp_path / "a")]
        )
