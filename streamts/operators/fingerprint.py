"""A digest of what a Python callable does, with which a snapshot detects a changed function.

It covers the bytecode, the defaults, a partial's arguments, the immutable values of the closure and
the globals, and likewise the user's functions and methods that these reach. Comments, docstrings,
line numbers and the names of local variables are ignored. Library code counts by name alone.

Bytecode differs between Python versions, so a second digest has only the set of names, constants
and operators. It is compared if the snapshot is from another version.
"""

import contextlib
import dis
import enum
import functools
import hashlib
import inspect
import numbers
import site
import sys
import sysconfig
from collections.abc import Iterator
from datetime import date, timedelta
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

import numpy as np

LIBRARY_DIRECTORIES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    "<frozen ",
)
CONSTANT_TYPES = numbers.Number, str, bytes, enum.Enum, date, timedelta, np.generic, slice, range
LAYOUT_OPCODES = {"NOP", "NOT_TAKEN", "EXTENDED_ARG", "RESUME"}


def compute_fingerprint(target: Any) -> str:
    """Return the Python version, the exact digest and the portable digest, joined by colons."""
    description = _Description()
    description.add_value("target", target, is_target=True)
    exact, portable = (
        hashlib.sha256(repr(tokens).encode()).hexdigest()[:12]
        for tokens in (description.values + description.bytecode, sorted(description.symbols))
    )
    return f"{sys.implementation.cache_tag}:{exact}:{portable}"


def is_same_code(first: str, second: str) -> bool:
    """Return whether two results of `compute_fingerprint` describe the same callable."""
    (version, exact, portable), other = first.split(":"), second.split(":")
    return exact == other[1] if version == other[0] else portable == other[2]


