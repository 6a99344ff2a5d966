"""Every tick of one series, with its exact timestamp, and the removal of its outliers."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.app.bad_prints import find_nonpositive_prints
from streamts.durations import DAY, SECOND
from streamts.graph.arrow.conversion import TickConverter
from streamts.graph.arrow.schema import TIME_TYPE
from streamts.graph.calendars.schedule import BarSchedule
from streamts.kernels.arrays import MAX_MAGNITUDE, Ints, Vector
from streamts.operators.cleaning.outlier_filter import TickOutlierFilter


class Outlier(NamedTuple):
    time: int
    value: float


@dataclass(frozen=True)
class TickSeries:
    name: str
    times: Ints  # in ascending order
    values: Vector
    delays: Vector | None  # the seconds from each timestamp to its receipt; NaN if unknown
    outliers: list[Outlier] = field(default_factory=list)

    def select_rows(self, rows: Any) -> Self:
        delays = None if self.delays is None else self.delays[rows]
        return replace(self, times=self.times[rows], values=self.values[rows], delays=delays)

    def select_period(self, start: int, end: int) -> Self:
        """Select the ticks and the outliers from `start` to before `end`."""
        selected = self.select_rows(slice(*self.times.searchsorted([start, end])))
        return replace(selected, outliers=[o for o in self.outliers if start <= o.time < end])

    def to_table(self) -> pa.Table:
        keys = pa.repeat(self.name, self.times.size)
        return pa.table(
            {"time": pa.array(self.times, TIME_TYPE), "key": keys, "value": self.values}
        )

    def remove_outliers(self, can_be_price: bool) -> Self:
        is_outlier = np.zeros(self.times.size, bool)
        if can_be_price:
            is_outlier = find_nonpositive_prints(self.values)
        is_outlier[~is_outlier] = _find_spikes(self.times[~is_outlier], self.values[~is_outlier])
        times, values = self.times[is_outlier].tolist(), self.values[is_outlier].tolist()
        outliers = list(map(Outlier, times, values, strict=True))
        return replace(self.select_rows(~is_outlier), outliers=outliers)

    def select_largest_outliers(self, count: int) -> list[Outlier]:
        """Return the `count` outliers furthest from the next accepted value, in time order."""
        rows = self.times.searchsorted([outlier.time for outlier in self.outliers])
        errors = [outlier.value for outlier in self.outliers] - self.values.take(rows, mode="clip")
        return [self.outliers[i] for i in sorted(np.argsort(-abs(errors))[:count])]

    def use_receipt_times(self) -> Self | None:
        """Return the ticks at their receipt times, or None if most have none."""
        if self.delays is None or np.isnan(self.delays).mean() > 0.5:
            return None
        known = np.flatnonzero(~np.isnan(self.delays))
        times = self.times[known] + np.rint(self.delays[known] * SECOND).astype(np.int64)
        order = times.argsort(kind="stable")
        return replace(self.select_rows(known[order]), times=times[order])

    def compute_median_delay(self) -> float:
        """Return the median of `delays`, or NaN if there is none."""
        known = np.empty(0) if self.delays is None else self.delays[~np.isnan(self.delays)]
        return float(np.median(known)) if known.size else np.nan


def read_tick_series(name: str, table: Any, schedule: BarSchedule) -> TickSeries:
    """Convert `table` to sorted ticks, without missing values or ticks outside a session."""
    ticks = TickConverter(schedule.tz, DAY if schedule.has_whole_days else None).convert(table)
    if (key_count := pc.count_distinct(ticks["key"]).as_py()) > 1:
        raise ValueError(f"{name!r} has {key_count} keys; pass a separate table for each series")
    times, values = ticks["time"].cast(pa.int64()).to_numpy(), np.asarray(ticks["value"])
    is_kept = abs(values) <= MAX_MAGNITUDE
    if sessions := schedule.sessions:
        is_kept &= sessions.is_open(times)
        if not is_kept.any():
            raise ValueError(f"{name!r} has no tick within a session of {sessions.name}")
    rows = np.flatnonzero(is_kept)
    series = TickSeries(name, times, values, _read_delays(table))
    return series.select_rows(rows[times[rows].argsort(kind="stable")])


def _read_delays(table: Any) -> Vector | None:
    if not (isinstance(table, pa.Table) and {"time", "received"} <= set(table.column_names)):
        return None
    sent, received = (table[name].cast(TIME_TYPE).to_numpy() for name in ("time", "received"))
    return np.asarray((received - sent) / np.timedelta64(1, "s"))


def _find_spikes(times: Ints, values: Vector) -> Any:
    """Mark what `OutlierFilter` rejects, except the values of a jump that it confirms later."""
    is_rejected = TickOutlierFilter().update_many(times - times[:1], values).fired
    rejected, accepted = np.flatnonzero(is_rejected), np.flatnonzero(~is_rejected)
    next_indices = accepted.searchsorted(rejected)
    before, after = (values[accepted.take(next_indices - i, mode="clip")] for i in (1, 0))
    is_rejected[rejected] = abs(values[rejected] - after) > abs(after - before)
    return is_rejected
