"""The snapshot format: a header with a version and a checksum, then MessagePack."""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from streamts.errors import SnapshotError

MAGIC = b"STREAMTS"
VERSION = 1
HEADER = struct.Struct("<8sHI")  # magic, version, CRC-32 of the body
ARRAY_CODES = {1: "<f8", 2: "<i8"}  # MessagePack extensions, each holding (shape, bytes)
BIN_32, ARRAY_32 = b"\xc6", b"\xdd"  # MessagePack tags, each followed by a length
# glibc maps a block of this size lazily, and grows it with no copy, which would hold the GIL.
INITIAL_BUFFER_BYTES = 32 << 20


def encode_snapshot(kind: str, content: dict[str, Any]) -> bytes:
    return b"".join(_prepend_header([pack_content({"kind": kind, **content})]))


def encode_snapshot_chunks(
    kind: str, content: dict[str, Any], name: str, payload: bytes
) -> list[bytes]:
    """Like `encode_snapshot`, with a last entry `name`.

    `payload` is not copied, because msgspec would hold the GIL for the whole copy.
    """
    prefix = msgspec.Raw(BIN_32 + len(payload).to_bytes(4))
    return _prepend_header([pack_content({"kind": kind, **content, name: prefix}), payload])


class SnapshotBuffer:
    """Like `encode_snapshot`, with a last entry `name` that is a list of `count` appended items."""

    def __init__(self, kind: str, content: dict[str, Any], name: str, count: int) -> None:
        prefix = msgspec.Raw(ARRAY_32 + count.to_bytes(4))
        self._file = io.BytesIO(bytes(INITIAL_BUFFER_BYTES))
        self._file.write(bytes(HEADER.size) + pack_content({"kind": kind, **content, name: prefix}))

    def append(self, item: object) -> None:
        self._file.write(pack_content(item))

    def finish(self) -> bytes:
        """Return the snapshot, without a copy."""
        self._file.truncate()
        with self._file.getbuffer() as data:
            HEADER.pack_into(data, 0, MAGIC, VERSION, zlib.crc32(data[HEADER.size :]))
        return self._file.getvalue()


def pack_content(content: object) -> bytes:
    return msgspec.msgpack.encode(content, enc_hook=_pack_array)


@contextlib.contextmanager
def decode_snapshot(kind: str | None, data: bytes) -> Iterator[dict[str, Any]]:
    """Yield the content. A lookup or conversion error in the block becomes a `SnapshotError`."""
    if len(data) < HEADER.size or data[: len(MAGIC)] != MAGIC:
        raise SnapshotError("the data is not a streamts snapshot")
    _, version, checksum = HEADER.unpack_from(data)
    body = memoryview(data)[HEADER.size :]
    if version != VERSION:
        raise SnapshotError(f"the snapshot has format version {version}; this release reads 1")
    if zlib.crc32(body) != checksum:
        raise SnapshotError("the snapshot is corrupt: its checksum does not match")
    try:
        content = msgspec.msgpack.decode(body, ext_hook=_unpack_array)
        if kind not in (content["kind"], None):
            raise SnapshotError(f"the snapshot is of the kind {content['kind']!r}, not {kind!r}")
        yield content
    except SnapshotError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise SnapshotError(f"the snapshot is malformed: {error!r}") from error


def _prepend_header(chunks: list[bytes]) -> list[bytes]:
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return [HEADER.pack(MAGIC, VERSION, checksum), *chunks]


def _pack_array(array: Any) -> msgspec.msgpack.Ext:
    code = 1 if array.dtype.kind == "f" else 2
    payload = array.shape, np.ascontiguousarray(array, ARRAY_CODES[code]).ravel().data
    return msgspec.msgpack.Ext(code, msgspec.msgpack.encode(payload))


def _unpack_array(code: int, payload: memoryview) -> Any:
    shape, data = msgspec.msgpack.decode(payload, type=tuple[list[int], bytes])
    return np.frombuffer(data, ARRAY_CODES[code]).reshape(shape)
