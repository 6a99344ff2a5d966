"""A struct in one flat buffer, which Python and compiled code both access by field name.

The header has a word for each scalar, and an offset and a shape for each array. The arrays and
nested records follow it. Offsets are relative, so a copy of the bytes is a copy of the record, and
one compiled function serves records of any size.

>>> class Histogram(Record):
...     count: Saved[int]
...     bins: Vector
>>> histogram = Histogram(bins=3)
>>> histogram.count += 1
>>> histogram.count, histogram.bins.tolist(), histogram.save()
(1, [0.0, 0.0, 0.0], {'count': 1})
"""

import ctypes
import functools
import math
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_origin, get_type_hints

import numpy as np
from numba import types

from streamts.kernels.arrays import Ints, Vector  # noqa: F401 (Vector is for the example)
from streamts.kernels.compiler.pointers import RecordType
from streamts.kernels.jit import get_numba_type

# These are not `type` statements, because `get_numba_type` reads their `__metadata__`.
T = TypeVar("T")
Saved = Annotated[T, "saved"]
"""A field that snapshots store, under its name or its entry in `Record.stored_keys`."""
Shared = Annotated[T, "shared"]
"""An array that copies of the record share: a constant, or scratch space within one call."""

MAX_BYTES = 1 << 30
MAX_HOT_ARRAY_BYTES = 1024
WORD_BYTES = 8
CACHE_LINE_WORDS = 8  # the alignment of every record and array


class ScalarField:
    """The descriptor of a numeric field, which is the header word at `index`."""

    def __init__(self, index: int, numba_type: Any, metadata: tuple[Any, ...]) -> None:
        self.index, self.type = index, numba_type
        self.header_words = 1 + getattr(numba_type, "ndim", 0)
        self.is_saved, self.is_shared = "saved" in metadata, "shared" in metadata

    @functools.cached_property
    def dtype(self) -> Any:
        return np.dtype(getattr(self.type, "dtype", self.type).name)

    def __get__(self, record: Record | None, owner: Any = None) -> Any:
        return self if record is None else self.read(record)

    def __set__(self, record: Record, value: Any) -> None:
        record.words.view(self.dtype)[self.index] = value

    def read(self, record: Record) -> Any:
        return record.words.view(self.dtype).item(self.index)


class IntegerField(ScalarField):
    """The most common field, whose access needs no view of another type."""

    def __get__(self, record: Record | None, owner: Any = None) -> Any:
        return self if record is None else record.words.item(self.index)

    def __set__(self, record: Record, value: Any) -> None:
        record.words[self.index] = value


class ArrayField(ScalarField):
    """The header holds its offset, or its address if it is shared, and then its shape."""

    def __set__(self, record: Record, value: Any) -> None:
        self.read(record)[...] = value

    def read(self, record: Record) -> Any:
        offset, *shape = record.words[self.index : self.index + self.header_words].tolist()
        if self.is_shared:
            return np.ndarray(shape, self.dtype, record.shared[offset])
        return np.ndarray(shape, self.dtype, record.words, offset * WORD_BYTES)


class RecordField(ScalarField):
    """The header holds the offset of the nested record."""

    def read(self, record: Record) -> Any:
        words = record.words
        return self.type.record_class.from_words(words[words.item(self.index) :], record.shared)


FIELD_CLASSES = {types.Integer: IntegerField, types.Array: ArrayField, RecordType: RecordField}


