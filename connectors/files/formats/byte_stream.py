"""A local file as a stream of bytes or text, decompressed according to its magic number."""

import bz2
import codecs
import gzip
import itertools
import lzma
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa

from streamts.connectors.files.errors import ReadError

type Chunks = Iterator[tuple[bytes, float]]

CHUNK_LENGTH = 1 << 21  # all lengths are in bytes
HEAD_LENGTH = 1 << 17  # the prefix from which the layout is inferred
MAX_LINE_LENGTH = 1 << 20
MAX_QUOTED_LENGTH = 1 << 16  # a quote that stays open for longer is a literal character
END_MARKERS = b"\0\x1a"  # a C string's terminator, and the end of a DOS file
COMMON_ENCODINGS = "cp1252", "utf-16", "utf-16-le", "gbk", "cp932"
CORRUPTION_ERRORS = (
    EOFError,
    OSError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)


@dataclass(frozen=True)
class InputFile:
    """A local file, a member of a zip or a sheet, whose `size` bytes may be compressed."""

    name: str
    open_raw: Callable[[], AbstractContextManager[Any]]
    size: int
    encoding: str
    lines: range | None = None  # the 0-based indices of the lines to read, by default all
    member: str = ""  # its name in a zip of several files
    sheet: str = ""
    skipped_sheets: tuple[str, ...] = ()  # those of its workbook that are not read

    @property
    def label(self) -> str:
        return f"sheet {self.sheet!r} of {self.name}" if self.sheet else self.name

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
        """Yield the decompressed stream, and a function that returns the fraction read so far."""
        with self.open_raw() as file:
            try:
                prefix = file.peek(4)
                matching = (f for magic, f in DECOMPRESSORS.items() if prefix.startswith(magic))
                with next(matching, nullcontext)(file) as content:
                    yield content, lambda: min(file.tell() / max(self.size, 1), 1.0)
            except UnicodeError:
                problem = f"the text is not valid {self.encoding}, or the format is not supported"
                choices = [name for name in COMMON_ENCODINGS if name != self.encoding]
                raise ReadError(problem, "encoding", choices) from None
            except CORRUPTION_ERRORS as error:
                raise ReadError(f"the file is corrupt or truncated ({error})") from None

    def read_chunks(self, length: int = 0) -> Chunks:
        """Yield the text as UTF-8 chunks of complete lines, each with the fraction read so far.

        A chunk has about `length` bytes, by default `CHUNK_LENGTH`. It has universal newlines, and
        does not end between a pair of quotes. Chunks are bytes because decoding holds the GIL.
        """
        chunks = self._read_all_chunks(length or CHUNK_LENGTH)
        return _select_lines(chunks, self.lines) if self.lines else chunks

    def read_head(self) -> str:
        """Return the first lines of the text, which have about `HEAD_LENGTH` bytes."""
        chunks = itertools.islice(self.read_chunks(HEAD_LENGTH), 2 if self.lines else 1)
        return "".join(chunk.decode() for chunk, _ in chunks)

    def _read_all_chunks(self, length: int) -> Chunks:
        pending = bytearray()
        with self.open() as (content, get_progress):
            source = pa.PythonFile(content, "r")
            stream = pa.transcoding_input_stream(source, self.encoding, "utf-8")
            while (block := stream.read_buffer(length)) or pending:
                pending += block
                end = _find_last_row_end(pending) if len(block) == length else None
                chunk = pending.take_bytes(end).removeprefix(codecs.BOM_UTF8)
                chunk = chunk.rstrip(END_MARKERS) if end is None else chunk
                if len(pending) > MAX_LINE_LENGTH:
                    raise ReadError(f"a line is longer than {MAX_LINE_LENGTH:,} bytes")
                if not chunk.isascii():
                    chunk.decode()  # raises UnicodeError if the file is not UTF-8
                if b"\r" in chunk:
                    chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                if chunk:
                    yield chunk, get_progress()


def count_byte(data: Buffer, byte: bytes, end: int | None = None) -> int:
    """Like `data.count(byte, 0, end)`, but vectorized."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8)[:end] == ord(byte)))


def prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, none of which is None. From the second on, a thread produces the next one."""
    yield from itertools.islice(items, 1)
    with ThreadPoolExecutor(1, "streamts") as pool:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item


def _select_lines(chunks: Chunks, selected: range) -> Chunks:
    """Yield the `selected` lines. Earlier lines become blank, which preserves the line numbers."""
    offset = 0
    for chunk, progress in chunks:
        lines = chunk.splitlines(keepends=True)
        if text := b"".join(lines[max(selected.start - offset, 0) : selected.stop - offset]):
            yield b"\n" * (selected.start if selected.start >= offset else 0) + text, progress
        if (offset := offset + len(lines)) >= selected.stop:
            return


def _find_last_row_end(text: bytearray) -> int:
    """Return the offset after the last newline of `text` that is not between quotes, or else 0."""
    end = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
    start, is_quoted = end, b'"' in text and count_byte(text, b'"', end) % 2 == 1
    while is_quoted and end - start < MAX_QUOTED_LENGTH:
        previous = text.rfind(text[end - 1], 0, start - 1) + 1
        start, is_quoted = previous, text.count(b'"', previous, start) % 2 == 0
    return end if is_quoted else start


DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}
