"""File operations that are atomic and durable: a crash leaves either the old file or the new."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock


@contextlib.contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `path`, with its permissions, once it is complete and on disk."""
    temporary_path = path.with_name(f".{path.name}.tmp")
    try:
        with open(temporary_path, "wb") as file:
            copy_permissions(path, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_directory(path.parent)


def copy_permissions(source: Path, target: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(source, target)


def sync_directory(directory: Path) -> None:
    """Make its entries survive a power failure. Windows can't open a directory to do so."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_all(file: IO[bytes], data: Any) -> None:
    """Write all of `data`. An unbuffered write may be partial, as when the disk is nearly full."""
    remaining = memoryview(data)
    try:
        while remaining:
            remaining = remaining[file.write(remaining) :]
    except OSError as error:
        error.filename = os.fspath(file.name)
        raise


def list_numbered_files(directory: Path, pattern: str) -> dict[int, Path]:
    """Return the files that are named `pattern.format(number)`, in order."""
    prefix, suffix = pattern[: pattern.index("{")], pattern[pattern.index("}") + 1 :]
    paths = {p.name[len(prefix) : -len(suffix)]: p for p in directory.glob(f"{prefix}*{suffix}")}
    return dict(sorted((int(text), path) for text, path in paths.items() if text.isdecimal()))


def lock_directory(directory: Path, role: str) -> filelock.BaseFileLock:
    """Create the directory and lock it. The system releases the lock if the process dies."""
    if directory.is_file():
        raise NotADirectoryError(f"{role} must be a directory, but {directory} is a file")
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / ".lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RuntimeError(f"{role} {directory} is in use by another run") from None
    return lock
