"""Emits the LLVM IR that indexes and slices a contiguous array, without copying its descriptor."""

import functools
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.np import arrayobj

from streamts.kernels.compiler.builder import get_constant
from streamts.kernels.compiler.pointers import WORD, emit_array, emit_array_field, emit_shape


class Selection(NamedTuple):
    """A contiguous part of an array. The shape of a single element is empty."""

    pointer: Any
    shape: list[Any]


def is_contiguous_index(array_type: Any, index_type: Any) -> bool:
    """Test for a C array of numbers, indexed by integers and then at most a slice with no step."""
    if not isinstance(array_type, types.Array) or array_type.layout != "C":
        return False
    items = _list_index_types(index_type)
    integers = items[:-1] if items and items[-1] == types.slice2_type else items
    return (
        isinstance(array_type.dtype, types.Number)
        and 0 < len(items) <= array_type.ndim
        and all(isinstance(item, types.Integer) for item in integers)
    )


def emit_selection(
    context: Any, builder: Any, array_type: Any, array: Any, index_type: Any, index: Any
) -> Selection:
    """Return `array[index]`, whose types satisfy `is_contiguous_index`."""
    is_tuple = isinstance(index_type, types.BaseTuple)
    values = cgutils.unpack_tuple(builder, index) if is_tuple else [index]
    shape, sliced = emit_shape(context, builder, array_type, array), []
    starts: list[Any] = []
    for item, value, extent in zip(_list_index_types(index_type), values, shape, strict=False):
        if item == types.slice2_type:
            start, stop = (_clip(builder, builder.extract_value(value, i), extent) for i in (0, 1))
            sliced.append(_select_maximum(builder, builder.sub(stop, start), WORD(0)))
        else:
            start = context.cast(builder, value, item, types.intp)
            start = _wrap_negative(builder, start, extent) if item.signed else start
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, start, extent, len(starts))
        starts.append(start)
    rest, offset = shape[len(starts) :], starts[0]
    for start, extent in zip(starts[1:], shape[1:], strict=False):
        offset = builder.add(builder.mul(offset, extent), start)
    data = emit_array_field(context, builder, array_type, array, "data")
    offset = functools.reduce(builder.mul, rest, offset)
    return Selection(builder.gep(data, [offset]), sliced + rest)


def emit_fill(context: Any, builder: Any, array_type: Any, target: Selection, value: Any) -> None:
    """Store `value` in every element of `target`."""
    if not target.shape:
        arrayobj.store_item(context, builder, array_type, value, target.pointer)
        return
    with cgutils.for_range(builder, functools.reduce(builder.mul, target.shape)) as loop:
        pointer = builder.gep(target.pointer, [loop.index])
        arrayobj.store_item(context, builder, array_type, value, pointer)


def emit_vector_view(
    context: Any, builder: Any, array_type: Any, array: Any, view_type: Any
) -> Any:
    """Return the bytes of a contiguous 1-D array as a `view_type`, without any partial element."""
    [size] = emit_shape(context, builder, array_type, array)
    byte_count = builder.mul(size, WORD(array_type.dtype.bitwidth // 8))
    size = builder.sdiv(byte_count, WORD(view_type.dtype.bitwidth // 8))
    address = builder.ptrtoint(emit_array_field(context, builder, array_type, array, "data"), WORD)
    return emit_array(context, builder, view_type, address, [size])


def _list_index_types(index_type: Any) -> list[Any]:
    items = index_type if isinstance(index_type, types.BaseTuple) else [index_type]
    return list(map(types.unliteral, items))


def _wrap_negative(builder: Any, index: Any, extent: Any) -> Any:
    if (constant := get_constant(index)) is not None:
        return builder.add(index, extent) if constant < 0 else index
    is_negative = builder.icmp_signed("<", index, WORD(0))
    return builder.select(is_negative, builder.add(index, extent), index)


def _clip(builder: Any, bound: Any, extent: Any) -> Any:
    """Return the index from 0 to `extent` that the `bound` of a slice denotes."""
    index = _select_maximum(builder, _wrap_negative(builder, bound, extent), WORD(0))
    return builder.select(builder.icmp_signed("<", index, extent), index, extent)


def _select_maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed(">", first, second), first, second)
