"""An output file that has a single writer, and detects changes made by other programs."""

import itertools
import logging
import os
import zlib
from pathlib import Path
from typing import Any, Self

import filelock

from streamts.runtime.storage.atomic_files import write_all

logger = logging.getLogger("streamts")

TAIL_BYTES = 4 << 10  # the checksum of this many bytes identifies a file before it is truncated


class OutputFile:
    """A locked file in append mode, so that a write after a truncation leaves no NUL bytes."""

    def __init__(self, path: Path) -> None:
        """Open or create `path`. Raise `RuntimeError` if another sink has it open."""
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = open(path, "a+b", buffering=0)  # noqa: SIM115
        try:
            # A lock on Windows would block readers. There, an open file cannot be renamed.
            if os.name == "posix" and not filelock.lock_descriptor(
                self._file.fileno(), blocking=False
            ):
                raise RuntimeError(f"the output file {path} is in use by another run")
            self._status = os.fstat(self._file.fileno())
        except BaseException:
            self.close()
            raise
        self.size = self._status.st_size

    @classmethod
    def create(cls, path: Path, overwrite: bool) -> Self:
        """Open `path` as an empty file. Unless `overwrite`, keep existing data as a backup."""
        while True:
            file = cls(path)
            try:
                if file.detect_change() is None:  # another run may have renamed it before the lock
                    if overwrite or not file.size:
                        file.truncate(0)
                        return file
                    if os.name != "posix":
                        file.close()
                    rename_to_backup(path)
            except BaseException:
                file.close()
                raise
            file.close()

    def detect_change(self) -> str | None:
        """Describe what another program has done to the file, or return None if it is intact."""
        try:
            status = os.stat(self.path)
        except FileNotFoundError, NotADirectoryError:
            status = None
        if status is None or not os.path.samestat(status, self._status):
            return "moved" if os.fstat(self._file.fileno()).st_nlink else "deleted"
        if status.st_size != self.size:
            return "truncated" if status.st_size < self.size else "appended to"
        return None

    def append(self, data: Any) -> None:
        """Write all of the bytes-like `data` or, if the write fails, none of it."""
        try:
            write_all(self._file, data)
        except OSError:
            if os.fstat(self._file.fileno()).st_size > self.size:
                self.truncate(self.size)
            raise
        self.size += len(data)

    def read(self, start: int, stop: int) -> bytes:
        self._file.seek(start)
        return self._file.read(stop - start)

    def compute_tail_checksum(self, size: int) -> int:
        """Return the CRC-32 of the `TAIL_BYTES` before offset `size`."""
        return zlib.crc32(self.read(max(size - TAIL_BYTES, 0), size))

    def truncate(self, size: int) -> None:
        self.size = self._file.truncate(size)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Close the file, which releases the lock."""
        self._file.close()


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, `name.1.ext`, `name.2.ext` and so on that does not exist."""
    numbered = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
    candidates = itertools.chain([path], numbered)
    return next(candidate for candidate in candidates if not candidate.exists())


def rename_to_backup(path: Path) -> None:
    """Rename the existing file `path` to an unused numbered name, and log a warning."""
    logger.warning("%s already exists; renamed it to %s", path, path.rename(find_unused_path(path)))