class Record:
    """Base class of records. Annotate each field with `int`, `float`, an array alias or a record.

    The constructor takes the fields by name. A scalar defaults to zero. An array is passed as its
    contents or, if it starts as zeros, as its shape.
    """

    record_fields: ClassVar[dict[str, ScalarField]] = {}
    stored_keys: ClassVar[dict[str, str]] = {}
    """The key in snapshots of each field whose name differs from it. Released keys never change."""
    compiled_type: ClassVar[RecordType]
    _header_size: ClassVar[int]  # in words
    _sized_fields: ClassVar[list[tuple[str, ScalarField]]]  # the arrays and nested records

    def __init_subclass__(cls) -> None:
        cls.record_fields, index = {}, 0
        cls.stored_keys = {**super(cls, cls).stored_keys, **cls.stored_keys}  # type: ignore[misc]
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if get_origin(hint) is ClassVar:
                continue
            if hasattr(Record, name) or name in ("words", "shared"):
                raise TypeError(f"{cls.__name__} can't have a field named {name!r}: Record uses it")
            numba_type = get_numba_type(hint)
            field_class = FIELD_CLASSES.get(type(numba_type), ScalarField)
            field = field_class(index, numba_type, getattr(hint, "__metadata__", ()))
            cls.record_fields[name] = field
            setattr(cls, name, field)
            index += field.header_words
        cls.compiled_type, cls._header_size = RecordType(cls), index
        cls._sized_fields = [
            (name, field)
            for name, field in cls.record_fields.items()
            if isinstance(field, ArrayField | RecordField)
        ]

    def __init__(self, /, **values: Any) -> None:
        self.shared: dict[int, Ints] = {}
        header, size = [0] * self._header_size, _align_to_cache_line(self._header_size)
        for name, field in self._sized_fields:
            value = values[name]
            if isinstance(value, Record):
                header[field.index] = size
                size += value.words.size
                self.shared |= value.shared
            else:
                shape = _get_shape(value)
                byte_count = math.prod(shape) * field.dtype.itemsize
                word_count = _align_to_cache_line(-(-byte_count // WORD_BYTES))
                offset = self._allocate_shared(word_count) if field.is_shared else size
                header[field.index : field.index + field.header_words] = offset, *shape
                size += 0 if field.is_shared else word_count
        words = allocate_words(size)
        self.words: Ints = words
        words[: len(header)] = header
        for name, value in values.items():
            field = self.record_fields[name]
            if isinstance(value, Record):
                offset = header[field.index]
                words[offset : offset + value.words.size] = value.words
            elif field.header_words == 1 or isinstance(value, np.ndarray):
                field.__set__(self, value)

    @classmethod
    def from_words(cls, words: Ints, shared: dict[int, Ints]) -> Self:
        """Return a view of the record at the start of `words`."""
        record = object.__new__(cls)
        record.words, record.shared = words, shared
        return record

    @functools.cached_property
    def address(self) -> int:
        return get_address(self.words)

    def __index__(self) -> int:
        return self.address

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a running graph holds addresses, so copy it by snapshot() and restore()")

    def assign(self, other: Self) -> None:
        """Copy `other` into this record's buffer, including its references to shared arrays."""
        self.words[: other.words.size] = other.words
        self.shared.update(other.shared)

    def copy_values_from(self, other: Self) -> None:
        """Like `assign`, but keep this record's shared arrays."""
        for name, field in self.record_fields.items():
            if isinstance(field, RecordField):
                field.read(self).copy_values_from(field.read(other))
            elif not field.is_shared:
                setattr(self, name, field.read(other))

    def find_hot_cache_lines(self) -> set[int]:
        """Return the addresses of the cache lines with headers and small arrays, at any depth."""
        line_bytes = CACHE_LINE_WORDS * WORD_BYTES
        header_end = self.address + self._header_size * WORD_BYTES
        lines = set(range(self.address, header_end, line_bytes))
        for field in self.record_fields.values():
            value = field.read(self)
            if isinstance(value, Record):
                lines |= value.find_hot_cache_lines()
            elif isinstance(value, np.ndarray) and 0 < value.nbytes <= MAX_HOT_ARRAY_BYTES:
                start, size = get_address(value), 0 if field.is_shared else value.nbytes
                lines.update(range(start, start + size, line_bytes))
        return lines

    def move_to(self, words: Ints) -> None:
        """Copy the record into `words`, which becomes its buffer."""
        words[:] = self.words
        self.words, self.address = words, get_address(words)

    def save(self) -> dict[str, Any]:
        """Return the `Saved` fields by stored key, with a dict for each nested record."""
        return {
            self.stored_keys.get(name, name): value.save() if isinstance(value, Record) else value
            for name, value in self.get_saved_fields().items()
        }

    def load(self, saved: dict[str, Any]) -> None:
        """Set the `Saved` fields from the result of `save`."""
        for name, current in self.get_saved_fields().items():
            value = saved[self.stored_keys.get(name, name)]
            if isinstance(current, Record):
                current.load(value)
            elif np.shape(value) != np.shape(current):
                raise ValueError(f"{name} has shape {np.shape(value)}, not {np.shape(current)}")
            elif isinstance(current, np.ndarray):
                current[...] = value
            else:
                setattr(self, name, value)

    def get_saved_fields(self) -> dict[str, Any]:
        """Return the values to store, by name. A subclass may omit some, or add array views."""
        return {
            name: field.read(self)
            for name, field in self.record_fields.items()
            if field.is_saved
            or (isinstance(field, RecordField) and field.read(self).get_saved_fields())
        }

    def _allocate_shared(self, word_count: int) -> int:
        words = allocate_words(max(word_count, 1))
        address = get_address(words)
        self.shared[address] = words
        return address


def get_address(array: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


def allocate_words(count: int) -> Ints:
    """Return `count` zeroed 64-bit words, aligned to a cache line."""
    if count * WORD_BYTES > MAX_BYTES:
        raise ValueError(
            f"this needs {count * WORD_BYTES / 2**30:.1f} GiB of state, over the limit of "
            f"{MAX_BYTES >> 30} GiB: use a smaller window or fewer lags"
        )
    words = np.zeros(count + CACHE_LINE_WORDS, np.int64)
    start = -get_address(words) // WORD_BYTES % CACHE_LINE_WORDS
    return words[start : start + count]


def _align_to_cache_line(word_count: int) -> int:
    return -(-word_count // CACHE_LINE_WORDS) * CACHE_LINE_WORDS


def _get_shape(array_or_shape: Any) -> tuple[int, ...]:
    if isinstance(array_or_shape, np.ndarray):
        return array_or_shape.shape
    return array_or_shape if isinstance(array_or_shape, tuple) else (array_or_shape,)
