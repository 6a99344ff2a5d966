"""A user's Python function or object as an operator. The compiled loop calls back into it."""

import copy
import ctypes
import functools
import inspect
import math
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, get_type_hints

import numpy as np

from streamts.errors import GraphStateError, SnapshotError
from streamts.kernels.arrays import Ints
from streamts.kernels.compiler.pointers import call_function_pointer, get_data_address, view_record
from streamts.kernels.jit import c_entry
from streamts.kernels.record import Shared
from streamts.kernels.status import DEGENERATE, FAILED, OK
from streamts.operators import python_api
from streamts.operators.arguments import validate_choice, validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import KernelCall, State
from streamts.operators.fields import Field, FieldKind
from streamts.operators.fingerprint import compute_fingerprint, is_same_code
from streamts.serialization import decode_snapshot

KERNEL_PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)
CALLBACK, STATUS = range(2)  # the words of `PythonNodeState.channel`
FIELD_KINDS: dict[Any, FieldKind] = {float: "number", int: "count", bool: "flag"}
MAX_INPUTS = 1000


class PythonNodeState(State):
    channel: Shared[Ints]


STATE_TYPE = PythonNodeState.compiled_type


@c_entry
def call_python(state: int, ports: int, rows: int) -> int:
    """The status defaults to FAILED, as ctypes discards an interrupt at the start of a callback."""
    channel = view_record(STATE_TYPE, state).channel
    channel[STATUS] = FAILED
    call_function_pointer(channel[CALLBACK], get_data_address(channel), ports, rows)
    return channel[STATUS]


