"""An explicit SIMD type of eight floats, so that kernels do not depend on auto-vectorization.

`Lanes` have arithmetic and comparisons, with each other and with scalars. A comparison gives a
`Mask`, which has `&`, `|` and `~`. LLVM maps them to whatever registers the processor has.

The elementwise functions also accept scalars, so one formula serves single rows and SIMD groups.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

from streamts.kernels.compiler.pointers import emit_array_field, emit_shape
from streamts.kernels.compiler.simd_types import (
    FLOAT_VECTOR,
    INDEX,
    LANES_TYPE,
    WORD,
    WORD_VECTOR,
    define_intrinsic,
    emit_broadcast,
    emit_call,
    emit_float_call,
    emit_shuffle,
    make_emitter,
)
from streamts.kernels.compiler.simd_types import LANES as LANES

Lanes = Any
Mask = Any


def round_up_to_lanes(size: float) -> int:
    """Return the smallest multiple of `LANES` that is at least `size`. Not compiled."""
    return math.ceil(size / LANES) * LANES


@define_intrinsic(LANES_TYPE)
def broadcast(builder: Any, scalar: Any) -> Any:
    """Return `scalar` in every lane."""
    return scalar


@define_intrinsic(LANES_TYPE)
def iota(builder: Any, first: Any) -> Any:
    """Return first, first + 1, ..., first + 7."""
    return builder.fadd(first, FLOAT_VECTOR([float(i) for i in range(LANES)]))


@define_intrinsic()
def where(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(mask, if_true, if_false)


@define_intrinsic()
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Return the minimum of each lane, or `b` where either operand is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@define_intrinsic()
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Return the maximum of each lane, or `b` where either operand is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@define_intrinsic()
def sqrt(builder: Any, a: Any) -> Any:
    return emit_float_call(builder, "sqrt", a)


@define_intrinsic()
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, with a single rounding if the processor has that instruction."""
    return emit_float_call(builder, "fmuladd", a, b, c)


@define_intrinsic(LANES_TYPE)
def reverse_lanes(builder: Any, a: Any) -> Any:
    return emit_shuffle(builder, a, a, reversed(range(LANES)))


@define_intrinsic(types.int64)
def to_bitmask(builder: Any, mask: Any) -> Any:
    """Return the mask as an integer whose bit i is lane i."""
    return builder.zext(builder.bitcast(mask, ir.IntType(getattr(mask.type, "count", 1))), WORD)


@intrinsic(prefer_literal=True)
def shift_lanes(_: Any, first: Any, second: Any, start: Any) -> Any:
    """Concatenate `first` and `second`, and return eight lanes from the constant `start`."""
    if not isinstance(start, types.IntegerLiteral):
        return None
    indices = range(start.literal_value, start.literal_value + LANES)
    emit = make_emitter(lambda builder, a, b, _: emit_shuffle(builder, a, b, indices))
    return LANES_TYPE(first, second, start), emit


