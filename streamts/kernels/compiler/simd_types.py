"""The numba types of `Lanes` and `Mask`, their operators, and helpers to define their functions."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
FLOAT_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
MASK_VECTOR = ir.VectorType(ir.IntType(1), LANES)
INDEX = ir.IntType(32)
WORD = ir.IntType(64)
WORD_VECTOR = ir.VectorType(WORD, LANES)


class LanesType(types.Type):
    pass


class MaskType(types.Type):
    pass


LANES_TYPE, MASK_TYPE = LanesType("lanes"), MaskType("mask")


@register_model(LanesType)
@register_model(MaskType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: Any) -> None:
        super().__init__(
            manager, value_type, FLOAT_VECTOR if value_type == LANES_TYPE else MASK_VECTOR
        )


def emit_shuffle(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, LANES)(list(indices)))


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INDEX(0))
    return emit_shuffle(builder, vector, vector, [0] * LANES)


def emit_call(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    value_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, value_type, name), args)


def make_emitter(build: Callable[..., Any]) -> Any:
    """Return a code generator that calls `build`. For a SIMD result, it broadcasts each number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = []
        for value_type, value in zip(signature.args, args, strict=True):
            if isinstance(value_type, types.Number):
                value = context.cast(builder, value, value_type, types.float64)
                if signature.return_type != types.float64:
                    value = emit_broadcast(builder, value)
            values.append(value)
        return build(builder, *values)

    return emit


def define_intrinsic(return_type: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Make a compiled function of one to three arguments from its LLVM instructions.

    By default it is elementwise, and returns a float if every argument is a scalar.
    """

    def get_signature(*argument_types: Any) -> Any:
        is_simd = LANES_TYPE in argument_types or MASK_TYPE in argument_types
        return (return_type or (LANES_TYPE if is_simd else types.float64))(*argument_types)

    def create_intrinsic(build: Callable[..., Any]) -> Any:
        emit = make_emitter(build)
        by_arity: list[Any] = [
            lambda _, a: (get_signature(a), emit),
            lambda _, a, b: (get_signature(a, b), emit),
            lambda _, a, b, c: (get_signature(a, b, c), emit),
        ]
        return intrinsic(by_arity[build.__code__.co_argcount - 2])

    return create_intrinsic


def emit_float_call(builder: Any, name: str, *args: Any) -> Any:
    """Call the LLVM intrinsic `name` on floats or on vectors of them."""
    suffix = f"v{LANES}f64" if args[0].type == FLOAT_VECTOR else "f64"
    return emit_call(builder, f"llvm.{name}.{suffix}", args[0].type, *args)


def _define_binary(
    symbols: list[Any], operand_type: Any, return_type: Any, build: Callable[..., Any]
) -> None:
    for symbol in symbols:
        type_callable(symbol)(
            lambda _: lambda a, b: return_type if operand_type in (a, b) else None
        )
        operand_class = type(operand_type)
        for pair in (
            (operand_class, operand_class),
            (operand_class, types.Number),
            (types.Number, operand_class),
        ):
            lower_builtin(symbol, *pair)(make_emitter(build))


def _define_unary(symbol: Any, value_type: Any, build: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda a: value_type if a == value_type else None)
    lower_builtin(symbol, type(value_type))(make_emitter(build))


def _define_operators() -> None:
    def make_arithmetic(name: str) -> Callable[..., Any]:
        # "contract" lets a product and a sum fuse, and keeps NaN and infinity.
        return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])

    def make_comparison(sign: str) -> Callable[..., Any]:
        return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)

    for name, code in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
        symbols = [getattr(operator, name), getattr(operator, f"i{name}")]
        _define_binary(symbols, LANES_TYPE, LANES_TYPE, make_arithmetic(code))
    for name, sign in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="):
        _define_binary([getattr(operator, name)], LANES_TYPE, MASK_TYPE, make_comparison(sign))
    _define_binary([operator.and_, operator.iand], MASK_TYPE, MASK_TYPE, ir.IRBuilder.and_)
    _define_binary([operator.or_, operator.ior], MASK_TYPE, MASK_TYPE, ir.IRBuilder.or_)
    _define_unary(
        operator.invert, MASK_TYPE, lambda builder, a: builder.xor(a, MASK_VECTOR([1] * LANES))
    )
    _define_unary(operator.neg, LANES_TYPE, ir.IRBuilder.fneg)
    _define_unary(abs, LANES_TYPE, lambda builder, a: emit_float_call(builder, "fabs", a))


_define_operators()