class _Description:
    def __init__(self) -> None:
        self.values: list[str] = []
        self.bytecode: list[str] = []
        self.symbols: set[str] = set()
        self._visited: set[Any] = set()

    def add_value(self, label: str, value: Any, is_target: bool = False) -> None:
        """Describe `value`. A mutable object may be state, so only the target's code counts."""
        if isinstance(value, functools.partial):
            self.add_value(label, value.func, is_target)
            for key, argument in [*enumerate(value.args), *sorted(value.keywords.items())]:
                self.add_value(f"{label}.{key}", _freeze_argument(argument))
        elif isinstance(value, tuple):
            for index, item in enumerate(value):
                self.add_value(f"{label}[{index}]", item)
        elif (text := _format_constant(value)) is not None:
            self._add_text(label, text)
        elif inspect.ismethod(value):
            self._add_function(label, value.__func__, type(value.__self__))
        elif isinstance(value, FunctionType):
            self._add_function(label, value)
        elif callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):
            self.add_value(label, value.__wrapped__)  # such as a cached or compiled function
        elif inspect.isroutine(value) or isinstance(value, np.ufunc):
            self._add_text(label, value.__name__)
        elif is_target:
            self.add_value(label, value.__call__)

    def _add_text(self, label: str, text: str) -> None:
        self.values.append(f"{label}={text}")
        self.symbols.add(f"{label}={text}")

    def _add_function(self, label: str, function: Any, owner: type | None = None) -> None:
        if function in self._visited:
            return
        self._visited.add(function)
        if wrapped := getattr(function, "__wrapped__", None):
            self._add_function(label, wrapped, owner)
        if not isinstance(function, FunctionType) or _is_library(function):
            self._add_text(label, getattr(function, "__name__", ""))
            return
        names, assigned = self._add_code(function.__code__)
        self.add_value(f"{label}.defaults", function.__defaults__)
        variables = {name: function.__globals__[name] for name in names & set(function.__globals__)}
        variables |= function.__kwdefaults__ or {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if cell != type(cell)():  # a variable that is not yet bound has an empty cell
                variables[name] = cell.cell_contents
        for name in sorted(variables.keys() - assigned):
            value = variables[name]
            if isinstance(value, LazyImportType):  # or the digest would change on its first use
                with contextlib.suppress(ImportError):
                    value = value.resolve()
            self.add_value(name, value)
            self._add_members(name, value, names)
        self._add_members("self", owner, names)

    def _add_members(self, label: str, namespace: Any, names: set[str]) -> None:
        """Describe the attributes in `names` of one of the user's modules or classes."""
        if not isinstance(namespace, type | ModuleType) or _is_library(namespace):
            return
        for name in sorted(names):
            member = inspect.getattr_static(namespace, name, None)
            if isinstance(namespace, ModuleType):
                self.add_value(f"{label}.{name}", member)
            elif isinstance(member, FunctionType | staticmethod | classmethod | property):
                function = member.fget if isinstance(member, property) else member
                self._add_function(f"{label}.{name}", function, namespace)

    def _add_code(self, code: CodeType) -> tuple[set[str], set[str]]:
        """Describe `code`. Return the names that it uses, and the variables that it assigns."""
        names, assigned = set[str](), set[str]()
        for opname, argument, symbol in _normalize_instructions(code):
            if isinstance(argument, CodeType):
                nested_names, nested_assigned = self._add_code(argument)
                names, assigned = names | nested_names, assigned | nested_assigned
                continue
            self.bytecode.append(f"{opname} {argument}")
            self.symbols.add(symbol)
            if opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR"):
                names.add(argument)
            elif opname in ("STORE_GLOBAL", "STORE_DEREF"):
                assigned.add(argument)
        return names, assigned


def _normalize_instructions(code: CodeType) -> Iterator[tuple[str, Any, str]]:
    """Yield each operation, its argument and its portable symbol, without the effects of layout.

    The compiler fuses accesses to local variables if they are on one line, so they are split here.
    """
    operations: list[tuple[str, Any, dis.Instruction]] = []
    indices = {}
    for instruction in dis.get_instructions(code):
        indices[instruction.offset] = len(operations)
        if "_FAST" in instruction.opname:
            verbs = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE")]
            variables = instruction.argval if len(verbs) > 1 else [instruction.argval]
            pairs = zip(verbs or ["DELETE"], variables, strict=True)
            operations += [(f"{verb}_FAST", name, instruction) for verb, name in pairs]
        elif instruction.argval == "__firstlineno__" and instruction.opname == "STORE_NAME":
            operations.pop()
        elif instruction.opname not in LAYOUT_OPCODES:
            operations.append((instruction.opname, instruction.argval, instruction))
    slots = {name: slot for slot, name in enumerate(code.co_varnames)}
    for opname, argument, instruction in operations:
        if opname.endswith("_FAST"):
            yield opname, slots.get(argument, argument), ""
        elif instruction.opcode in dis.hasjump:
            yield opname, indices[argument], ""
        elif isinstance(argument, CodeType):
            yield opname, argument, ""
        elif instruction.opcode in dis.hasconst or opname == "LOAD_SMALL_INT":
            text = _format_constant(argument) or repr(argument)
            yield "LOAD_CONST", text, text if _is_portable_constant(argument) else ""
        elif opname == "LOAD_COMMON_CONSTANT":
            yield opname, instruction.arg, ""
        elif instruction.opcode in dis.hasname or opname == "COMPARE_OP":
            yield opname, argument, argument
        else:
            yield opname, argument, instruction.argrepr if opname == "BINARY_OP" else ""


def _is_portable_constant(value: Any) -> bool:
    """Python versions have dedicated opcodes for different singletons, -1 and empty values."""
    return type(value) in (int, float, str) and value not in (-1, "")


def _format_constant(value: Any) -> str | None:
    """Return text that is the same in every process, or None if `value` is not a constant."""
    if isinstance(value, frozenset):
        return repr(sorted(_format_constant(item) or "" for item in value))
    return repr(value) if value is None or isinstance(value, CONSTANT_TYPES) else None


def _freeze_argument(value: Any) -> Any:
    """Convert the containers in a partial's argument to tuples, so that their contents count."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, list | tuple | dict):
        return tuple(map(_freeze_argument, value.items() if isinstance(value, dict) else value))
    return value


def _is_library(definition: FunctionType | type | ModuleType) -> bool:
    if isinstance(definition, FunctionType):
        name, path = definition.__globals__.get("__name__", ""), definition.__code__.co_filename
    else:
        name = definition.__module__ if isinstance(definition, type) else definition.__name__
        path = getattr(sys.modules.get(name), "__file__", None) or ""
    package = name.partition(".")[0]
    return package in ("streamts", *sys.builtin_module_names) or path.startswith(
        LIBRARY_DIRECTORIES
    )
