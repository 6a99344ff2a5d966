"""The states of operators that keep a `WindowQueue`: of rows in fixed memory, or of ticks."""

from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.buffer import Buffer
from streamts.kernels.window_queue import WindowQueue, get_capacity
from streamts.operators.driver import BLOCK_ROWS, State
from streamts.operators.ticks import BufferedState


class RowWindowState(State):
    window: WindowQueue
    memory: Vector

    @classmethod
    def create(cls, window: WindowQueue, **fields: Any) -> Self:
        return cls(window=window, memory=window.slot_words * window.capacity, **fields)

    def save(self) -> dict[str, Any]:
        return {**super().save(), "entries": self.window.read_entries(self.memory)}

    def load(self, saved: dict[str, Any]) -> None:
        super().load(saved)
        words, window = self.window.restore_entries(saved["entries"]), self.window
        if window.tail > window.max_count:
            raise ValueError(f"the window has {window.tail} entries, over {window.max_count}")
        self.memory[: words.size] = words


class TickWindowState(BufferedState):
    """Its kernel calls `reserve_entries` first. A snapshot has the entries, but not the buffer."""

    window: WindowQueue

    @classmethod
    def create(cls, window: WindowQueue, **fields: Any) -> Self:
        return cls(window=window, buffer=Buffer(required=_count_required_words(window)), **fields)

    def save(self) -> dict[str, Any]:
        saved = super().save()
        memory = saved.pop("buffer")["contents"].view(np.float64)
        return {**saved, "entries": self.window.read_entries(memory)}

    def load(self, saved: dict[str, Any]) -> None:
        words, window = self.window.restore_entries(saved["entries"]), self.window
        window.capacity = get_capacity.py_func(window.tail)  # type: ignore[attr-defined]
        buffer = {"required": _count_required_words(window), "contents": words.view(np.int64)}
        super().load({**saved, "buffer": buffer})


def _count_required_words(window: WindowQueue) -> int:
    count = window.tail - window.head + BLOCK_ROWS
    return int(window.slot_words * get_capacity.py_func(count))  # type: ignore[attr-defined]
