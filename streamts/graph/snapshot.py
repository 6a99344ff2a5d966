"""The content of a graph's snapshot: its definition, and the logical state of each partition."""

import functools
from collections.abc import Callable
from typing import Any

import msgspec

from streamts.durations import MIN_TIMESTAMP
from streamts.errors import SnapshotError
from streamts.graph.engine.candidates import Candidate
from streamts.graph.engine.open_bars import load_bars, save_bars
from streamts.graph.engine.partition import Partition
from streamts.graph.engine.runner import PartitionRunner
from streamts.graph.engine.state import PartitionState
from streamts.graph.engine.tick_queue import TickQueue
from streamts.graph.engine.watermark import ENDED, MAX_SOURCES, UNASSIGNED
from streamts.graph.migration import Migration
from streamts.operators.base import Operator
from streamts.operators.python_node import PythonNode

VERSION = 3  # version 2 has no tick streams


def validate_version(saved: dict[str, Any]) -> None:
    if (version := saved.get("version", 1)) not in range(1, VERSION + 1):
        raise SnapshotError(
            f"the snapshot has version {version}; this release reads 1 to {VERSION}"
        )


def save_partition(runner: PartitionRunner, partition: Partition) -> dict[str, Any]:
    """The result has views of the nodes' state, so encode it before `runner` is used again."""
    with runner.mount(partition, is_read_only=True):
        return {
            "state": partition.state.save(),
            "open_bars": save_bars(partition.open_bars),
            "candidates": list(partition.candidates.values()),
            "nodes": [node.operator.save() for node in runner.nodes],
            **({"tick_queue": runner.tick_queue.save()} if runner.tick_queue else {}),
        }


def prepare_partition_load(
    runner: PartitionRunner, saved: dict[str, Any], migration: Migration
) -> Callable[[Partition], None]:
    """Validate the result of `save_partition`, and return a function that commits it."""
    state = PartitionState.create(runner.input_count, runner.settings, node_words=0)
    saved = migration.convert_partition(saved, runner.settings)
    state.load(saved["state"])
    if state.next_row <= state.last_ticked > MIN_TIMESTAMP:  # every bar between would be emitted
        raise ValueError("the next row precedes the last one")
    state.clock.idle_durations[state.clock.idle_durations == ENDED] = 0
    bars = load_bars(saved["open_bars"], runner.input_count)
    candidates = msgspec.convert(saved["candidates"], list[Candidate])
    _validate_indices(state, candidates, runner.context.tick_fields.size)
    pairs = list(zip(runner.nodes, migration.node_indices, strict=True))
    node_loads = [
        node.operator.prepare_load(migration.convert_node(saved, position))
        for position, (node, index) in enumerate(pairs)
        if index is not None
    ]
    if runner.tick_queue:
        queue = TickQueue.create(runner.context.tick_fields.size)
        queue.load(saved["tick_queue"])
        node_loads.append(functools.partial(runner.tick_queue.copy_values_from, queue))

    def commit(partition: Partition) -> None:
        with runner.mount(partition):
            if partition.state.counters.ticks:
                for node in (node for node, index in pairs if index is None):
                    _reset_operator(node.operator)
            for load_node in node_loads:
                load_node()
        partition.reallocate_buffers(runner.buffer_offsets)
        partition.state.copy_engine_state(state)
        partition.set_open_bars(bars)
        partition.candidates = {candidate.feed: candidate for candidate in candidates}
        runner.update_diverting(partition)

    return commit


def _reset_operator(operator: Operator) -> None:
    """The state of a Python object stays, as only the object could reset it."""
    if not isinstance(operator, PythonNode):
        operator.prepare_load(operator.copy_without_state().save())()


def _validate_indices(state: PartitionState, candidates: list[Candidate], field_count: int) -> None:
    """Compiled code uses these values as indices, with no bounds check."""
    inputs, sources = range(state.clock.feeds.size), range(MAX_SOURCES)
    ticks = [tick for candidate in candidates for tick in candidate.ticks]
    if not (
        all(feed in inputs for feed in state.clock.feeds.tolist())
        and all(s in sources or s == UNASSIGNED for s in state.clock.sources.tolist())
        and all(tick.input_index in inputs and tick.source in sources for tick in ticks)
        and all(len(tick.fields) == field_count for tick in ticks)
        and all(c.feed[0] in sources and c.feed[1] in (-1, *inputs) for c in candidates)
    ):
        raise ValueError("an input or a source is out of range")