@intrinsic
def extract_lane(_: Any, lanes: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float64(lanes, types.int64), emit


@intrinsic
def broadcast_lane(_: Any, lanes: Any, index: Any) -> Any:
    """Return lane `index` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_broadcast(builder, builder.extract_element(*args))

    return LANES_TYPE(lanes, types.int64), emit


@intrinsic
def permute(_: Any, lanes: Any, permutation: Any) -> Any:
    """Return lane `permutation[i]` in lane i, or NaN where that index is 8."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = emit_array_field(context, builder, permutation, args[1], "data")
        byte_pointer = builder.bitcast(data, ir.VectorType(ir.IntType(8), LANES).as_pointer())
        requested = builder.zext(builder.load(byte_pointer, align=1), WORD_VECTOR)
        indices, result = (
            builder.and_(requested, WORD_VECTOR([LANES - 1] * LANES)),
            FLOAT_VECTOR(None),
        )
        for i in map(INDEX, range(LANES)):
            element = builder.extract_element(args[0], builder.extract_element(indices, i))
            result = builder.insert_element(result, element, i)
        exists = builder.icmp_unsigned("==", indices, requested)
        return builder.select(exists, result, FLOAT_VECTOR([math.nan] * LANES))

    return LANES_TYPE(lanes, permutation), emit


def _emit_element_pointer(
    context: Any, builder: Any, signature: Any, args: Any, is_checked: bool
) -> Any:
    """Return a pointer to `array[index]`, and the index and extent along the last axis."""
    array_type = signature.args[0]
    data = emit_array_field(context, builder, array_type, args[0], "data")
    shape = emit_shape(context, builder, array_type, args[0])
    indices = cgutils.unpack_tuple(builder, args[1]) if array_type.ndim > 1 else [args[1]]
    offset = WORD(0)
    for index, extent in zip(indices, shape, strict=True):
        offset = builder.add(builder.mul(offset, extent), index)
        if config.BOUNDSCHECK and is_checked:
            cgutils.do_boundscheck(context, builder, index, extent)
    if config.BOUNDSCHECK and is_checked:
        last = builder.add(indices[-1], WORD(LANES - 1))
        cgutils.do_boundscheck(context, builder, last, shape[-1])
    pointer = builder.bitcast(builder.gep(data, [offset]), FLOAT_VECTOR.as_pointer())
    return pointer, indices[-1], shape[-1]


def _emit_bounds_mask(builder: Any, index: Any, extent: Any) -> Any:
    indices = builder.add(emit_broadcast(builder, index), WORD_VECTOR(list(range(LANES))))
    return builder.icmp_unsigned("<", indices, emit_broadcast(builder, extent))


def _emit_bounds_branch(builder: Any, index: Any, extent: Any) -> Any:
    """Masked access is slow on many processors, so it is used only at the ends of an array."""
    slack = builder.sub(builder.sub(extent, WORD(LANES)), index)
    is_in_bounds = builder.icmp_signed(">=", builder.or_(index, slack), WORD(0))
    return builder.if_else(is_in_bounds, likely=True)


def _get_index_type(array: Any) -> Any:
    if array.layout != "C" or array.dtype != types.float64:
        raise TypeError(f"lanes need a contiguous float64 array, not {array}")
    return types.UniTuple(types.int64, array.ndim) if array.ndim > 1 else types.int64


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load eight values along the last axis, from `array[index]`. All must be in bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _emit_element_pointer(context, builder, signature, args, True)[0], align=8
        )

    return LANES_TYPE(array, _get_index_type(array)), emit


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(
            args[2], _emit_element_pointer(context, builder, signature, args, True)[0], align=8
        )

    return types.void(array, _get_index_type(array), LANES_TYPE), emit


@intrinsic
def load_masked(_: Any, array: Any, index: Any, fill_value: Any) -> Any:
    """Like `load`, with `fill_value` in the lanes that are out of bounds on the last axis."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, index, extent = _emit_element_pointer(context, builder, signature, args, False)
        result = cgutils.alloca_once(builder, FLOAT_VECTOR)
        with _emit_bounds_branch(builder, index, extent) as (unmasked, masked_branch):
            with unmasked:
                builder.store(builder.load(pointer, align=8), result)
            with masked_branch:
                masked = (
                    pointer,
                    INDEX(8),
                    _emit_bounds_mask(builder, index, extent),
                    emit_broadcast(builder, args[2]),
                )
                builder.store(
                    emit_call(builder, "llvm.masked.load.v8f64.p0", FLOAT_VECTOR, *masked), result
                )
        return builder.load(result)

    return LANES_TYPE(array, _get_index_type(array), types.float64), emit


@intrinsic
def store_masked(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Like `store`, omitting the lanes that are out of bounds on the last axis."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, index, extent = _emit_element_pointer(context, builder, signature, args, False)
        with _emit_bounds_branch(builder, index, extent) as (unmasked, masked_branch):
            with unmasked:
                builder.store(args[2], pointer, align=8)
            with masked_branch:
                masked = args[2], pointer, INDEX(8), _emit_bounds_mask(builder, index, extent)
                emit_call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), *masked)

    return types.void(array, _get_index_type(array), LANES_TYPE), emit
