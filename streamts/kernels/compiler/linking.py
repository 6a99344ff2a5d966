"""numba compiler pipelines that skip work which kernels don't need.

numba optimizes every function and emits its machine code, then does both again within each
caller. Here only an entry point is linked, optimized and emitted, with all that it calls, which
makes the first compilation several times faster.
"""

import contextlib
import functools
import gc
import graphlib
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, postproc, transforms, typed_passes, types, untyped_passes

from streamts.kernels.compiler.lowering import CompactLowering

UNUSED_PASSES = (
    untyped_passes.WithLifting,  # for object mode
    typed_passes.NopythonRewrites,  # for array expressions, which allocate
    typed_passes.IRLegalization,  # inserts the `del` statements that release references
    typed_passes.AnnotateTypes,  # for `inspect_types`
)


class _CodegenProxy:
    """A code generator proxy that ignores `set_env`, as there is no machine code to patch."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _Library(codegen.JITCodeLibrary):
    _linking_libraries: list[Any]  # those of the direct callees

    def _optimize_functions(self, module: Any) -> None:
        """Only move variables to registers: the entry point's optimization does the rest."""
        module.data_layout = self._codegen._data_layout
        pass_manager = llvm.create_new_module_pass_manager()
        pass_manager.add_sroa_pass()
        pass_manager.add_simplify_cfg_pass()
        pass_manager.run(module, self._codegen._pass_builder())

    def _link_callees(self) -> None:
        """Link each function that this one calls, directly or indirectly, once."""
        callees, pending = {}, [self]
        for library in pending:
            if library not in callees:
                callees[library] = library._linking_libraries
                pending += callees[library]
        # LLVM links a function only if it is referenced by then, so callers come first.
        _, *libraries = reversed(list(graphlib.TopologicalSorter(callees).static_order()))
        for library in libraries:
            is_unlinked = isinstance(library, _LinkOnlyLibrary)
            module = library._final_module if is_unlinked else library._get_module_for_linking()
            self._final_module.link_in(module, preserve=True)
        self._linking_libraries = []

    def _change_linkage(self, old: llvm.Linkage, new: llvm.Linkage) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == old:
                function.linkage = new


class _EntryLibrary(_Library):
    def __init__(self, generator: Any, name: str) -> None:
        super().__init__(generator, name)
        self.enable_object_caching()

    def add_ir_module(self, module: Any) -> None:
        """Inline a function into its C wrapper, which numba forbids, and keep no other copy."""
        if module.name != "cfunc_wrapper":
            super().add_ir_module(module)
            return
        callee, wrapper, *_ = module.functions
        for instruction in wrapper.entry_basic_block.instructions:
            if instruction.opname == "call":
                instruction.attributes.discard("noinline")
        super().add_ir_module(module)
        self.get_function(callee.name).linkage = llvm.Linkage.internal

    def finalize(self) -> None:
        self._link_callees()
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Optimize once, and hide the linked functions, which the loader would merge by name.

        Entry points may be compiled for different processors, which pass SIMD arguments in
        different registers. If they were hidden first, LLVM would inline cold ones into hot code.
        """
        pass_builder = self._codegen._pass_builder()
        pass_builder.getModulePassManager().run(self._final_module, pass_builder)
        self._change_linkage(llvm.Linkage.linkonce_odr, llvm.Linkage.internal)


class _LinkOnlyLibrary(_Library):
    @property
    def codegen(self) -> Any:
        return _CodegenProxy(self._codegen)

    def finalize(self) -> None:
        self._change_linkage(llvm.Linkage.external, llvm.Linkage.linkonce_odr)
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return this function with its callees, for a caller in numba's own pipeline."""
        self._link_callees()
        return self._final_module


class _OptsizeLibrary(_LinkOnlyLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("optsize")
                function.attributes.add("noinline")
        super().add_ir_module(module)


class LinkOnlyCompiler(compiler.Compiler):
    library_class: type[_Library] = _LinkOnlyLibrary

    def compile_extra(self, function: Any) -> Any:
        generator = self.state.targetctx.codegen()
        self.state.library = self.library_class(generator, function.__qualname__)
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        code = self.state.func_id.code
        has_closure = any(isinstance(constant, type(code)) for constant in code.co_consts)
        unused = UNUSED_PASSES + (() if has_closure else (untyped_passes.InlineClosureLikes,))
        [pipeline] = super().define_pipelines()
        pipeline.passes = [
            (CompactLowering if item is typed_passes.NativeLowering else item, description)
            for item, description in pipeline.passes
            if item not in unused
        ]
        pipeline.finalize()
        return [pipeline]


class OptsizeCompiler(LinkOnlyCompiler):
    library_class = _OptsizeLibrary


class EntryCompiler(LinkOnlyCompiler):
    library_class = _EntryLibrary

    def compile_extra(self, function: Any) -> Any:
        # numba's global lock is held, so these settings affect no other compilation.
        with _pause_garbage_collector(), _memoize_call_types(), _skip_liveness_analysis():
            return super().compile_extra(function)


@contextlib.contextmanager
def _pause_garbage_collector() -> Iterator[None]:
    """The compiler's objects are long-lived, so each collection would traverse them again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _memoize_call_types() -> contextlib.AbstractContextManager[None]:
    """Resolve each call of a built-in once. numba tries all its overloads at every use."""
    resolve = types.BaseFunction.get_call_type

    @functools.cache
    def resolve_once(function: Any, context: Any, args: Any, keywords: Any) -> Any:
        return resolve(function, context, args, dict(keywords))

    def get_call_type(function: Any, context: Any, args: Any, keywords: Any) -> Any:
        return resolve_once(function, context, tuple(args), tuple(dict(keywords).items()))

    return _replace_method(types.BaseFunction, get_call_type)


def _skip_liveness_analysis() -> contextlib.AbstractContextManager[None]:
    """numba repeats it after most passes, but only generators and `del` statements need it."""
    run_fully = postproc.PostProcessor.run

    def run(processor: Any, emit_dels: bool = False, extend_lifetimes: bool = False) -> None:
        function = processor.func_ir
        if emit_dels or function.is_generator:
            run_fully(processor, emit_dels, extend_lifetimes)
        else:
            function.blocks = transforms.canonicalize_cfg(function.blocks)
            function.variable_lifetime = postproc.VariableLifetime(function.blocks)  # lazy
            function.generator_info = None

    return _replace_method(postproc.PostProcessor, run)


@contextlib.contextmanager
def _replace_method(owner: type, method: Callable[..., Any]) -> Iterator[None]:
    original = getattr(owner, method.__name__)
    setattr(owner, method.__name__, method)
    try:
        yield
    finally:
        setattr(owner, method.__name__, original)
