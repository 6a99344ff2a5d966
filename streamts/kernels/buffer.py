"""Memory for state that grows with the tick rate. Compiled code requests it, and Python allocates.

The record holds only an address. Whoever last called `reallocate` owns the memory.
"""

import ctypes
from typing import Any

import numpy as np

from streamts.kernels.arrays import Ints, Vector
from streamts.kernels.compiler.pointers import view_floats, view_words
from streamts.kernels.jit import inline, inline_view
from streamts.kernels.record import MAX_BYTES, WORD_BYTES, Record, Saved, get_address

MAX_SIZE_RATIO = 8  # a buffer that is this many times larger than required is shrunk


class Buffer(Record):
    """Between two calls of a kernel, it may be moved or resized. Counts are in 64-bit words."""

    data_address: int
    size: int  # at least `required` at the start of a call
    used: int  # set by the kernel: the words at the start that are kept. The others are undefined.
    required: Saved[int]  # set by the kernel: the size that its next call needs

    @property
    def contents(self) -> Ints:
        """A view of the words in use."""
        return np.frombuffer((ctypes.c_int64 * self.used).from_address(self.data_address), np.int64)

    @property
    def needs_resize(self) -> bool:
        return bool(needs_resize.py_func(self))  # type: ignore[attr-defined]

    def reallocate(self, contents: Ints | None = None) -> Ints:
        """Move to new memory, optionally with other `contents`. The caller must keep the result."""
        contents = self.contents if contents is None else contents
        self.required = max(self.required, contents.size, 1)
        if self.required * WORD_BYTES > MAX_BYTES:
            raise ValueError(
                f"a window of ticks needs over {MAX_BYTES >> 30} GiB of state, which is the limit: "
                "use a shorter window, or bars"
            )
        words = np.empty(2 * self.required, np.int64)
        words[: contents.size] = contents
        self.data_address, self.size, self.used = get_address(words), words.size, contents.size
        return words

    def get_saved_fields(self) -> dict[str, Any]:
        return {**super().get_saved_fields(), "contents": self.contents}

    def load(self, saved: dict[str, Any]) -> None:
        """The memory is kept in `shared`, which the enclosing record has in common with this."""
        self.required = saved["required"]
        words = self.reallocate(np.asarray(saved["contents"], np.int64).ravel())
        self.shared[self.data_address] = words


BUFFER_TYPE = Buffer.compiled_type


@inline
def needs_resize(buffer: Buffer) -> bool:
    return not buffer.required <= buffer.size <= MAX_SIZE_RATIO * buffer.required


@inline_view
def view_buffer_floats(buffer: Buffer) -> Vector:
    return view_floats(buffer.data_address, buffer.size)


@inline_view
def view_buffer_words(buffer: Buffer) -> Ints:
    return view_words(buffer.data_address, buffer.size)
