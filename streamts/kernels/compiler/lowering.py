"""A lowering pass that emits less LLVM IR than numba's, with the same semantics.

numba keeps variables on the stack, and copies a struct there at each access to a field. LLVM
removes the copies, but building, parsing and optimizing them is slow. This pass uses registers in
the most common operations, and leaves the others to numba.
"""

import collections
import functools
from typing import Any

from numba.core import analysis, cgutils, ir, lowering, typed_passes, types
from numba.core.compiler_machinery import register_pass
from numba.np import arrayobj

from streamts.kernels.compiler import indexing
from streamts.kernels.compiler.builder import FoldingBuilder, get_constant
from streamts.kernels.compiler.pointers import WORD, emit_array, emit_array_field

RANGE, RANGE_ITERATOR = types.range_state64_type, types.range_iter64_type


class _Lower(lowering.Lower):
    def setup_function(self, descriptor: Any) -> None:
        super().setup_function(descriptor)
        self.builder = FoldingBuilder(self.entry_block)

    def emit_environment_object(self) -> None:
        """Only a wrapper uses it, but each one would be stored and loaded with the machine code."""
        if not (self.flags.no_cpython_wrapper and self.flags.no_cfunc_wrapper):
            super().emit_environment_object()

    def post_block(self, block: Any) -> None:
        """Unroll no loop whose trip count is unknown, because its copies compile slowly."""
        super().post_block(block)
        [label] = (label for label, item in self.blocks.items() if item is block)
        if self._dominators.get(label, set()).intersection(block.terminator.get_targets()):
            self.builder.block.terminator.set_metadata("llvm.loop", self._loop_options)

    @functools.cached_property
    def _loop_options(self) -> Any:
        option = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        options = self.module.add_metadata([option])
        options.operands = options, option  # LLVM requires the reference to itself
        return options

    @functools.cached_property
    def _dominators(self) -> Any:
        return analysis.compute_cfg_from_blocks(self.func_ir.blocks).dominators()

    # Variables

    def _find_singly_assigned_variable(self) -> None:
        """Select the variables whose one assignment dominates their uses, and is lowered first."""
        blocks = self.func_ir.blocks
        assignments = [
            (statement.target.name, label)
            for label, block in blocks.items()
            for statement in block.find_insts(ir.Assign)
        ]
        counts = collections.Counter(name for name, _ in assignments)
        labels = {name: label for name, label in assignments if counts[name] == 1}
        for label, names in analysis.compute_use_defs(blocks).usemap.items():
            for name in names & labels.keys():
                if labels[name] >= label or labels[name] not in self._dominators.get(label, ()):
                    del labels[name]
        self._singly_assigned_vars = set() if self.generator_info else set(labels)
        self._blk_local_varmap: dict[str, Any] = {}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._singly_assigned_vars or self.context.enable_debuginfo:
            super().storevar(value, name, argidx)
        else:  # the previous value has no reference to release
            self.builder.store(value, self.getvar(name))

    def alloca(self, name: str, value_type: Any) -> Any:
        if self.context.enable_debuginfo:
            return super().alloca(name, value_type)
        return cgutils.alloca_once(self.builder, self.context.get_value_type(value_type))

    # Expressions

    def lower_expr(self, result_type: Any, expression: Any) -> Any:
        operation = expression.op
        if operation not in ("getattr", "getiter", "iternext", "pair_first", "pair_second"):
            return super().lower_expr(result_type, expression)
        context, builder = self.context, self.builder
        value, value_type = self.loadvar(expression.value.name), self.typeof(expression.value.name)
        if isinstance(value_type, types.Pair) and value_type.first_type == types.int64:
            return builder.extract_value(value, int(operation == "pair_second"))
        is_size = operation == "getattr" and expression.attr == "size"
        if is_size and isinstance(value_type, types.Array):
            size = emit_array_field(context, builder, value_type, value, "nitems")
            return context.cast(builder, size, types.intp, result_type)
        if (value_type, operation) == (RANGE, "getiter") and (
            step := get_constant(builder.extract_value(value, 2))
        ):
            return self._emit_range_iterator(value, step)
        if (value_type, operation) == (RANGE_ITERATOR, "iternext"):
            return self._emit_range_item(value, result_type)
        return super().lower_expr(result_type, expression)

    def _emit_range_iterator(self, bounds: Any, step: int) -> Any:
        """The iterator points to the next item, and to the count of the remaining ones."""
        builder = self.builder
        start, stop = builder.extract_value(bounds, 0), builder.extract_value(bounds, 1)
        count = builder.sub(stop, start) if step > 0 else builder.sub(start, stop)
        if abs(step) > 1:
            count = builder.sdiv(builder.add(count, WORD(abs(step) - 1)), WORD(abs(step)))
        fields = [cgutils.alloca_once_value(builder, start), stop, WORD(step)]
        return self._emit_struct(RANGE_ITERATOR, *fields, cgutils.alloca_once_value(builder, count))

    def _emit_range_item(self, iterator: Any, pair_type: Any) -> Any:
        builder = self.builder
        item_pointer, step, count_pointer = (builder.extract_value(iterator, i) for i in (0, 2, 3))
        item, count = builder.load(item_pointer), builder.load(count_pointer)
        is_valid = builder.icmp_signed(">", count, WORD(0))
        with builder.if_then(is_valid):
            builder.store(builder.add(item, step), item_pointer)
            builder.store(builder.sub(count, WORD(1), flags=["nsw"]), count_pointer)
        return self._emit_struct(pair_type, item, is_valid)

    def _emit_struct(self, struct_type: Any, *fields: Any) -> Any:
        value_type = self.context.get_value_type(struct_type)
        return cgutils.make_anonymous_struct(self.builder, fields, value_type)

    # Calls

    def _lower_call_normal(self, function_type: Any, expression: Any, signature: Any) -> Any:
        if _is_vector_view(function_type, signature):
            operands = signature.recvr, self.loadvar(expression.func.name), signature.return_type
            return indexing.emit_vector_view(self.context, self.builder, *operands)
        is_range = signature.return_type == RANGE and function_type.typing_key is range
        if not (is_range or self._is_direct_call(function_type, signature)):
            return super()._lower_call_normal(function_type, expression, signature)
        arguments = self.fold_call_args(
            function_type, signature, expression.args, expression.vararg, expression.kws
        )
        if is_range:
            bounds = [WORD(0), *arguments] if len(arguments) == 1 else arguments
            return self._emit_struct(RANGE, *[*bounds, WORD(1)][:3])
        return self._emit_call(function_type.dispatcher.overloads[signature.args], arguments)

    def _is_direct_call(self, function_type: Any, signature: Any) -> bool:
        """Test for a compiled function whose status is 0 unless it is an exception to propagate."""
        return (
            isinstance(function_type, types.Dispatcher)
            and signature.args in function_type.dispatcher.overloads
            and not isinstance(signature.return_type, types.Optional | types.Generator)
            and not hasattr(self.builder, "_in_try_block")
        )

    def _emit_call(self, callee: Any, arguments: Any) -> Any:
        """The callee writes its exception where this function would."""
        context, builder, descriptor = self.context, self.builder, callee.fndesc
        context.add_linking_libs([callee.library])
        function = context.declare_function(builder.module, descriptor)
        result = cgutils.alloca_once(builder, function.args[0].type.pointee)
        arguments = context.get_arg_packer(descriptor.argtypes).as_arguments(builder, arguments)
        status = builder.call(function, [result, builder.function.args[1], *arguments])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            builder.ret(status)
        return context.get_returned_value(builder, descriptor.restype, builder.load(result))

    # Indexing

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        value_type = self.typeof(value.name)
        is_scalar = isinstance(value_type, types.Number | types.Boolean)
        if not (is_scalar and (target := self._emit_selection(array, index))):
            return super().lower_setitem(array, index, value, signature)
        context, builder, array_type = self.context, self.builder, self.typeof(array.name)
        element = context.cast(builder, self.loadvar(value.name), value_type, array_type.dtype)
        return indexing.emit_fill(context, builder, array_type, target, element)

    def lower_getitem(
        self, result_type: Any, expression: Any, array: Any, index: Any, signature: Any
    ) -> Any:
        if not (source := self._emit_selection(array, index)):
            return super().lower_getitem(result_type, expression, array, index, signature)
        context, builder, array_type = self.context, self.builder, self.typeof(array.name)
        if source.shape:
            value = emit_array(context, builder, signature.return_type, *source)
        else:
            value = arrayobj.load_item(context, builder, array_type, source.pointer)
        return context.cast(builder, value, signature.return_type, result_type)

    def _emit_selection(self, array: Any, index: Any) -> indexing.Selection | None:
        array_type, index_type = self.typeof(array.name), self.typeof(index.name)
        if not indexing.is_contiguous_index(array_type, index_type):
            return None
        operands = array_type, self.loadvar(array.name), index_type, self.loadvar(index.name)
        return indexing.emit_selection(self.context, self.builder, *operands)


def _is_vector_view(function_type: Any, signature: Any) -> bool:
    return (
        isinstance(function_type, types.BoundFunction)
        and function_type.typing_key == "array.view"
        and all(
            indexing.is_contiguous_index(array_type, types.intp) and array_type.ndim == 1
            for array_type in (signature.recvr, signature.return_type)
        )
    )


@register_pass(mutates_CFG=True, analysis_only=False)
class CompactLowering(typed_passes.NativeLowering):
    _name = "streamts_compact_lowering"
    lowering_class = _Lower
