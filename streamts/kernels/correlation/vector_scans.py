"""Branch-free intrinsics for what `Lanes` does not cover: timestamps, scalars, 32-bit floats."""

from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Floats32 = Annotated[NDArray[np.float32], types.float32[::1]]
Matrix32 = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Cube32 = Annotated[NDArray[np.float32], types.float32[:, :, ::1]]

SCAN_LENGTH = 8
ROW_LENGTH = 120  # fits in 15 of the 16 AVX2 registers
WORD, INDEX = ir.IntType(64), ir.IntType(32)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, SCAN_LENGTH)(None), scalar, INDEX(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(INDEX, SCAN_LENGTH)(None))


def _emit_pointer(builder: Any, data: Any, offset: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


@intrinsic
def select_float(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return one of two floats by a bit mask, which the compiler does not turn into a branch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.sext(args[0], WORD)
        first, second = (builder.bitcast(value, WORD) for value in args[1:])
        bits = builder.xor(builder.and_(builder.xor(first, second), mask), second)
        return builder.bitcast(bits, ir.DoubleType())

    return types.float64(types.boolean, types.float64, types.float64), emit


@intrinsic
def store_row(_: Any, columns: Any, row: Any, values: Any) -> Any:
    """Set `columns[i][row]` to `values[i]`. A loop over a tuple would take a jump for each item."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(values)(context, builder, args[2]).data
        for i, column in enumerate(cgutils.unpack_tuple(builder, args[0])):
            target = context.make_array(columns[i])(context, builder, column).data
            value = builder.load(builder.gep(source, [WORD(i)]))
            builder.store(value, builder.gep(target, [args[1]]))

    return types.void(columns, types.int64, values), emit


@intrinsic
def count_leading_at_most(_: Any, values: Any, start: Any, limit: Any) -> Any:
    """Return how many of the `SCAN_LENGTH` integers from `start` precede the first above `limit`.

    All of them must be in bounds.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(values)(context, builder, args[0]).data
        pointer = _emit_pointer(builder, data, args[1], ir.VectorType(WORD, SCAN_LENGTH))
        limits = _emit_broadcast(builder, args[2])
        is_above = builder.icmp_signed(">", builder.load(pointer, align=8), limits)
        bits = builder.zext(builder.bitcast(is_above, ir.IntType(SCAN_LENGTH)), WORD)
        return builder.cttz(builder.or_(bits, WORD(1 << SCAN_LENGTH)), ir.IntType(1)(1))

    return types.int64(values, types.int64, types.int64), emit


@intrinsic
def add_weighted_rows(_: Any, matrix: Any, rows: Any, weights: Any, totals: Any) -> Any:
    """Add `weights[i] * matrix[rows[i]]` to `totals` for each of `rows`, in 32-bit floats.

    `totals` and the rows of `matrix` must have `ROW_LENGTH` entries.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, indices, factors, target = (
            context.make_array(array_type)(context, builder, value)
            for array_type, value in zip(signature.args, args, strict=True)
        )
        vector_type = ir.VectorType(ir.FloatType(), SCAN_LENGTH)
        columns = [WORD(column) for column in range(0, ROW_LENGTH, SCAN_LENGTH)]
        pointers = [_emit_pointer(builder, target.data, i, vector_type) for i in columns]
        sums = [cgutils.alloca_once_value(builder, builder.load(p, align=4)) for p in pointers]
        with cgutils.for_range(builder, indices.nitems) as loop:
            index = builder.load(builder.gep(indices.data, [loop.index]))
            row = builder.gep(source.data, [builder.mul(index, WORD(ROW_LENGTH))])
            weight = _emit_broadcast(builder, builder.load(builder.gep(factors.data, [loop.index])))
            for column, total in zip(columns, sums, strict=True):
                values = builder.load(_emit_pointer(builder, row, column, vector_type), align=4)
                term = builder.fmul(values, weight, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for total, pointer in zip(sums, pointers, strict=True):
            builder.store(builder.load(total), pointer, align=4)

    return types.void(matrix, rows, weights, totals), emit
