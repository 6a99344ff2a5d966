"""The disk cache of compiled code.

numba's own key covers one source file, so it would return stale code after an edit to a helper.
This key covers every streamts file that the function's module imports, directly or indirectly,
without its docstrings. It has no path or file time, so a wheel can include cache files.

Each file is named after its key, and holds a checksum and then the pickled code.
"""

import contextlib
import hashlib
import pickle
import sysconfig
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from streamts.kernels.compiler.sources import PACKAGE_DIRECTORY, hash_sources
from streamts.kernels.compiler.targets import Target, get_native_target, list_usable_targets

PRECOMPILED_DIRECTORY = PACKAGE_DIRECTORY / "precompiled"  # only a wheel has it
CHECKSUM_BYTES = hashlib.sha256().digest_size
BYTE = ir.IntType(8)


class SourceCache(caching.NullCache):
    """The cache of the function `name`, whose code comes from `modules` and their imports."""

    def __init__(self, name: str, modules: Sequence[str]) -> None:
        self._name = name
        self._sources = hash_sources(modules, excluded=[__name__])  # this file generates no code

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        if not (content := self.read_file(list_usable_targets())):
            return None
        # `target_context.refresh` would also import the whole compiler, which loading doesn't need.
        rtsys.initialize(target_context)
        arguments = pickle.loads(content[CHECKSUM_BYTES:])
        return compiler.CompileResult._rebuild(target_context, *arguments)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # its code holds addresses in this process
            return
        if directory := find_writable_directory():
            payload = _serialize_result(compiled)
            with contextlib.suppress(OSError):  # at worst, the next process compiles again
                content = hashlib.sha256(payload).digest() + payload
                self.write_file(directory, get_native_target(), content)

    def read_file(self, targets: Sequence[Target]) -> bytes | None:
        """Return the content of the first valid file for one of `targets`."""
        directories = [*list_cache_directories(), PRECOMPILED_DIRECTORY]
        for file_name in map(self._get_file_name, targets):
            for directory in directories:
                with contextlib.suppress(OSError):
                    content = (directory / file_name).read_bytes()
                    checksum = hashlib.sha256(content[CHECKSUM_BYTES:]).digest()
                    if content.startswith(checksum):
                        return content
        return None

    def write_file(self, directory: Path, target: Target, content: bytes) -> None:
        """Write the file for `target` atomically."""
        temporary = directory / f"{uuid.uuid4().hex}.tmp"
        try:
            temporary.write_bytes(content)
            temporary.replace(directory / self._get_file_name(target))
        finally:
            temporary.unlink(missing_ok=True)

    def _get_file_name(self, target: Target) -> str:
        versions = sysconfig.get_config_var("SOABI"), numba.__version__, llvmlite.__version__
        options = bool(config.BOUNDSCHECK), int(config.OPT)
        key = self._sources, versions, llvm.get_process_triple(), tuple(target), options
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"


def list_cache_directories() -> list[Path]:
    """Return the directories to which compiled code may be written, in order of preference."""
    return [
        Path(config.CACHE_DIR, "streamts")
        if config.CACHE_DIR
        else PACKAGE_DIRECTORY / "__pycache__",
        Path(AppDirs(appname="numba", appauthor=False).user_cache_dir, "streamts"),
    ]


def find_writable_directory() -> Path | None:
    """Return the first cache directory that accepts a file. Create it if necessary."""
    for directory in list_cache_directories():
        with contextlib.suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            return directory
    return None


def _serialize_result(compiled: Any) -> bytes:
    """Pickle the machine code, without the bitcode that numba includes.

    Nothing links against an entry point, so loading needs only the names of the bitcode's symbols.
    """
    (name, kind, (machine_code, _)), *rest = compiled._reduce()
    module, symbols = compiled.library._final_module, ir.Module()
    for value in *module.functions, *module.global_variables:
        if not value.is_declaration and value.linkage != llvm.Linkage.internal:
            ir.GlobalVariable(symbols, BYTE, value.name).initializer = BYTE(0)
    bitcode = llvm.parse_assembly(str(symbols)).as_bitcode()
    return bytes(serialize.dumps(((name, kind, (machine_code, bitcode)), *rest)))
