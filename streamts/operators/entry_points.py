"""Discovery of the entry points of compiled code, so that they can be compiled before their use."""

import importlib
from typing import Any

from numba.core.dispatcher import Dispatcher

from streamts.kernels import jit
from streamts.kernels.compiler.sources import list_modules, parse_module
from streamts.kernels.jit import EntryPoint, get_parameter_hints
from streamts.operators.driver import State, get_kernel_entry
from streamts.operators.fields import Count, Flag, Number, Numbers


def find_all_entry_points() -> list[EntryPoint]:
    """Import each streamts module that uses `kernels.jit`, and return its entry points."""
    modules = [module for module in list_modules() if jit.__name__ in parse_module(module).imports]
    return [entry_point for module in modules for entry_point in find_entry_points(module)]


def find_entry_points(module: str) -> list[EntryPoint]:
    """Return the entry points that `module` defines, including those of its operator kernels."""
    entry_points = []
    for value in vars(importlib.import_module(module)).values():
        if isinstance(value, EntryPoint) and value.module == module:
            entry_points.append(value)
        elif isinstance(value, Dispatcher) and value.__module__ == module and _is_kernel(value):
            entry_points.append(get_kernel_entry(value))
    return entry_points


def _is_kernel(function: Any) -> bool:
    """Test whether `function` is public, and has the form `kernel(state, *inputs, out) -> int`."""
    return_type = function.py_func.__annotations__.get("return")
    if function.__name__.startswith("_") or return_type is not int:
        return False
    state, *ports = get_parameter_hints(function).values()
    if not (isinstance(state, type) and issubclass(state, State) and ports):
        return False
    *inputs, out = ports
    is_result = hasattr(out, "_fields") or out in (Number, Numbers, Count, Flag)
    return is_result and all(hasattr(hint, "__metadata__") for hint in inputs)
