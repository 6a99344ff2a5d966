"""A node: an operator applied to streams, with a stream for each of its result fields."""

from typing import TYPE_CHECKING

from streamts.graph.notation import format_call
from streamts.graph.rates import NodeRates, compute_reach
from streamts.graph.streams import Stream
from streamts.operators.base import Operator


class Node:
    """An operator with several result fields, applied to streams. Each field is a `Stream`.

    Attributes
    ----------
    operator : Operator
        The node's own copy of the operator, with its `status` and counters.

    Examples
    --------
    >>> import streamts as st
    >>> node = st.ADF(window=100)(st.Graph().input("a"))
    >>> node.pvalue
    <stream ADF(window=100)('a').pvalue>
    """

    def __init__(self, operator: Operator, inputs: list[Stream], rates: NodeRates) -> None:
        self.operator, self.inputs, self.rates = operator, inputs, rates
        self.builder = builder = inputs[0].builder
        self.streams = {f.name: Stream(builder, f, self, rates.result) for f in operator.fields}
        self.context: dict[str, Stream] = {}
        """The streams that are output with its fields, and reported by its alerts."""
        is_zero_filled = any(stream.is_zero_filled for stream in inputs)
        filters = tuple(dict.fromkeys(condition for s in inputs for condition in s.filters))
        for stream in self.streams.values():
            stream.node, stream.filters, stream.is_zero_filled = self, filters, is_zero_filled
        self.reach = compute_reach(operator, inputs, rates)
        """The number of consecutive empty bars on which it may still have a result."""

    if not TYPE_CHECKING:  # type checkers see only the fields that `graph.nodes` declares

        def __getattr__(self, name: str) -> Stream:
            streams = vars(self).get("streams", {})
            if name not in streams:
                raise AttributeError(f"this node has no field {name!r}, only {', '.join(streams)}")
            return streams[name]

    def __dir__(self) -> list[str]:
        return ["operator", *self.streams]

    def __repr__(self) -> str:
        call = format_call(self.operator, self.inputs[self.operator.clock_inputs :])
        return f"<node {call} with the fields {', '.join(self.streams)}>"
