"""Base classes of the operators that run on tick streams, in place of one that counts rows.

`Operator.for_ticks` returns them. The graph supplies their leading inputs:

- `time`: nanoseconds since an origin near the first tick, as a float. It never decreases. A row
  whose time is missing, as in `skip` and `flush`, is no tick.
- `bar_end`: 1 on a row that ends a bar, and otherwise missing.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from streamts.errors import GraphStateError
from streamts.kernels.arrays import as_vector
from streamts.kernels.buffer import Buffer
from streamts.operators.base import Operator
from streamts.operators.definition import TickRows
from streamts.operators.driver import BLOCK_ROWS, State


class TickOperator[Wired = Any, Row = Any, Columns = Row](Operator[Wired, Row, Columns]):
    """An operator whose kernel is ``kernel(state, time, *inputs, out)``."""

    clock_inputs: ClassVar[int] = 1


class BarReducer[Wired = Any, Row = Any, Columns = Row](TickOperator[Wired, Row, Columns]):
    """An operator that takes ticks, and has a result for each bar, empty bars included.

    Its kernel is ``kernel(state, time, bar_end, *inputs, out)``. It receives a row for each tick,
    and one at the end of each bar, whose time is that end. A graph reads `out` on those rows only.

    Its inputs may be ticks of different keys: on each row, those of the other keys are missing.
    The order of different keys' ticks with one timestamp is undefined, and must not matter. A long
    run of empty bars appears only as a jump in `time`.
    """

    clock_inputs = 2
    merges_keys = True
    counts_rows = True
    tick_rows = TickRows.WITH_BAR_ENDS


class BufferedState(State):
    buffer: Buffer


class BufferedOperator[Wired = Any, Row = Any, Columns = Row](TickOperator[Wired, Row, Columns]):
    """An operator whose state is a `BufferedState`, so that its memory follows the tick rate.

    `new_state` and each call of the kernel set `buffer.required` to what a full block would need.
    """

    @property
    def update(self) -> Callable[..., Row]:
        raise TypeError(f"{self!r} runs in a graph, or through update_many")

    def update_many(self, *columns: Any) -> Any:
        inputs = np.array([as_vector("an input", column) for column in columns])
        results: list[Any] = []
        for start in range(0, max(inputs.shape[1], 1), BLOCK_ROWS):
            if self.state.buffer.needs_resize and not self._guard.is_wired:
                self._memory = self.state.buffer.reallocate()
            results.append(super().update_many(*inputs[:, start : start + BLOCK_ROWS]))
        if self.result_type is None:
            return np.concatenate(results)
        return self.result_type._make(map(np.concatenate, zip(*results, strict=True)))

    def read_state[Result](self, read: Callable[[Self], Result]) -> Result:
        if self._guard.is_wired:  # the graph may free the buffer at any time
            raise GraphStateError(f"the state of {self!r} is only in its graph's snapshot")
        return super().read_state(read)

    def prepare_load(self, saved: dict[str, Any]) -> Callable[[], None]:
        load = super().prepare_load(saved)

        def commit() -> None:
            load()
            self._memory = self.state.buffer.reallocate()

        return commit
