"""Raw pointer intrinsics: access to record fields, array views of addresses, and indirect calls."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.typing import templates
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox
from numba.np.numpy_support import as_dtype

WORD = ir.IntType(64)


class RecordType(types.Type):
    """The numba type of a record, which is represented by the address of its first word."""

    def __init__(self, record_class: Any) -> None:
        self.record_class = record_class
        super().__init__(f"{record_class.__module__}.{record_class.__qualname__}")


@register_model(RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, record_type: RecordType) -> None:
        super().__init__(manager, record_type, WORD.as_pointer())


@typeof_impl.register(RecordType)
def _get_type_reference(record_type: RecordType, _: Any) -> Any:
    return types.TypeRef(record_type)


@templates.infer_getattr
class _RecordFieldTemplate(templates.AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record_type: RecordType, name: str) -> Any:
        field = record_type.record_class.record_fields.get(name)
        return field and field.type


@imputils.lower_getattr_generic(RecordType)
def _load_field(context: Any, builder: Any, record_type: RecordType, record: Any, name: str) -> Any:
    field = record_type.record_class.record_fields[name]
    if isinstance(field.type, types.Number):
        return builder.load(
            _get_word_pointer(builder, record, field.index, context.get_value_type(field.type))
        )
    offset, *shape = (
        builder.load(_get_word_pointer(builder, record, field.index + i))
        for i in range(field.header_words)
    )
    if isinstance(field.type, RecordType):
        return builder.gep(record, [offset])
    data = offset if field.is_shared else builder.ptrtoint(builder.gep(record, [offset]), WORD)
    return emit_array(context, builder, field.type, data, shape)


@imputils.lower_setattr_generic(RecordType)
def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    record_type, value_type = signature.args
    field = record_type.record_class.record_fields[name]
    value = context.cast(builder, args[1], value_type, field.type)
    builder.store(value, _get_word_pointer(builder, args[0], field.index, value.type))


@unbox(RecordType)
def _unbox_record(_: RecordType, record: Any, c: Any) -> NativeValue:
    """A record is passed as itself or, which is faster, as its address."""
    address = c.pyapi.long_as_longlong(record)
    return NativeValue(
        c.builder.inttoptr(address, WORD.as_pointer()), is_error=c.pyapi.c_api_error()
    )


@intrinsic
def view_record(_: Any, value_type: Any, address: Any) -> Any:
    """Return the record at `address`; `value_type` is its class's `compiled_type`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], WORD.as_pointer())

    return value_type.instance_type(value_type, types.int64), emit


@intrinsic
def get_data_address(_: Any, memory: Any) -> Any:
    """Return the address of a record, or of an array's data."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(memory, RecordType):
            return builder.ptrtoint(args[0], WORD)
        return builder.ptrtoint(emit_array_field(context, builder, memory, args[0], "data"), WORD)

    return types.int64(memory), emit


def _define_array_view(element_type: Any) -> Any:
    @intrinsic
    def view_array(_: Any, address: Any, size: Any) -> Any:
        """Return the `size` elements at `address` as an array."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit_array(context, builder, signature.return_type, args[0], [args[1]])

        return element_type[::1](types.int64, types.int64), emit

    return view_array


view_floats, view_words = map(_define_array_view, (types.float64, types.int64))


@intrinsic
def flatten_array(_: Any, array: Any) -> Any:
    """Return a 1-D view of a contiguous array. numba's `reshape` would call into its runtime."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        address = builder.ptrtoint(source.data, WORD)
        return emit_array(context, builder, signature.return_type, address, [source.nitems])

    return array.copy(ndim=1)(array), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` into the CPU cache. `index` may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = emit_array_field(context, builder, array, args[0], "data")
        offset, flag = builder.gep(data, [args[1]]), ir.IntType(32)
        value_type = ir.FunctionType(ir.VoidType(), [offset.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, value_type, "llvm.prefetch.p0")
        builder.call(function, [offset, flag(0), flag(3), flag(1)])  # read, high locality, data

    return types.void(array, types.int64), emit


@intrinsic
def load_word(_: Any, address: Any, index: Any) -> Any:
    """Return the integer `index` words after `address`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.inttoptr(args[0], WORD.as_pointer())
        return builder.load(builder.gep(words, [args[1]]), align=1)

    return types.int64(types.int64, types.int64), emit


@intrinsic
def call_function_pointer(_: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    """Call a C function of three words, such as a `c_entry`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = ir.FunctionType(WORD, [WORD] * 3).as_pointer()
        return builder.call(builder.inttoptr(args[0], pointer), args[1:])

    return types.int64(*[types.int64] * 4), emit


def make_port_reader(arguments: Any) -> Any:
    """Return an intrinsic that reads a table of (address, width) pairs as arrays of `rows` rows.

    `arguments` is its return type: a tuple of arrays and tuples of arrays, in the table's order.
    """

    @intrinsic
    def read_ports(_: Any, table: Any, rows: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            ports, indices = builder.inttoptr(args[0], WORD.as_pointer()), iter(range(1 << 30))

            def read(expected_type: Any) -> Any:
                if not isinstance(expected_type, types.Array):
                    return context.make_tuple(
                        builder, expected_type, [read(inner) for inner in expected_type]
                    )
                address, width = (
                    builder.load(_get_word_pointer(builder, ports, next(indices))) for _ in "aw"
                )
                return emit_array(
                    context, builder, expected_type, address, [args[1], width][: expected_type.ndim]
                )

            return read(arguments)

        return arguments(types.int64, types.int64), emit

    return read_ports


def _get_word_pointer(builder: Any, words: Any, index: int, value_type: Any = WORD) -> Any:
    return builder.bitcast(builder.gep(words, [WORD(index)]), value_type.as_pointer())


def emit_array_field(context: Any, builder: Any, array_type: Any, array: Any, name: str) -> Any:
    """Return a field of the descriptor of `array`, such as "data", without copying the others."""
    return context.data_model_manager[array_type].get(builder, array, name)


def emit_shape(context: Any, builder: Any, array_type: Any, array: Any) -> list[Any]:
    shape = emit_array_field(context, builder, array_type, array, "shape")
    return list(cgutils.unpack_tuple(builder, shape))


def emit_array(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any]) -> Any:
    """Return the descriptor of a contiguous array. `data` is a pointer or an integer address."""
    element = context.get_data_type(array_type.dtype)
    strides = [WORD(as_dtype(array_type.dtype).itemsize)]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    fields = {
        "nitems": functools.reduce(functools.partial(builder.mul, flags=["nsw"]), shape),
        "itemsize": strides[-1],
        "data": builder.inttoptr(data, element.as_pointer()) if data.type == WORD else data,
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    model = context.data_model_manager[array_type]
    array = model.get_value_type()(None)
    for name, value in fields.items():
        array = builder.insert_value(array, value, model.get_field_position(name))
    return array
