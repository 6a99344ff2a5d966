"""Calls a kernel from Python: converts rows and arrays to ports, and outputs to results."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from streamts.kernels.arrays import Vector, as_vector
from streamts.kernels.status import FAILED
from streamts.operators.array_driver import FlagBuffer, run_rows
from streamts.operators.driver import BLOCK_ROWS, KernelCall, set_port_address, skip_rows
from streamts.operators.fastcall import create_row_function
from streamts.operators.fields import Field
from streamts.operators.guard import Guard
from streamts.operators.indexes import require_same_index

SCALAR_TYPES: dict[str, Callable[..., Any]] = {"number": float, "count": int, "flag": bool}
FLOAT, FLOAT_BYTES = np.dtype(np.float64), 8
NO_FLAGS, NO_FLAG_BUFFER = np.empty((0, 0), bool), FlagBuffer.create(())
INDEX_REMEDY = "use transform, which aligns them, or pass `.to_numpy()` to pair rows by position"


class KernelOwner(Protocol):
    """The part of `Operator` that this module uses."""

    @property
    def state(self) -> Any: ...

    @property
    def result_type(self) -> Any: ...

    @property
    def fields(self) -> list[Field]: ...

    @property
    def input_widths(self) -> list[int]: ...

    @property
    def arity(self) -> int: ...

    def create_call(self) -> KernelCall: ...

    def require_inputs(self, count: int) -> None: ...

    def raise_failure(self) -> None: ...


def create_update_function(operator: KernelOwner, guard: Guard) -> Callable[..., Any]:
    """Return the built-in function that is `operator.update`."""
    call, fields = operator.create_call(), operator.fields
    widths = [*operator.input_widths, *(field.width for field in fields)]
    row = np.zeros(sum(widths))
    ports = _split_row(row, widths)
    for port, values in enumerate(ports):
        set_port_address(call, port, values)

    def convert_and_update(*values: Any) -> Any:
        operator.require_inputs(len(values))
        return update(*map(as_number, values))

    outputs = zip(fields, ports[len(operator.input_widths) :], strict=True)
    readers = tuple(SCALAR_TYPES.get(field.kind, output.copy) for field, output in outputs)
    update = create_row_function(
        call,
        operator.state,
        guard,
        row,
        convert_and_update,
        operator.raise_failure,
        readers,
        operator.result_type,
    )
    return update


class ArrayRunner:
    """Implements `update_many` and `skip`, and caches what is the same for every call."""

    def __init__(self, operator: KernelOwner) -> None:
        self._call = operator.create_call()
        self._call_address: Any = self._call.address
        # A named tuple's own constructor is written in Python, and is several times slower.
        result_type = operator.result_type
        self._make_result = result_type and functools.partial(tuple.__new__, result_type)
        self._input_port_count = len(operator.input_widths)
        self._input_names = [f"input {i + 1}" for i in range(operator.arity)]
        self._output_widths = [field.width for field in operator.fields]
        fields = list(enumerate(operator.fields, self._input_port_count))
        self._flag_ports = ports = tuple([port for port, field in fields if field.kind == "flag"])
        self._flag_buffer = FlagBuffer.create(ports) if ports else NO_FLAG_BUFFER
        self._flag_buffer_address: Any = self._flag_buffer.address
        self._float_fields = [(port, field) for port, field in fields if field.kind != "flag"]

    def run(self, operator: KernelOwner, columns: Sequence[Any]) -> Any:
        operator.require_inputs(len(columns))
        inputs = list(columns)
        for column in columns:
            if (
                type(column) is not np.ndarray
                or column.dtype is not FLOAT
                or column.strides != (FLOAT_BYTES,)
            ):
                inputs = self._convert_columns(columns)
                break
        rows, call_address, set_address = inputs[0].size, self._call_address, set_port_address.entry
        for column in inputs:
            if column.size != rows:
                raise ValueError(f"the inputs differ in length: {[c.size for c in inputs]}")
        if len(inputs) != self._input_port_count:
            matrix_port = self._input_port_count - 1
            inputs[matrix_port:] = [_interleave_columns(inputs[matrix_port:])]
        for port, column in enumerate(inputs):
            set_address(call_address, port, column)
        outputs: list[Any] = []
        for port, field in self._float_fields:
            set_address(call_address, port, column := np.empty(rows * field.width))
            outputs.append(column.reshape(rows, field.width) if field.kind == "numbers" else column)
        flags = NO_FLAGS
        if self._flag_ports:
            flags = np.empty((len(self._flag_ports), rows), bool)
            for flag, port in enumerate(self._flag_ports):
                outputs.insert(port - self._input_port_count, flags[flag])
        state_address, buffer_address = operator.state.address, self._flag_buffer_address
        if run_rows.entry(call_address, state_address, rows, buffer_address, flags) == FAILED:
            operator.raise_failure()
        return self._make_result(outputs) if self._make_result else outputs[0]

    def skip(self, operator: KernelOwner, rows: int) -> Vector:
        """Process `rows` missing rows. The returned outputs are valid only if `rows` is 0 or 1."""
        capacity = min(rows, BLOCK_ROWS) or 1
        outputs = [np.full((capacity, width), math.nan) for width in self._output_widths]
        for port, column in enumerate(outputs, self._input_port_count):
            set_port_address(self._call, port, column.ravel())
        if skip_rows(self._call, operator.state, rows) == FAILED:
            operator.raise_failure()
        return np.concatenate([column[0] for column in outputs])

    def _convert_columns(self, columns: Sequence[Any]) -> list[Vector]:
        named_columns = dict(zip(self._input_names, columns, strict=True))
        if len(columns) > 1:
            require_same_index(named_columns, INDEX_REMEDY)
        return [as_vector(name, column) for name, column in named_columns.items()]


def build_result(operator: KernelOwner, numbers: Any) -> Any:
    """Convert one row of kernel output, or one number for all fields, to a result of `update`."""
    widths = [field.width for field in operator.fields]
    outputs = _split_row(np.full(sum(widths), numbers, float), widths)
    values = list(map(_convert_output, operator.fields, outputs, strict=True))
    return values[0] if operator.result_type is None else operator.result_type(*values)


def as_number(value: Any) -> float:
    """Convert a Python, numpy, pandas or Arrow scalar to a float, with NaN for null."""
    if hasattr(value, "as_py"):  # an Arrow scalar
        value = value.as_py()
    if value is None or type(value).__name__ == "NAType":
        return math.nan
    if isinstance(value, str | bytes) or np.ndim(value):
        hint = "; use update_many for a column" if np.ndim(value) else ""
        raise TypeError(f"expected a number, not {type(value).__name__}{hint}")
    return float(value)


def _interleave_columns(columns: list[Vector]) -> Vector:
    return np.column_stack(columns).ravel() if columns else np.empty(0)


def _split_row(row: Vector, widths: list[int]) -> list[Vector]:
    bounds = itertools.accumulate(widths, initial=0)
    return [row[start:end] for start, end in itertools.pairwise(bounds)]


def _convert_output(field: Field, output: Vector) -> Any:
    if field.kind not in SCALAR_TYPES:
        return output
    if field.kind == "flag":
        return output.item() == 1.0
    return math.nan if math.isnan(output[0]) else SCALAR_TYPES[field.kind](output[0])
