"""Decorators that compile a function with numba. Compilation happens on first use.

Define each entry point at module level, where `streamts compile` and the wheel's build find it.

Compiled code allocates nothing, so reference counting is disabled. Division by zero returns an
infinity or NaN, as in numpy. No fast-math flag is set.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any, cast, get_type_hints

import numba
from numba import types
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc

from streamts.kernels.compiler.cache import SourceCache
from streamts.kernels.compiler.linking import EntryCompiler, LinkOnlyCompiler, OptsizeCompiler

OPTIONS = {"error_model": "numpy", "_nrt": False}
SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` to be called from other compiled code only."""
    return _compile_internal(function)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, and always inlined by LLVM. For small functions in hot loops."""
    return _compile_internal(function, forceinline=True)


def jit_optsize[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, optimized for size. For cold paths and short loops, to save compile time."""
    return _compile_internal(function, pipeline_class=OptsizeCompiler)


def inline_view[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline`, for a function that returns an array view, which numba itself must inline."""
    return _compile_internal(function, inline="always")


def _compile_internal[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # Unless it is set, `forceinline` is inherited from the first caller.
    options = {"pipeline_class": LinkOnlyCompiler, "forceinline": False, **OPTIONS, **options}
    decorator = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    dispatcher = decorator(function)
    get_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: get_template(
        tuple(map(_remove_constant, args)), keywords
    )
    return cast(Function, dispatcher)


def _remove_constant(argument_type: Any) -> Any:
    """numba would compile a function again for each constant argument, which LLVM propagates."""
    is_constant = isinstance(argument_type, types.IntegerLiteral | types.BooleanLiteral)
    return types.unliteral(argument_type) if is_constant else argument_type


class EntryPoint(abc.ABC):
    """A function that is compiled to machine code, with all that it calls, and cached on disk.

    `module` is the module that defines it or, for a generated wrapper, the function that it wraps.
    """

    def __init__(self, function: Callable[..., Any], module: str | None = None) -> None:
        self._function = getattr(function, "py_func", function)
        self.module = module or self._function.__module__
        self.name = f"{self.module}.{self._function.__name__}"

    @functools.cached_property
    def cache(self) -> SourceCache | None:
        """None outside streamts, where the dependencies of a function are unknown."""
        modules = self.module, self._function.__module__
        is_internal = all(module.startswith("streamts.") for module in modules)
        return SourceCache(self.name, modules) if is_internal else None

    @property
    def is_loaded(self) -> bool:
        return "entry" in vars(self)

    @property
    @abc.abstractmethod
    def entry(self) -> Any:
        """The compiled function. The first access loads it from the cache, or compiles it."""


class jit_entry[**Parameters, Result](EntryPoint):  # noqa: N801 (a decorator)
    """Compile `function` as an entry point for Python, with the types of its annotations.

    The call releases the GIL. Arguments are positional and unchecked, so an array must have exactly
    the annotated type and layout.
    """

    releases_gil = True

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        super().__init__(function)

    @functools.cached_property
    def entry(self) -> Callable[Parameters, Result]:
        """The compiled function. Calling it directly saves a Python frame."""
        decorator = numba.njit(
            nogil=self.releases_gil, no_cfunc_wrapper=True, pipeline_class=EntryCompiler, **OPTIONS
        )
        self._dispatcher = decorator(self._function)
        self._dispatcher._cache = self.cache or NullCache()
        signature = tuple(map(get_numba_type, get_parameter_hints(self._function).values()))
        return cast(Callable[Parameters, Result], self._dispatcher.compile(signature))

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return self.entry(*args, **kwargs)


class jit_entry_with_gil[**Parameters, Result](jit_entry[Parameters, Result]):  # noqa: N801
    """Like `jit_entry`, for a call that takes less time than releasing the GIL would."""

    releases_gil = False


class c_entry(EntryPoint):  # noqa: N801
    """Compile a function of three integers to the C calling convention."""

    @functools.cached_property
    def entry(self) -> CFunc:
        signature = (types.int64,) * 3, types.int64
        options = {**OPTIONS, "forceinline": True}  # into numba's C wrapper
        compiled = CFunc(self._function, signature, {}, options, pipeline_class=EntryCompiler)
        compiled._cache = self.cache or NullCache()
        compiled.compile()
        return compiled

    @property
    def address(self) -> int:
        return int(self.entry.address)


def get_parameter_hints(function: Callable[..., Any]) -> dict[str, Any]:
    hints = get_type_hints(getattr(function, "py_func", function), include_extras=True)
    return {name: hint for name, hint in hints.items() if name != "return"}


def get_numba_type(hint: Any) -> Any:
    """Return the numba type of an annotation: a scalar type, an array alias or a record class."""
    if hasattr(hint, "__metadata__"):
        declared = [item for item in hint.__metadata__ if isinstance(item, types.Type)]
        return declared[0] if declared else get_numba_type(hint.__origin__)
    return SCALAR_TYPES.get(hint) or hint.compiled_type