class PythonNode(Operator):
    """An operator that calls a Python function or object on each complete row.

    Parameters
    ----------
    target : callable, or object with an ``update`` method
        Takes a float for each input, and returns a number, a tuple of numbers, or None for an
        undefined result. An object is not copied. For snapshots it needs ``snapshot()`` and
        ``restore(data)``; ``flush()`` is optional. A snapshot is refused if the code has changed.
    inputs : int, default 1
        The number of inputs.
    returns : sequence of str, or mapping of str to `float`, `int` or `bool`, optional
        The fields of a tuple result. By default they are read from a `NamedTuple` annotation.

    Returns
    -------
    float or named tuple
        The result of `target`, with NaN for None and for infinities.

    Examples
    --------
    >>> PythonNode(max, inputs=2).update_many([1, 5, None], [3, 2, 9]).tolist()
    [3.0, 5.0, nan]
    """

    target: Any
    inputs: int = 1
    returns: Sequence[str] | Mapping[str, type] | None = None

    def new_state(self) -> State:
        validate_integer("inputs", self.inputs, 1, MAX_INPUTS)
        self._function = getattr(self.target, "update", self.target)
        if isinstance(self.target, type) or not callable(self._function):
            raise TypeError(
                f"a node needs a function, or an instance with an update method: {self.target!r}"
            )
        self._callback = KERNEL_PROTOTYPE(self._run_kernel)
        self._error: BaseException | None = None
        self.fields  # noqa: B018 (validates `returns`)
        return PythonNodeState(
            channel=np.array([ctypes.cast(self._callback, ctypes.c_void_p).value, 0])
        )

    @property
    def is_stateless(self) -> bool:
        function = self.target.func if isinstance(self.target, functools.partial) else self.target
        is_routine = inspect.isroutine(function) and not inspect.ismethod(function)
        return is_routine or isinstance(function, np.ufunc)

    @functools.cached_property
    def _declared_types(self) -> Any:
        """The type of the result, or of each of its fields by name."""
        if isinstance(self.returns, Sequence):
            return dict.fromkeys(self.returns, float)
        if self.returns is not None:
            return dict(self.returns)
        try:
            annotation = get_type_hints(self._function).get("return")
        except NameError, TypeError:
            annotation = None
        if annotation is not None and hasattr(annotation, "_fields"):
            hints = get_type_hints(annotation)
            return {name: _get_field_type(hints.get(name)) for name in annotation._fields}
        return _get_field_type(annotation)

    @functools.cached_property
    def result_type(self) -> Any:
        return (
            namedtuple("Result", self._declared_types)
            if isinstance(self._declared_types, dict)
            else None
        )

    @functools.cached_property
    def fields(self) -> list[Field]:
        declared = self._declared_types if self.result_type else {"value": self._declared_types}
        return [
            Field(name, FIELD_KINDS[validate_choice(name, kind, FIELD_KINDS)])
            for name, kind in declared.items()
        ]

    @functools.cached_property
    def input_widths(self) -> list[int]:
        return [1] * self.inputs

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the target's code, and of the values that it used on the first row."""
        return compute_fingerprint(self._function)

    def create_call(self) -> KernelCall:
        self.fingerprint  # noqa: B018 (variables that the target reads may change as it runs)
        return super().create_call()

    def get_entry_point(self) -> c_entry:
        return call_python

    def raise_failure(self) -> None:
        error, self._error = self._error or KeyboardInterrupt(), None
        error.add_note(f"raised in the node {self!r}")
        raise error

    def flush_pending(self) -> Any:
        result = self.target.flush() if hasattr(self.target, "flush") else None
        return python_api.build_result(self, self._convert_result(result))

    def read_state[Result](self, read: Callable[[Self], Result]) -> Result:
        """A replica would share the target, so in a graph a concurrent write is only detected."""
        if not self._guard.is_wired:
            return super().read_state(read)
        write_sequence, result = self.state.write_sequence, read(self)
        if write_sequence % 2 or self.state.write_sequence != write_sequence:
            raise GraphStateError(
                f"the graph was running {self!r}: read its state between calls to the graph"
            )
        return result

    def save(self) -> dict[str, Any]:
        saved = {**super().save(), "fingerprint": self.fingerprint}
        if self.is_stateless:
            return saved
        if not (hasattr(self.target, "snapshot") and hasattr(self.target, "restore")):
            raise SnapshotError(
                f"the node {self!r} can't be saved: it needs snapshot() and restore(data) methods"
            )
        return {**saved, "target": bytes(self.target.snapshot())}

    def prepare_load(self, saved: dict[str, Any]) -> Callable[[], None]:
        # Version 1 snapshots have no fingerprint.
        if not is_same_code(saved.get("fingerprint", self.fingerprint), self.fingerprint):
            raise SnapshotError(
                f"the node {self!r} has changed since the snapshot: its code differs, or a "
                "constant or argument that it uses"
            )
        load_counters = super().prepare_load(saved)
        data = None if self.is_stateless else saved["target"]

        def load() -> None:
            if data is not None:
                self.target.restore(data)
            load_counters()

        return load

    def __repr__(self) -> str:
        return f"PythonNode({getattr(self.target, '__name__', type(self.target).__name__)})"

    def _restore_copy(self, snapshot: bytes) -> None:
        """A copy keeps its fingerprint, which another process might compute differently."""
        with decode_snapshot("operator", snapshot) as saved:
            vars(self)["fingerprint"] = saved.get("fingerprint") or self.fingerprint
        self.restore(snapshot)

    def copy_without_state(self) -> Self:
        target = self.target if self.is_stateless else copy.deepcopy(self.target)
        return type(self)(**self.get_arguments() | {"target": target})

    def _run_kernel(self, channel: int, ports: int, rows: int) -> None:
        try:
            table = (ctypes.c_int64 * (2 * (self.inputs + len(self.fields)))).from_address(ports)
            columns = [(ctypes.c_double * rows).from_address(address) for address in table[::2]]
            inputs, outputs = columns[: self.inputs], columns[self.inputs :]
            for row, values in enumerate(zip(*inputs, strict=True)):
                for column, number in zip(
                    outputs, self._convert_result(self._function(*values)), strict=True
                ):
                    column[row] = number
            status = DEGENERATE if math.isnan(outputs[0][-1]) else OK
            (ctypes.c_int64 * 2).from_address(channel)[STATUS] = status
        except BaseException as error:  # it can't propagate through compiled code, so store it
            self._error = error

    def _convert_result(self, result: Any) -> list[float]:
        if result is None:
            return [math.nan] * len(self.fields)
        values = result if self.result_type else [result]
        if len(values) != len(self.fields) or isinstance(values[0], tuple):
            names = [field.name for field in self.fields]
            raise TypeError(
                f"{result!r} doesn't match the fields {names}: declare them in `returns`"
            )
        numbers = map(python_api.as_number, values)
        return [number if math.isfinite(number) else math.nan for number in numbers]


def _get_field_type(annotation: Any) -> type:
    return annotation if annotation in (int, bool) else float
