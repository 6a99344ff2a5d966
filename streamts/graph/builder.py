"""A graph's definition: its settings, inputs, nodes and outputs, validated as they are added."""

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

import pyarrow as pa

from streamts.durations import SECOND, Duration, parse_duration
from streamts.errors import GraphStateError
from streamts.graph.alert_rules import build_alert_rules
from streamts.graph.arrow.schema import build_schema
from streamts.graph.calendars.schedule import BarSchedule
from streamts.graph.engine.bar_grid import BarGrid
from streamts.graph.memory_limit import require_memory
from streamts.graph.node import Node
from streamts.graph.rates import NodeRates, TickColumn
from streamts.graph.streams import Stream
from streamts.graph.wiring import Wiring
from streamts.operators.base import Operator
from streamts.operators.fields import Field
from streamts.operators.python_node import PythonNode

MAX_INPUTS = 10_000
MAX_NODES = 100_000
MIN_IDLE_AFTER = 30 * SECOND


class Succession(NamedTuple):
    """A node that takes over the stored state of another, which an earlier release built."""

    node: Node
    predecessor: Node
    convert: Callable[[dict[str, Any]], dict[str, Any]]  # the result of `Operator.save`


class GraphBuilder:
    """The parameters are those of `Graph`. The attributes hold durations as nanoseconds."""

    def __init__(
        self,
        every: Duration | None,
        lateness: Duration,
        idle_after: Duration | None,
        tz: str | tzinfo | None,
        offset: Duration | None = None,
        calendar: Any = None,
    ) -> None:
        self.schedule = schedule = BarSchedule(every, tz, offset, calendar)
        self.every, self.tz = schedule.every, schedule.tz
        self.lateness = parse_duration("lateness", lateness, minimum=0)
        if idle_after is None:
            bar_length = schedule.max_bar_length if schedule.sessions else self.every or 0
            self.idle_after = max(MIN_IDLE_AFTER, 3 * bar_length, 2 * self.lateness)
        else:
            self.idle_after = parse_duration("idle_after", idle_after)
        self.wiring = Wiring(self)
        self.clock = Stream(self, Field("value"), None, self.wiring.bars)
        """An increasing time for each row: in bars or, without `every`, in seconds."""
        self.inputs: dict[str, Stream] = {}
        self.columns: dict[str, Stream] = {}
        self.upgrades: list[Callable[[], list[Succession]]] = []
        self._nodes: list[Node] = []
        self._is_frozen = False
        self._state_bytes = 0

    @property
    def schema(self) -> pa.Schema:
        fields = {name: stream.field for name, stream in self.columns.items()}
        return build_schema(fields, build_alert_rules(self))

    def create_grid(self, every: Duration | None = None) -> BarGrid:
        """Return the graph's grid, or that of a slower clock whose bars consist of whole bars."""
        return self.schedule.create_grid(every)

    def add_input(self, key: str) -> Stream:
        if not isinstance(key, str):
            raise TypeError(f"key must be a string, got {key!r}")
        if key not in self.inputs:
            self._require_capacity(len(self.inputs), MAX_INPUTS, "inputs")
            self.inputs[key] = Stream(self, Field("value"), key, self.wiring.bars)
        return self.inputs[key]

    def add_constant(self, value: float) -> Stream:
        return Stream(self, Field("value"), value, self.wiring.bars)

    def add_outputs(self, outputs: Mapping[str, Stream | Node]) -> None:
        self._require_capacity(len(self.columns), MAX_NODES, "columns")
        new_columns: dict[str, Stream] = {}
        for name, output in outputs.items():
            if isinstance(output, Node):
                fields = output.streams | output.context
                streams = {f"{name}_{field}": stream for field, stream in fields.items()}
            elif isinstance(output, Stream):
                streams = {name: output}
            else:
                raise TypeError(
                    f"the output {name!r} must be a stream or a node, such as "
                    f"RollingMean(20)(graph.input(key)), got {output!r}"
                )
            for column, stream in streams.items():
                if column == "time" or column in self.columns or column in new_columns:
                    raise ValueError(f"there is already a column named {column!r}")
                is_ticks = self._validate_owner(stream).rate.is_ticks
                new_columns[column] = self.wiring.sample(stream) if is_ticks else stream
        self.columns.update(new_columns)

    def add_node(self, template: Operator, inputs: Sequence[Any]) -> Stream | Node:
        """Implement `template(*inputs)`. The node has its own copy of the operator."""
        self._require_capacity(len(self._nodes), MAX_NODES, "nodes")
        node = self.wiring.add_node(template, [self.convert_input(value) for value in inputs])
        return node if node.operator.result_type else node.streams["value"]

    def add_context(self, node: Node, context: Mapping[str, Any]) -> None:
        """Attach streams to a node that fires. On its own ticks, each is sampled at the event."""
        fired = node.streams["fired"]
        for name, value in context.items():
            if name in node.streams:
                raise ValueError(f"a context value can't be named {name!r}, which is a field")
            stream = self.convert_input(value)
            view = stream.create_view(Field("value", stream.field.kind), stream.rate)
            has_same_ticks = stream.rate.is_ticks and stream.rate is fired.rate
            node.context[name] = self.wiring.sample(view, fired) if has_same_ticks else view

    def append_node(self, operator: Operator, inputs: list[Stream], rates: NodeRates) -> Node:
        self._require_capacity(len(self._nodes), MAX_NODES, "nodes")
        if isinstance(operator, PythonNode) and not operator.is_stateless:
            self._require_unused_target(operator)
        node = Node(operator, inputs, rates)
        state_bytes = self._state_bytes + operator.state.words.nbytes
        require_memory(f"{len(self._nodes) + 1:,} nodes", state_bytes)
        self._nodes.append(node)
        self._state_bytes = state_bytes
        return node

    def sort_nodes(self, last_nodes: Sequence[Node] | None = None) -> list[Node]:
        """Return the nodes that the outputs, or else `last_nodes`, need in topological order.

        The order follows the outputs, so it is independent of the order in which nodes were added.
        """
        ordered: dict[Node, None] = {}
        if last_nodes is None:
            last_nodes = [stream.node for stream in self.columns.values() if stream.node]
        stack = list(reversed(last_nodes))
        while stack:
            unvisited = [s.node for s in stack[-1].inputs if s.node and s.node not in ordered]
            if unvisited:
                stack += reversed(unvisited)
            else:
                ordered[stack.pop()] = None
        return list(ordered)

    def freeze(self) -> list[Node]:
        """Prevent further changes, and return `sort_nodes()`."""
        if not self.inputs or not self.columns:
            raise ValueError("a graph needs an input and an output before it runs")
        self._is_frozen = True
        return self.sort_nodes()

    @functools.cached_property
    def successions(self) -> list[Succession]:
        """The results of `upgrades`. No output needs the predecessors, so they never run."""
        self._is_frozen = False
        try:
            return [succession for upgrade in self.upgrades for succession in upgrade()]
        finally:
            self._is_frozen = True

    @functools.cached_property
    def tick_columns(self) -> list[TickColumn]:
        """The keys and fields that the outputs read as ticks. This freezes the definition."""
        sources = [stream.root_source for node in self.freeze() for stream in node.inputs]
        return sorted({s for s in sources if isinstance(s, TickColumn) and s.key is not None})

    @functools.cached_property
    def tick_keys(self) -> list[str]:
        return sorted({str(column.key) for column in self.tick_columns})

    @functools.cached_property
    def fields(self) -> list[str]:
        """The names of those fields, other than "value"."""
        return sorted({column.name for column in self.tick_columns} - {"value"})

    def convert_input(self, value: Any) -> Stream:
        if isinstance(value, numbers.Real):
            return self.add_constant(float(value))
        if isinstance(value, Node):
            raise TypeError(
                f"{value!r} has several fields: select one of {', '.join(value.streams)}"
            )
        if not isinstance(value, Stream):
            raise TypeError(f"an operator's input must be a stream or a number, got {value!r}")
        if value.field.kind == "numbers":
            raise TypeError(f"{value!r} has a vector per row: select an element, as in stream[1]")
        return self._validate_owner(value)

    def _validate_owner(self, stream: Stream) -> Stream:
        if stream.builder is not self:
            raise ValueError(f"{stream!r} belongs to another graph")
        return stream

    def _require_unused_target(self, operator: PythonNode) -> None:
        if any(getattr(node.operator, "target", None) is operator.target for node in self._nodes):
            raise ValueError(
                f"{operator!r} has state and is already a node: create another instance"
            )

    def _require_capacity(self, count: int, limit: int, noun: str) -> None:
        if self._is_frozen:
            raise GraphStateError("the graph has started, so its definition can't change")
        if count >= limit:
            raise ValueError(f"a graph has at most {limit:,} {noun}")
