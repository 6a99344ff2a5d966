"""`streamts compile`: fills the cache of compiled code, for a container image or a wheel."""

import os
from pathlib import Path

from numba.core import config

from streamts.app.cli.messages import print_stderr
from streamts.errors import StreamtsError
from streamts.kernels.compiler.cache import find_writable_directory, list_cache_directories
from streamts.kernels.compiler.targets import PORTABLE_TARGET, get_native_target
from streamts.operators.entry_points import find_all_entry_points
from streamts.operators.parallel_compile import (
    compile_in_workers,
    get_worker_limit,
    select_uncached,
)


def compile_kernels(for_host: bool, directory: Path | None) -> None:
    """Compile every entry point that is not cached. Copy the cached ones to `directory`."""
    target = get_native_target() if for_host else PORTABLE_TARGET
    if directory:
        os.environ["NUMBA_CACHE_DIR"] = str(directory.absolute())
        config.reload_config()
        list_cache_directories()[0].mkdir(parents=True, exist_ok=True)
    entry_points = find_all_entry_points()
    if missing := select_uncached(entry_points, [target]):
        if not (output_directory := find_writable_directory()):
            raise StreamtsError("no cache directory is writable: pass --directory")
        print_stderr(f"Compiling {len(missing)} kernels into {output_directory}.")
        compile_in_workers(missing, target, get_worker_limit())
    if failed := select_uncached(missing, [target]):
        names = ", ".join(entry_point.name for entry_point in failed[:3])
        raise StreamtsError(f"{len(failed)} kernels could not be compiled and stored: {names}")
    if directory:
        for cache in (entry_point.cache for entry_point in entry_points):
            if cache and (content := cache.read_file([target])):
                cache.write_file(list_cache_directories()[0], target, content)
    print_stderr(f"All {len(entry_points)} kernels are compiled for {target.cpu_name}.")
