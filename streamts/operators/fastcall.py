"""`Operator.update` as a CPython built-in function, so that a call creates no Python frame.

A call through a method and numba's wrapper costs several times the work of a rolling statistic.
So the compiled function implements the METH_FASTCALL calling convention itself.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from streamts.kernels.arrays import MAX_MAGNITUDE, Ints
from streamts.kernels.compiler.pointers import (
    call_function_pointer,
    load_word,
    view_floats,
    view_record,
)
from streamts.kernels.jit import c_entry, inline, kernel
from streamts.kernels.record import WORD_BYTES, Record, get_address
from streamts.kernels.status import FAILED
from streamts.operators.driver import (
    ADDRESS,
    CALL_TYPE,
    STATE_TYPE,
    WIDTH,
    KernelCall,
    State,
    run_block,
    run_complete_row,
)
from streamts.operators.guard import Guard

METH_FASTCALL, TP_NEW = 0x80, 65  # from methodobject.h and typeslots.h
OBJECT = types.int64
_get_bytes_data = types.ExternalFunction("PyBytes_AsString", types.int64(OBJECT))
_to_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(OBJECT))
_from_float = types.ExternalFunction("PyFloat_FromDouble", OBJECT(types.float64))
_from_int = types.ExternalFunction("PyLong_FromDouble", OBJECT(types.float64))
_from_bool = types.ExternalFunction("PyBool_FromLong", OBJECT(types.int64))
_is_error_set = types.ExternalFunction("PyErr_Occurred", OBJECT())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
_call_object = types.ExternalFunction("PyObject_Vectorcall", OBJECT(*[types.int64] * 4))
_call_no_args = types.ExternalFunction("PyObject_CallNoArgs", OBJECT(OBJECT))
_new_tuple = types.ExternalFunction("PyTuple_New", OBJECT(types.int64))
_set_item = types.ExternalFunction("PyTuple_SetItem", types.int32(OBJECT, types.int64, OBJECT))
_get_type_slot = types.ExternalFunction("PyType_GetSlot", types.int64(OBJECT, types.int32))
_decref = types.ExternalFunction("Py_DecRef", types.void(OBJECT))

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))

INVALID_ARGUMENTS = -1  # unlike the address of any object
FLOAT_READER, INT_READER, BOOL_READER = range(3)  # likewise
SCALAR_READERS: dict[Any, int] = {float: FLOAT_READER, int: INT_READER, bool: BOOL_READER}


class RowContext(Record):
    """The addresses that a call needs. Those from `on_slow_path` on are of Python objects."""

    call: int
    state: int
    flag: int
    row: int
    input_count: int
    on_slow_path: int
    on_failure: int
    on_conflict: int
    tuple_type: int
    result_type: int  # 0 for a single field
    readers: Ints  # for each output, a function or one of `SCALAR_READERS`


CONTEXT_TYPE = RowContext.compiled_type


class ContextBytes(bytes):
    """The built-in's `self`: a `RowContext`, and references to the objects at its addresses."""

    references: tuple[Any, ...]


class MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def create_row_function(
    call: KernelCall,
    state: State,
    guard: Guard,
    row: Any,
    on_slow_path: Callable[..., Any],
    on_failure: Callable[[], Any],
    readers: tuple[Callable[..., Any], ...],
    result_type: type[tuple[Any, ...]] | None,
) -> Callable[..., Any]:
    """Return a function that runs its arguments through `call`, and returns the outputs.

    Each output's reader is `float`, `int`, `bool`, or a function that returns its value. The result
    is a `result_type` of all outputs or, if that is None, the first output.

    The call's ports are contiguous in `row`. Arguments other than one number per input are passed
    to `on_slow_path` instead. The function holds `guard` from reading its arguments to
    building its result, as either can run Python code.
    """
    on_conflict, definition = guard.raise_conflict, _get_method_definition()
    context = RowContext(
        call=call.address,
        state=state.address,
        flag=get_address(guard.flag),
        row=get_address(row),
        input_count=call.ports[: call.input_count, WIDTH].sum(),
        on_slow_path=id(on_slow_path),
        on_failure=id(on_failure),
        on_conflict=id(on_conflict),
        tuple_type=id(tuple),
        result_type=id(result_type) if result_type else 0,
        readers=np.array([SCALAR_READERS.get(reader, id(reader)) for reader in readers]),
    )
    owner = ContextBytes(context.words)
    owner.references = call, state, row, on_slow_path, on_failure, on_conflict, result_type, readers
    return _new_function(ctypes.addressof(definition), owner, None)


@functools.cache
def _get_method_definition() -> MethodDefinition:
    compiled = _update_row.entry
    definition = MethodDefinition(b"update", compiled.address, METH_FASTCALL, b"Process one row.")
    definition.code = compiled
    # CPython reads the definition while it frees a function, which may be during shutdown.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return definition


@c_entry
def _update_row(owner: int, arguments: int, count: int) -> int:
    context = view_record(CONTEXT_TYPE, _get_bytes_data(owner))
    flag = view_floats(context.flag, 1)
    if flag[0]:
        return int(_call_no_args(context.on_conflict))
    flag[0] = 1.0
    result = _run_row(context, arguments, count)
    flag[0] = 0.0
    if result == INVALID_ARGUMENTS:
        return int(_call_object(context.on_slow_path, arguments, count, 0))
    return result


@inline
def _run_row(context: RowContext, arguments: int, count: int) -> int:
    if count != context.input_count:
        return INVALID_ARGUMENTS
    call, state = view_record(CALL_TYPE, context.call), view_record(STATE_TYPE, context.state)
    row, is_complete = view_floats(context.row, count), True
    for i in range(count):
        value = row[i] = _to_float(load_word(arguments, i))
        if value == -1.0 and _is_error_set():
            _clear_error()
            return INVALID_ARGUMENTS
        is_complete &= abs(value) <= MAX_MAGNITUDE
    if (run_complete_row(call, state) if is_complete else _run_missing_row(call, state)) == FAILED:
        return int(_call_no_args(context.on_failure))
    if context.result_type:
        return _box_outputs(context, call)
    return _box_output(context.readers[0], context.row + count * WORD_BYTES)


@kernel
def _run_missing_row(call: KernelCall, state: State) -> int:
    return run_block(call, state, 0, 1)


@inline
def _box_outputs(context: RowContext, call: KernelCall) -> int:
    readers = context.readers
    values = _new_tuple(len(readers))
    for i in range(len(readers) if values else 0):
        value = _box_output(readers[i], call.ports[call.input_count + i, ADDRESS])
        if not value:
            _decref(values)
            return 0
        _set_item(values, i, value)
    return _make_named_tuple(context, values) if values else 0


@inline
def _box_output(reader: int, address: int) -> int:
    value = view_floats(address, 1)[0]
    if reader == FLOAT_READER or (reader == INT_READER and math.isnan(value)):
        return int(_from_float(value))
    if reader == INT_READER:
        return int(_from_int(value))
    if reader == BOOL_READER:
        return int(_from_bool(value == 1.0))
    return int(_call_no_args(reader))


@inline
def _make_named_tuple(context: RowContext, values: int) -> int:
    """Return `tuple.__new__(result_type, values)`, and steal the reference to `values`."""
    arguments = _new_tuple(1)
    if not arguments:
        _decref(values)
        return 0
    _set_item(arguments, 0, values)
    new = _get_type_slot(context.tuple_type, TP_NEW)
    result = call_function_pointer(new, context.result_type, arguments, 0)
    _decref(arguments)
    return int(result)
