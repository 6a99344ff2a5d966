"""Converts a stored partition to the current format, and to a graph that has changed since."""

import ast
import itertools
import logging
import math
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamts.durations import MIN_TIMESTAMP
from streamts.errors import SnapshotError
from streamts.graph.builder import GraphBuilder
from streamts.graph.definition import HEADER_LINES, match_nodes
from streamts.graph.engine import tick_queue
from streamts.graph.engine.candidates import Candidate, Tick
from streamts.graph.engine.state import UNKNOWN, PartitionState
from streamts.graph.engine.tick_queue import TickQueue
from streamts.graph.engine.watermark import ClockSettings
from streamts.graph.node import Node

logger = logging.getLogger("streamts")


type Content = dict[str, Any]


class GraphChange(NamedTuple):
    """How a graph differs from the snapshot that it last restored."""

    has_new_definition: bool = False
    cold_nodes: tuple[int, ...] = ()  # their indices
    has_new_inputs: bool = False  # it reads other keys, tick streams or fields
    new_members: frozenset[str] = frozenset()  # the labels of initial members


class Migration:
    """What a graph has in common with the one that wrote a snapshot."""

    def __init__(
        self, saved: Content, builder: GraphBuilder, definition: list[str], nodes: list[Node]
    ) -> None:
        """Raise `SnapshotError` if they have other bars, or nothing in common."""
        stored = msgspec.convert(saved["definition"], list[str])
        partition = next(iter(saved.get("units", [saved])), None)
        stored_nodes = partition["nodes"] if partition else [{}] * len(stored[HEADER_LINES:])
        self._nodes, self._builder = nodes, builder
        fingerprints = [node.get("fingerprint") for node in stored_nodes]
        self.node_indices = match_nodes(stored, fingerprints, nodes)
        """For each node, its index in the snapshot, or None if it starts cold."""
        self._converters: dict[int, Callable[[Content], Content]] = {}
        if None in self.node_indices:
            self._match_predecessors(stored, fingerprints)
        self._stored_keys = parse_input_keys(stored[1])
        self._stored_tick_keys = saved.get("tick_keys", [])
        self._stored_fields = saved.get("fields", [])
        indices = {key: index for index, key in enumerate(builder.inputs)}
        self._new_indices = np.array([indices.get(key, UNKNOWN) for key in self._stored_keys])
        self.is_change = stored != definition or None in self.node_indices
        has_common_node = not stored_nodes or any(i is not None for i in self.node_indices)
        # The members of a keyed graph can't change from keys to pairs.
        has_common_input = stored[1] == definition[1] or (
            "units" not in saved and any(self._new_indices != UNKNOWN)
        )
        if stored[0] != definition[0] or not (has_common_node and has_common_input):
            raise SnapshotError(_explain_difference(stored, definition, nodes))

    def get_change(self) -> GraphChange:
        builder = self._builder
        stored = self._stored_keys, self._stored_tick_keys, self._stored_fields
        cold_nodes = tuple(i for i, match in enumerate(self.node_indices) if match is None)
        has_new_inputs = stored != (list(builder.inputs), builder.tick_keys, builder.fields)
        return GraphChange(self.is_change, cold_nodes, has_new_inputs)

    def log_change(self) -> None:
        pairs = zip(self._nodes, self.node_indices, strict=True)
        cold = [repr(node.operator) for node, index in pairs if index is None]
        if self.is_change:
            logger.warning(
                "the graph has changed since the snapshot: %d node(s) keep their state, and %d "
                "start cold%s",
                len(self._nodes) - len(cold),
                len(cold),
                f": {reprlib.Repr(maxlist=50, maxstring=200).repr(cold)}" * bool(cold),
                extra={"event": "graph_changed"},
            )

    def convert_node(self, saved: Content, position: int) -> Content:
        """Return the stored state of the node at `position`, which must not start cold."""
        content: Content = saved["nodes"][self.node_indices[position]]
        return self._converters[position](content) if position in self._converters else content

    def convert_partition(self, saved: Content, settings: ClockSettings) -> Content:
        """Return a stored partition as this graph would have saved it, except for its nodes."""
        if "state" not in saved:
            stored_initial = PartitionState.create(len(self._stored_keys), settings, node_words=0)
            saved = _migrate_from_version_1(saved, stored_initial)
        if self._stored_keys != list(self._builder.inputs):
            initial = PartitionState.create(len(self._builder.inputs), settings, node_words=0)
            saved = saved | self._convert_inputs(saved, initial)
        elif (self._stored_tick_keys, self._stored_fields) == (
            self._builder.tick_keys,
            self._builder.fields,
        ):
            return saved
        return saved | {
            "candidates": self._convert_candidates(saved["candidates"]),
            "tick_queue": self._convert_queue(saved),
        }

    def _match_predecessors(self, stored: list[str], fingerprints: list[str | None]) -> None:
        successions = self._builder.successions
        old_nodes = self._builder.sort_nodes([succession.predecessor for succession in successions])
        indices = dict(zip(old_nodes, match_nodes(stored, fingerprints, old_nodes), strict=True))
        positions = {node: position for position, node in enumerate(self._nodes)}
        successors = {}
        for node, predecessor, convert in successions:
            is_cold = node in positions and self.node_indices[positions[node]] is None
            if is_cold and (index := indices[predecessor]) is not None:
                successors[node], self._converters[positions[node]] = index, convert
        self.node_indices = match_nodes(stored, fingerprints, self._nodes, successors)

    def _convert_inputs(self, saved: Content, initial: PartitionState) -> Content:
        """Each input keeps its counters, its progress and its values. All are assigned again."""
        is_kept = self._new_indices != UNKNOWN

        def convert(stored: Any, defaults: Any) -> Any:
            if np.ndim(stored) == 0:
                return stored
            converted = np.array(defaults)
            converted[..., self._new_indices[is_kept]] = stored[..., is_kept]
            return converted

        state, defaults, bars = dict(saved["state"]), initial.save(), dict(saved["open_bars"])
        for record in "counters", "clock":
            state[record] = {n: convert(state[record][n], v) for n, v in defaults[record].items()}
        for name in "sources", "feeds", "awaited_sources", "is_input_idle", "idle_durations":
            state["clock"][name] = defaults["clock"][name]
        state["clock"]["fronts"] = state["clock"]["progress"]
        shape = len(bars["numbers"]), len(self._builder.inputs)
        for name, default in ("times", MIN_TIMESTAMP), ("values", math.nan):
            bars[name] = convert(bars[name], np.full(shape, default))
        return {"state": state, "open_bars": bars}

    def _convert_candidates(self, stored: Any) -> Any:
        """Pending ticks stay pending, but their evidence starts again."""
        candidates = []
        for old in msgspec.convert(stored, list[Candidate]):
            source, index = old.feed
            candidate = Candidate((source, -1 if index < 0 else int(self._new_indices[index])))
            for tick in filter(None, map(self._convert_tick, old.ticks)):
                candidate.append(tick, old.position)
            candidates += [msgspec.to_builtins(candidate)] * bool(candidate.ticks)
        return candidates

    def _convert_tick(self, tick: Tick) -> Tick | None:
        fields = dict(zip(self._stored_fields, tick.fields, strict=True))
        index = int(self._new_indices[tick.input_index])
        converted = tuple(fields.get(name, math.nan) for name in self._builder.fields)
        return None if index == UNKNOWN else tick._replace(input_index=index, fields=converted)

    def _convert_queue(self, saved: Content) -> Content:
        """A key that has become a tick stream starts with its last tick in each open bar."""
        keys, bars, fields = list(self._builder.inputs), saved["open_bars"], self._builder.fields
        stored = saved.get("tick_queue") or TickQueue.create(len(self._stored_fields)).save()
        queued = tick_queue.decode_ticks(stored, len(self._stored_fields))
        ticks = list(filter(None, map(self._convert_tick, queued)))
        for row, index in zip(*np.nonzero(~np.isnan(bars["values"])), strict=True):
            if keys[index] not in self._stored_tick_keys:
                time, value = int(bars["times"][row, index]), float(bars["values"][row, index])
                ticks.append(Tick(time, int(index), 0, value, (math.nan,) * len(fields)))
        ticks = [tick for tick in ticks if keys[tick.input_index] in self._builder.tick_keys]
        return stored | tick_queue.encode_ticks(ticks, len(fields))


