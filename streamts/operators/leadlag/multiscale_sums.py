"""Sums of the scores over the latest 8, 16, 24, 32, 48, ... steps, in bounded memory.

Each window is reset with its own period. The window lengths therefore cover all scales, and for any
change point some window began near it.
"""

from typing import Self

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.pointers import flatten_array
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Record, Saved

BATCH_STEPS = 8  # steps that are added to the windows at once
LEVEL_COUNT = 12  # each level has two windows, twice as long as those of the level below
REFERENCE = 2 * LEVEL_COUNT  # the index of a window that has no periodic reset
PENDING = REFERENCE + 1  # the index of the incomplete batch


class MultiscaleSums(Record):
    batch_count: Saved[int]
    step_counts: Saved[Vector]  # [window]
    sums: Saved[Cube]  # [window, view, lag + max_lag]
    squares: Saved[Cube]

    stored_keys = {"batch_count": "batches", "step_counts": "steps"}

    @classmethod
    def create(cls, column_count: int) -> Self:
        shape = PENDING + 1, 2, column_count
        return cls(step_counts=PENDING + 1, sums=shape, squares=shape)


@inline
def accumulate_scores(windows: MultiscaleSums, scores: Matrix) -> bool:
    """Add one step's `scores` to the pending batch, and return whether the batch is complete."""
    sums = flatten_array(windows.sums[PENDING])
    squares = flatten_array(windows.squares[PENDING])
    for i, score in enumerate(flatten_array(scores)):
        sums[i] += score
        squares[i] += score * score
    windows.step_counts[PENDING] += 1
    return bool(windows.step_counts[PENDING] >= BATCH_STEPS)


@jit_optsize
def commit_batch(windows: MultiscaleSums) -> None:
    """Reset the window whose period has elapsed, and add the pending batch to every window."""
    windows.batch_count += 1
    level, odd_part = 0, windows.batch_count
    while odd_part % 2 == 0 and level < LEVEL_COUNT - 1:
        level, odd_part = level + 1, odd_part // 2
    _clear_window(
        windows, 2 * level + (odd_part if level == LEVEL_COUNT - 1 else odd_part // 2) % 2
    )
    for window in range(PENDING):
        _merge_window(windows, window, PENDING)
    _clear_window(windows, PENDING)


@jit_optsize
def truncate_windows(windows: MultiscaleSums, reference_window: int) -> None:
    """Truncate every longer window, including `REFERENCE`, to the steps of `reference_window`."""
    for window in range(PENDING):
        if (
            window != reference_window
            and windows.step_counts[window] > windows.step_counts[reference_window]
        ):
            _clear_window(windows, window)
            _merge_window(windows, window, reference_window)


@jit_optsize
def _clear_window(windows: MultiscaleSums, window: int) -> None:
    windows.sums[window] = windows.squares[window] = windows.step_counts[window] = 0.0


@kernel
def _merge_window(windows: MultiscaleSums, window: int, source: int) -> None:
    sums, source_sums = flatten_array(windows.sums[window]), flatten_array(windows.sums[source])
    squares = flatten_array(windows.squares[window])
    source_squares = flatten_array(windows.squares[source])
    for i in range(sums.size):
        sums[i] += source_sums[i]
        squares[i] += source_squares[i]
    windows.step_counts[window] += windows.step_counts[source]
