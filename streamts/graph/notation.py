"""Streams and nodes as the expressions that a user writes, for `repr` and for error messages."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamts.operators.base import Operator
from streamts.operators.transforms.arithmetic import Arithmetic, Comparison, Transform
from streamts.operators.transforms.where import Where

if TYPE_CHECKING:
    from streamts.graph.streams import Stream

MAX_DEPTH = 2  # of nested calls whose arguments are shown


def format_stream(stream: Stream, depth: int = MAX_DEPTH) -> str:
    source = stream.source
    if isinstance(source, type(stream)):
        return format_stream(source, depth) + f"[{stream.element}]" * (stream.element is not None)
    if node := stream.node:
        field = f".{stream.field.name}" if node.operator.result_type else ""
        return format_call(node.operator, node.inputs[node.operator.clock_inputs :], depth) + field
    return "clock" if source is None else repr(source)


def format_call(operator: Operator, inputs: Sequence[Stream], depth: int = MAX_DEPTH) -> str:
    """An operator that implements a method or a symbol of `Stream` is shown as that."""
    texts = [format_stream(stream, depth - 1) if depth > 0 else "..." for stream in inputs]
    name = repr(operator)
    if isinstance(operator, Where):
        otherwise = inputs[2].source
        if isinstance(otherwise, float) and math.isnan(otherwise):
            return f"{texts[1]}.filter({texts[0]})"
        name = "where"
    elif isinstance(operator, Arithmetic | Comparison | Transform):
        name = operator.formula
        if not name.isidentifier():
            return f"({f' {name} '.join(texts)})"
    return f"{name}({', '.join(texts) if depth > 0 else '...'})"