def parse_input_keys(line: str) -> list[str]:
    try:
        return msgspec.convert(ast.literal_eval(line.removeprefix("the inputs ")), list[str])
    except SyntaxError:
        raise ValueError(f"the definition has the invalid line {line!r}") from None


def _explain_difference(stored: list[str], definition: list[str], nodes: Sequence[Node]) -> str:
    for stored_line, line in itertools.zip_longest(stored, definition, fillvalue="no more nodes"):
        if stored_line != line:
            return (
                f"the snapshot is of another graph: it has {stored_line}, where this one has {line}"
            )
    return (
        f"the node {nodes[0].operator!r} has changed since the snapshot: its code differs, or a "
        "constant or argument that it uses"
    )


def _migrate_from_version_1(saved: Content, initial: PartitionState) -> Content:
    """Version 1 kept progress for each source. Each input now starts from its newest timestamp."""
    old, state = saved["clock"], initial.save()
    feeds, counters = old["feeds"], old["counters"]
    state |= {name: old[name] for name in ("first_open", "next_row", "last_ticked", "counters")}
    state["clock"] |= {
        "newest": feeds["newest"],
        "tolerance": max(int(np.max(feeds["allowance"])), initial.clock.tolerance),
        "progress": np.minimum(counters["input_times"], feeds["newest"]),
    }
    candidate = Candidate((0, -1))
    for feed, count in enumerate(feeds["suspects"].tolist()):
        columns = (feeds[f"suspect_{name}"][feed, :count] for name in ("times", "slots", "values"))
        for time, input_index, value in zip(*(c.tolist() for c in columns), strict=True):
            if input_index == UNKNOWN:
                counters["unknown"] += 1
            else:
                candidate.append(Tick(time, input_index, 0, value), 1)
        candidate.contradictions += int(feeds["doubts"][feed]) * bool(count)
    candidates = [msgspec.to_builtins(candidate)] if candidate.ticks else []
    return {**saved, "state": state, "candidates": candidates}
