"""The fields of an operator's result.

Annotate a kernel's output, or a `NamedTuple`, with these. The kernel fills float arrays with one
entry per row. Users get one row's values from `update`, and arrays from `update_many`.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from numba import types

from streamts.kernels.jit import get_numba_type, get_parameter_hints

FieldKind = Literal["number", "count", "flag", "numbers"]

Number = Annotated[Any, types.float64[::1], "number"]
Count = Annotated[Any, types.float64[::1], "count"]
"""An integer: an int from `update`, int64 in Arrow."""
Flag = Annotated[Any, types.float64[::1], "flag"]
"""1 or 0 in the kernel, a bool outside. A flag named `fired` makes its row an event."""
Numbers = Annotated[Any, types.float64[:, ::1], "numbers"]
"""A vector per row, whose length `Operator.width` returns."""


@dataclass(frozen=True)
class Field:
    name: str
    kind: FieldKind = "number"
    width: int = 1

    @property
    def is_event(self) -> bool:
        return self.name == "fired"


@dataclass(frozen=True)
class Signature:
    """A kernel's annotations as numba types."""

    state: Any
    inputs: list[Any]
    out: Any
    result_type: Any  # the named tuple, if there is one
    fields: dict[str, FieldKind]


@functools.cache
def get_signature(kernel: Callable[..., int]) -> Signature:
    state, *inputs, out = get_parameter_hints(kernel).values()
    result_type = out if hasattr(out, "_fields") else None
    hints = get_parameter_hints(out) if result_type else {"value": out}
    columns = [get_numba_type(hint) for hint in hints.values()]
    return Signature(
        state=get_numba_type(state),
        inputs=[get_numba_type(hint) for hint in inputs],
        out=types.BaseTuple.from_types(columns, out) if result_type else columns[0],
        result_type=result_type,
        fields={name: hint.__metadata__[1] for name, hint in hints.items()},
    )
