"""Decides at which rate each node runs, and adds the nodes that lead from one rate to another."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamts.durations import Duration
from streamts.errors import ArgumentError, ClockRequiredError
from streamts.graph.engine.bar_grid import format_every
from streamts.graph.node import Node
from streamts.graph.notation import format_call
from streamts.graph.rates import MAX_ZERO_FILLED_ROWS, BarEnds, NodeRates, Rate, TickColumn
from streamts.graph.streams import Stream
from streamts.operators.aggregation.bar_sample import BarSample
from streamts.operators.aggregation.bar_summary import BarSummary
from streamts.operators.arguments import validate_choice
from streamts.operators.base import Operator
from streamts.operators.definition import TickRows
from streamts.operators.fields import Field
from streamts.operators.ticks import BarReducer, TickOperator
from streamts.operators.transforms.arithmetic import Comparison

if TYPE_CHECKING:
    from streamts.graph.builder import GraphBuilder

# The field of `BarSummary` that holds each aggregate.
AGGREGATE_FIELDS = {
    "first": "open",
    "last": "close",
    "min": "low",
    "max": "high",
    "sum": "volume",
    "mean": "vwap",
    "count": "count",
}


class Wiring:
    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
        self.bars, self.ticks = Rate(False, every=builder.every), Rate(True)
        self._time, self._bar_end, self.input_index = (
            Stream(builder, Field("value"), TickColumn(None, name), self.ticks)
            for name in ("time", "bar_end", "input")
        )
        self._key_rates: dict[str, Rate] = {}
        self._slow_rates: dict[str, Rate] = {}
        self._tick_streams: dict[TickColumn, Stream] = {}
        self._summaries: dict[tuple[Stream, Stream | None, Rate], Node] = {}

    def get_ticks(self, key: str, name: str = "value", is_required: bool = True) -> Stream:
        """Return the stream of one field of a key's ticks."""
        if name in ("time", "key"):
            raise ArgumentError("name", 'that of a numeric field, such as "size"', name)
        self._builder.add_input(key)
        rate = self._key_rates.setdefault(key, Rate(True, self.ticks, key=key))
        column = TickColumn(key, name, is_required)
        return self._tick_streams.setdefault(
            column, Stream(self._builder, Field("value"), column, rate)
        )

    def add_node(self, template: Operator, inputs: list[Stream]) -> Node:
        streams = [stream for stream in inputs if not isinstance(stream.source, float)]
        if any(stream.rate.is_ticks for stream in streams):
            return self._add_tick_node(template, inputs, streams)
        rates = {stream.rate for stream in streams if stream is not self._builder.clock}
        rate = rates.pop() if len(rates) == 1 else self.bars
        operator = template.copy_for_graph(rate.every)
        operator.require_inputs(len(inputs))
        return self._builder.append_node(operator, inputs, NodeRates(rate, rate))

    def aggregate(self, stream: Stream, name: str, rate: Rate | None = None) -> Stream:
        """Return an aggregate of a tick stream in each bar, or of a bar stream at `rate`."""
        field = AGGREGATE_FIELDS[validate_choice("aggregate", name, AGGREGATE_FIELDS)]
        if (
            name == "last"
            and isinstance(stream.source, TickColumn)
            and stream.source.name == "value"
        ):
            return self._builder.add_input(str(stream.source.key))
        return self.summarize(stream, stream if name == "sum" else None, rate).streams[field]

    def summarize(self, stream: Stream, weight: Stream | None, rate: Rate | None = None) -> Node:
        """Return the `BarSummary` of a stream. Its aggregates share one node."""
        rate = rate or self.bars
        if (key := (stream, weight, rate)) not in self._summaries:
            inputs = [stream, self._builder.add_constant(1.0) if weight is None else weight]
            if rate.selector is None:
                node = self.add_node(BarSummary(), inputs)
            else:
                inputs = [self._builder.clock, rate.selector, *inputs]
                node = self._builder.append_node(
                    BarSummary(), inputs, NodeRates(self.bars, rate, rate)
                )
            node.volume.is_zero_filled = node.count.is_zero_filled = True  # type: ignore[attr-defined]
            self._summaries[key] = node
        return self._summaries[key]

    def resample(self, stream: Stream, every: Duration, aggregate: str) -> Stream:
        rate = self._get_slow_rate(every, stream.rate.every)
        if not stream.rate.is_ticks:
            result = self.aggregate(stream, aggregate, rate)
            if stream.is_zero_filled and aggregate != "last":  # it reads the zeros of empty bars
                result.source.reach = max(result.source.reach, MAX_ZERO_FILLED_ROWS)
            return result
        if aggregate == "mean":
            return self.resample(stream, every, "sum") / self.resample(stream, every, "count")
        bars = self.aggregate(stream, aggregate)
        result = self.aggregate(bars, "sum" if aggregate == "count" else aggregate, rate)
        return result.create_view(bars.field, rate)

    def sample(self, stream: Stream, event: Stream | None = None) -> Stream:
        """Return a tick stream as an output: its value at each bar's end, or at an event in it."""
        fields = stream.source.streams if isinstance(stream.source, Node) else {}
        if _is_event(stream):
            event = stream
        elif "fired" in fields and stream.field.kind != "flag":
            event = fields["fired"]
        elif event is None:
            event = self._builder.add_constant(0.0)
        inputs = [self._time, self._bar_end, event, stream]
        rates = NodeRates(stream.rate, self.bars, stream.rate.select(self._bar_end))
        node = self._builder.append_node(BarSample(stream.field.width), inputs, rates)
        sampled = node.streams["value"].create_view(stream.field, self.bars)
        sampled.origin = stream
        return sampled

    def _add_tick_node(
        self, template: Operator, inputs: list[Stream], streams: Sequence[Stream]
    ) -> Node:
        if any(stream is self._builder.clock for stream in streams):
            raise TypeError(
                f"{template!r} takes bar streams, such as ticks.last(): for the returns of a tick "
                "stream, use ticks.log_return()"
            )
        operator = self._create_tick_operator(template)
        template.require_inputs(len(inputs) + template.clock_inputs)
        rates = {stream.rate for stream in streams}
        if not all(rate.is_ticks for rate in rates) or (
            len(rates) > 1 and not operator.merges_keys
        ):
            raise TypeError(
                f"{format_call(template, inputs)} combines streams that tick at different times: "
                "turn each tick stream into bars first, as with .last()"
            )
        rate = kernel_rate = rates.pop() if len(rates) == 1 else self.ticks
        inputs = [*[self._time, self._bar_end][: operator.clock_inputs], *inputs]
        if isinstance(operator, BarReducer):
            node_rates = NodeRates(rate, self.bars, rate.select(self._bar_end))
            return self._builder.append_node(operator, inputs, node_rates)
        selectors = {TickRows.COMPLETE: dict.fromkeys(streams), TickRows.ALL: [self.input_index]}
        for selector in selectors.get(operator.tick_rows, ()):
            kernel_rate = kernel_rate.select(selector)
        node = self._builder.append_node(operator, inputs, NodeRates(kernel_rate, rate))
        if template.fills_missing:
            node.streams["value"].filters = ()
        return node

    def _create_tick_operator(self, template: Operator) -> Operator:
        try:
            operator: Operator = template.for_ticks(self._builder.every)
            knows_time = isinstance(operator, TickOperator)
            return operator.copy_for_graph(self._builder.every if knows_time else None)
        except ClockRequiredError as error:
            expected = (
                f"a number of ticks, because {type(template).__name__} takes a duration only on "
                "bars, such as ticks.last() in a Graph(every=...)"
            )
            raise ArgumentError(error.parameter, expected, error.value) from None

    def _get_slow_rate(self, every: Duration, shorter: int | None) -> Rate:
        width = self._builder.schedule.create_grid(every, shorter).width
        if (label := format_every(every)) not in self._slow_rates:
            ends = Stream(self._builder, Field("value"), BarEnds(every, label), self.bars)
            if self._builder.every is None:
                raise ValueError("resample needs a graph with bars: pass every= to it")
            # Local days and months are up to a tenth longer than their nominal length.
            bars_per_row = math.ceil(1.1 * width / self._builder.every)
            self._slow_rates[label] = Rate(False, self.bars, ends, None, width, bars_per_row)
        return self._slow_rates[label]


def _is_event(stream: Stream) -> bool:
    """Return whether it is a flag that can be true only on a tick at which an event occurs."""
    node = stream.source
    if isinstance(node, Node) and isinstance(node.operator, Comparison):
        combine = {"&": any, "|": all}.get(node.operator.formula)
        return combine is not None and combine(map(_is_event, node.inputs))
    return stream.field.name in ("fired", "cleared")
