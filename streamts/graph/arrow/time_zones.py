"""Conversion of local times to UTC, across daylight saving time transitions."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from streamts.durations import DAY, HOUR
from streamts.errors import StreamtsError
from streamts.graph.arrow.schema import TIME_TYPE, wrap_array
from streamts.graph.arrow.ticks import view_integers
from streamts.kernels.arrays import Ints

type Mask = NDArray[np.bool_]

NAIVE_TIME_TYPE = pa.timestamp("ns")


class LocalTimeError(StreamtsError, ValueError):
    """The local `time` at index `row` occurs twice in `zone`, or does not exist there."""

    def __init__(self, row: int, time: int, zone: str, is_repeated: bool) -> None:
        super().__init__(row, time, zone, is_repeated)
        self.row, self.time, self.is_repeated = row, time, is_repeated
        self.problem = f"{'occurs twice' if is_repeated else 'does not exist'} in {zone}"

    def __str__(self) -> str:
        return (
            f"the time {np.datetime64(self.time // 10**9, 's').item()} {self.problem}; pass "
            "timestamps with a time zone, as from tz_localize in pandas, replace_time_zone in "
            "polars or to_utc_timestamp in Spark"
        )


def localize_times(
    local: Ints, zone: str, fold: str | None, must_exist: Mask | bool = True
) -> Ints:
    """Convert `local` times in `zone` to UTC.

    `fold` resolves a repeated hour: "earlier", "later", "raise", or None for the order of the rows.
    """
    naive = wrap_array(NAIVE_TIME_TYPE, local.size, local)
    rules = "earliest", "latest"
    zoned = (pc.assume_timezone(naive, zone, ambiguous=r, nonexistent=r) for r in rules)
    earlier, later = map(view_integers, zoned)
    rows = np.flatnonzero(earlier != later)
    if not rows.size:
        return earlier
    # For a nonexistent time, Arrow returns the two instants adjacent to the transition. A
    # nonexistent midnight is accepted as the start of the day, because some zones skip it.
    is_nonexistent = later[rows] - earlier[rows] == 1
    is_invalid = is_nonexistent & (local[rows] % DAY != 0)
    if (invalid_rows := rows[is_invalid & np.broadcast_to(must_exist, local.shape)[rows]]).size:
        row = int(invalid_rows[0])
        raise LocalTimeError(row, local.item(row), zone, is_repeated=False)
    use_later = np.zeros(local.size, bool)
    use_later[rows[is_nonexistent]] = True
    ambiguous_rows = rows[~is_nonexistent & (local[rows] % DAY != 0)]
    for day in np.unique(local[ambiguous_rows] // DAY):
        day_rows = ambiguous_rows[local[ambiguous_rows] // DAY == day]
        is_later = fold == "later" if fold else _infer_fold(local, day_rows)
        if is_later is None or fold == "raise":
            row = int(day_rows[0])
            raise LocalTimeError(row, local.item(row), zone, is_repeated=True)
        use_later[day_rows] = is_later
    return np.where(use_later, later, earlier)


def localize_column(times: Any, keys: Any, zone: str, fold: str | None) -> pa.Array:
    """Convert a table's local `times` to UTC, by the order of all rows or else of each key's."""
    is_valid = times.is_valid().to_numpy(zero_copy_only=False)
    local = times.cast(pa.int64()).fill_null(0).to_numpy()
    utc, rows = np.zeros_like(local), np.flatnonzero(is_valid)
    with contextlib.suppress(LocalTimeError):
        utc[rows] = localize_times(local[rows], zone, fold)
        # Without a step back in local time, equal times may only be those of different keys.
        if _is_monotonic(utc[rows]) and not _is_monotonic(local[rows]):
            return wrap_array(TIME_TYPE, utc.size, utc, is_valid)
    key_indices = pc.index_in(keys, keys.unique()).to_numpy()
    rows = rows[np.argsort(key_indices[rows], kind="stable")]
    for key_rows in np.split(rows, np.flatnonzero(np.diff(key_indices[rows])) + 1):
        utc[key_rows] = localize_times(local[key_rows], zone, fold)
    return wrap_array(TIME_TYPE, utc.size, utc, is_valid)


def _is_monotonic(times: Ints) -> bool:
    steps = np.diff(times)
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def _infer_fold(local: Ints, rows: Ints) -> Mask | None:
    """Return which of `rows`, the indices of one repeated hour, follow the transition, if known."""
    is_ascending = np.sign(np.diff(local)).sum() >= 0
    steps = np.diff(local[rows]) * (1 if is_ascending else -1)
    is_hourly = (
        rows.size == 2 and np.count_nonzero(np.diff(local // HOUR) == 0) < 1 + local.size / 100
    )
    reversals = np.flatnonzero(steps <= 0 if is_hourly else steps < 0)
    if reversals.size != 1:
        return None
    is_later: Mask = (np.arange(rows.size) > reversals[0]) == is_ascending
    return is_later
