"""Digests of the source code that a compiled function depends on, for the cache key."""

import ast
import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE_DIRECTORY = Path(__file__).parents[2]


class SourceFile(NamedTuple):
    digest: str  # of the lines that are not in a docstring
    imports: list[str]  # the streamts modules that it imports at module level, eagerly or lazily


def hash_sources(modules: Iterable[str], excluded: Iterable[str] = ()) -> list[str]:
    """Return the digests of `modules` and their transitive imports, not following `excluded`."""
    pending, digests = list(modules), dict.fromkeys(excluded, "")
    for module in pending:
        if module not in digests:
            digests[module], imports = parse_module(module)
            pending += imports
    return [digest for _, digest in sorted(digests.items())]


def list_modules() -> list[str]:
    """Return the name of every streamts module that is not a package, without importing it."""
    paths = PACKAGE_DIRECTORY.glob("**/*.py", recurse_symlinks=True)
    parts = (path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts for path in paths)
    return sorted(".".join(["streamts", *names]) for names in parts if names[-1] != "__init__")


@functools.cache
def parse_module(module: str) -> SourceFile:
    source = _get_path(module).read_text(encoding="utf-8")
    tree = ast.parse(source)
    return SourceFile(_hash_code(source, tree), _find_imports(tree))


def _get_path(module: str) -> Path:
    return PACKAGE_DIRECTORY.joinpath(*module.split(".")[1:]).with_suffix(".py")


@functools.cache
def _is_module(name: str) -> bool:
    return name.startswith("streamts.") and _get_path(name).is_file()


def _find_imports(tree: ast.Module) -> list[str]:
    names = []
    for statement in tree.body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and (parent := statement.module):
            submodules = [f"{parent}.{alias.name}" for alias in statement.names]
            names += [parent] if _is_module(parent) else submodules
    return list(filter(_is_module, names))


def _hash_code(source: str, tree: ast.Module) -> str:
    lines = dict(enumerate(source.splitlines(), 1))
    definitions: list[Any] = [tree]
    for definition in definitions:
        for statement in definition.body:
            if isinstance(statement, ast.ClassDef | ast.FunctionDef):
                definitions.append(statement)
            elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
                for number in range(statement.lineno, (statement.end_lineno or 0) + 1):
                    if number != getattr(definition, "lineno", 0):
                        lines.pop(number, None)
    return hashlib.sha256("\n".join(lines.values()).encode()).hexdigest()
