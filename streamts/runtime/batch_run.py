"""Processes finite input to its end, with or without a running event loop."""

import contextlib
import logging
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from streamts.errors import SnapshotError
from streamts.graph.arrow.ticks import sort_by_time
from streamts.graph.base import SingleSource
from streamts.graph.lifecycle import Executor
from streamts.runtime.merged_source import MergedSource, is_finite
from streamts.runtime.protocols import FiniteSource
from streamts.runtime.routing.log_entries import Start, Ticks
from streamts.runtime.routing.router import Router
from streamts.runtime.sinks import SinkGroup
from streamts.runtime.storage.recording import Recording
from streamts.runtime.threads import start_loop_thread
from streamts.runtime.tick_fields import require_fields

logger = logging.getLogger("streamts")


def run_batch(executor: Executor, sources: Sequence[Any], sinks: SinkGroup, keep: bool) -> pa.Table:
    for source in sources:
        if not is_finite(source):
            name = getattr(source, "name", type(source).__name__)
            raise TypeError(f"run takes finite input, and {name} is live: use graph.stream")
    schema = executor.schema
    require_fields(executor, sources)
    if len(sources) == 1 and isinstance(sources[0], Recording) and sources[0].has_start():
        batches = _replay_recording(executor, sources[0])
    elif keep and not sinks.by_name and not any(isinstance(s, FiniteSource) for s in sources):
        table = sort_by_time([executor.convert_ticks(source) for source in sources])
        batches = _process_sorted(executor, iter([table]))
    else:
        batches = _process_sorted(executor, MergedSource(executor, sources).batches())
    if not sinks.by_name:
        return pa.Table.from_batches([rows for rows in batches if keep], schema)
    kept = []
    with start_loop_thread() as run_coroutine:
        try:
            run_coroutine(sinks.open(schema))
            for rows in batches:
                run_coroutine(sinks.write(rows))
                if keep:
                    kept.append(rows)
        finally:
            run_coroutine(sinks.close())
    return pa.Table.from_batches(kept, schema)


def _process_sorted(executor: Executor, tables: Iterator[Any]) -> Iterator[pa.RecordBatch]:
    executor.set_sources([SingleSource(ordered=True)])
    ticks = None
    for ticks in tables:
        executor.push_ticks(ticks)
        yield from executor.drain()
    executor.finish()
    yield from executor.drain()
    if ticks and (executor.input_keys or executor.initial_members):
        _warn_of_missing_inputs(executor, ticks)


def _warn_of_missing_inputs(executor: Executor, last_ticks: Any) -> None:
    stats = executor.get_stats()
    if missing := [key for key, counts in stats.inputs.items() if not counts.ticks]:
        keys = last_ticks["key"].unique().to_pylist()
        message = "no tick has a value for the inputs %s; the ticks have keys such as %s"
        logger.warning(message, reprlib.repr(missing), reprlib.repr(keys))


def _replay_recording(executor: Executor, recording: Recording) -> Iterator[pa.RecordBatch]:
    router, initial_state = Router(executor), None
    with contextlib.suppress(SnapshotError):
        initial_state = executor.capture_snapshot()()
    for entry in recording.read_entries():
        if isinstance(entry, Start) and entry.cold and router.state.origins:
            if initial_state is None:
                raise SnapshotError(
                    f"{recording.path} holds several runs that started cold, and to repeat that, "
                    "each node of the graph needs snapshot() and restore(data)"
                )
            executor.restore(initial_state)
            router = Router(executor)
        elif isinstance(entry, Ticks):
            entry.batch = executor.convert_ticks(entry.batch)
        if (rows := router.apply(entry)) and (rows := router.filter_live_rows(rows)):
            yield rows
    executor.finish()
    if (rows := router.drain_rows()) and (rows := router.filter_live_rows(rows)):
        yield rows
