"""The DTW cost between the sliding windows of two streams."""

import math
from typing import TYPE_CHECKING

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.compiler.simd import Mask, broadcast, store_masked
from streamts.kernels.dtw.antidiagonal import compute_dtw_cost
from streamts.kernels.dtw.batched import sweep_batch
from streamts.kernels.dtw.window_pair import WindowPair, advance_windows
from streamts.kernels.jit import inline, kernel
from streamts.operators.arguments import validate_choice, validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Number

if TYPE_CHECKING:
    from streamts.graph.streams import Stream  # noqa: F401

MAX_WINDOW = 100_000


class RollingDTWState(State):
    pair: WindowPair


@kernel
def compute_rolling_dtw(state: RollingDTWState, x: Vector, y: Vector, out: Number) -> int:
    pair, row = state.pair, 0
    while row < x.size:
        row_count, costs = advance_windows(pair, x[row:], y[row:]), broadcast(math.nan)
        if pair.valid_count and row_count == 1:
            costs = broadcast(compute_dtw_cost(pair.x, pair.y_reversed, pair.band, pair.diagonals))
        elif pair.valid_count:
            costs = sweep_batch(
                pair.batch[0], pair.batch[1], pair.band, pair.cells, _ignore_cell, 0
            )
        store_masked(out, row, costs)  # lanes beyond `row_count` are overwritten later
        row += row_count
    return pair.status


@inline
def _ignore_cell(context: int, lead: int, offset: int, from_corner: Mask, from_up: Mask) -> None:
    pass


class RollingDTW(Operator["Stream", float, Vector]):
    """The `dtw` cost of the last `window` rows of two streams, skipping incomplete rows.

    Parameters
    ----------
    window : int
        The number of rows, from 2 to 100,000.
    band : int or None, default None
        The Sakoe-Chiba radius in rows, or None for no limit.
    normalize : bool, default True
        Whether to z-normalize each window.

    Returns
    -------
    value : float
        The cost. It is NaN until the window is full, and for a constant window with `normalize`.

    Notes
    -----
    Normalization uses ddof=0. Each row aligns the windows again, in O(`window` * `band`) time. In a
    narrow band, `update_many` aligns eight rows at once, so it is several times as fast as
    `update`.

    Examples
    --------
    >>> rolling = RollingDTW(window=4, band=1, normalize=False)
    >>> rolling.update_many([0, 5, 0, 0, 0], [0, 0, 5, 0, 3]).tolist()
    [nan, nan, nan, 0.0, 34.0]
    """

    window: int
    band: int | None = None
    normalize: bool = True

    kernel = compute_rolling_dtw
    examples = {"window": 21, "band": 3}, {"window": 9, "normalize": False}
    level_free = ("value",)

    @property
    def scale_free(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("value",) if self.normalize else ()

    def new_state(self) -> RollingDTWState:
        window = validate_integer("window", self.window, 2, MAX_WINDOW)
        band = window if self.band is None else validate_integer("band", self.band, 0)
        normalize = validate_choice("normalize", self.normalize, (True, False))
        return RollingDTWState(pair=WindowPair.create(window, band, normalize))

    def recent(self) -> Matrix:
        return self.state.pair.history.recent(2)

    @property
    def lookback(self) -> int:
        return self.window
