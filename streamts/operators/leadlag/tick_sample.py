"""The lead between two complete series that have their own timestamps."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamts.durations import SECOND, Duration, parse_duration
from streamts.kernels.arrays import MAX_MAGNITUDE, Ints, Vector, as_vector
from streamts.kernels.correlation.lag_cells import set_step
from streamts.kernels.correlation.tick_overlaps import TickOverlaps, add_prices, process_changes
from streamts.kernels.jit import jit_entry
from streamts.operators.indexes import get_index
from streamts.operators.leadlag.prices import require_log_prices
from streamts.operators.leadlag.tick_peak import TickPeak, find_tick_peak
from streamts.operators.leadlag.tick_reader import (
    convert_max_gap,
    get_price_floor,
    select_time_unit,
)
from streamts.operators.leadlag.tick_result import (
    HIGH_SECONDS,
    LOW_SECONDS,
    SECONDS,
    SIGNIFICANT,
    TickLeadLagResult,
    set_lead,
)

MAX_CHANGE_CAPACITY = 1 << 18
END_OF_TIME = 2**63 - 1
VALUE_COLUMNS = "value", "price"
MAX_REFINED_WIDTH = 0.5  # an interval narrower than this fraction of the lead is searched again


class TickSample(NamedTuple):
    """A result, and the correlation at the middle of each lag cell."""

    result: TickLeadLagResult
    lag_seconds: Vector
    correlations: Vector


def estimate_timestamped_lead(
    x: Any, y: Any, max_lag: Duration, every: Duration, max_gap: Any, log: bool
) -> TickLeadLagResult:
    """Return the result of `lead_lag` for Series with a DatetimeIndex, or for tables of ticks."""
    x_times, x_prices, x_zone = _read_series("x", x)
    y_times, y_prices, y_zone = _read_series("y", y)
    if (x_zone is None) != (y_zone is None):
        raise ValueError("x and y must both have a time zone, or neither: use `tz_localize`")
    require_log_prices(log, x_prices, y_prices)
    spans = parse_duration("max_lag", max_lag), parse_duration("every", every)
    return estimate_tick_lead(x_times, x_prices, y_times, y_prices, *spans, log, max_gap).result


def estimate_tick_lead(
    x_times: Ints,
    x: Vector,
    y_times: Ints,
    y: Vector,
    max_lag: int,
    every: int,
    log: bool = True,
    max_gap: Any = None,
) -> TickSample:
    """Estimate the lead from sorted times. They, `max_lag` and `every` are in nanoseconds."""
    unit, max_gap = select_time_unit(max_lag), convert_max_gap(max_gap, every)
    changes = *_select_changes(x_times // unit, x, log), *_select_changes(y_times // unit, y, log)
    step = int(np.gcd.reduce(np.concatenate(changes[::2]) - changes[0][:1].sum())) or 1

    def search(center: int, radius: int) -> tuple[TickOverlaps, TickPeak]:
        capacity = min(2 * max(changes[0].size, changes[2].size, 2), MAX_CHANGE_CAPACITY)
        overlaps = TickOverlaps.create(radius, math.inf, max_gap / unit, log, capacity)
        overlaps.cells.center, overlaps.min_gap = center, 0 if max_gap else max_lag // unit
        overlaps.driver = int(changes[2].size <= changes[0].size)
        peak = TickPeak.create(unit, every)
        _search_sample(overlaps, peak, min(step, radius), *changes)
        return overlaps, peak

    overlaps, peak = search(0, max_lag // unit)
    cells, result = overlaps.cells, peak.result
    lead, low, high = result[[SECONDS, LOW_SECONDS, HIGH_SECONDS]] * SECOND / unit
    if result[SIGNIFICANT] == 1 and 2 * step < high - low < MAX_REFINED_WIDTH * abs(lead):
        center, radius = round((low + high) / 2 / step) * step, math.ceil((high - low) / 2)
        _set_lead(result, search(center, radius)[1].result[SECONDS], every / SECOND)
    starts = cells.starts[: cells.count + 1]
    lag_seconds = (starts[:-1] + starts[1:] - cells.step) / 2 * unit / SECOND
    return TickSample(_convert_result(result), lag_seconds, peak.corr[: cells.count].copy())


@jit_entry
def _search_sample(
    overlaps: TickOverlaps,
    peak: TickPeak,
    step: int,
    x_times: Ints,
    x: Vector,
    y_times: Ints,
    y: Vector,
) -> None:
    set_step(overlaps.cells, step)
    i = j = 0
    while i < x.size or j < y.size:
        x_time = x_times[i] if i < x.size else END_OF_TIME
        y_time = y_times[j] if j < y.size else END_OF_TIME
        has_x, has_y = x_time <= y_time, y_time <= x_time
        x_price, y_price = x[i] if has_x else math.nan, y[j] if has_y else math.nan
        add_prices(overlaps, min(x_time, y_time), x_price, y_price)
        i, j = i + has_x, j + has_y
    if x.size and y.size:
        process_changes(overlaps, END_OF_TIME)
    find_tick_peak(peak, overlaps)


@jit_entry
def _set_lead(result: Vector, seconds: float, bar_seconds: float) -> None:
    set_lead(result, seconds, bar_seconds)


def _select_changes(times: Ints, prices: Vector, log: bool) -> tuple[Ints, Vector]:
    """Return the last valid price of each distinct time, where it differs from the one before."""
    rows = np.flatnonzero((prices > get_price_floor(log)) & (prices <= MAX_MAGNITUDE))
    rows = rows[np.diff(times[rows], append=END_OF_TIME) != 0]
    rows = rows[np.diff(prices[rows], prepend=math.nan) != 0]
    return times[rows], prices[rows]


def _convert_result(numbers: Vector) -> TickLeadLagResult:
    result = TickLeadLagResult(*numbers.tolist())
    flags = {
        name: getattr(result, name) == 1 for name in ("significant", "at_edge", "beyond_range")
    }
    if math.isnan(result.lag):
        return result._replace(**flags)
    return result._replace(lag=int(result.lag), leader=int(result.leader), **flags)


def _read_series(name: str, series: Any) -> tuple[Ints, Vector, str | None]:
    """Return the times of `series` in ascending nanoseconds, its values and its time zone."""
    if get_index(series) is not None and series.ndim == 1:
        series = series.rename("value").to_frame()
    table = pa.table(series) if hasattr(series, "__arrow_c_stream__") else pa.table({})
    times = [column for column in table.columns if pa.types.is_timestamp(column.type)]
    if "time" in table.column_names and pa.types.is_timestamp(table["time"].type):
        times = [table["time"]]
    names = [column for column in VALUE_COLUMNS if column in table.column_names]
    if len(times) != 1 or not names:
        raise ValueError(
            f"max_lag is a duration, so {name} must be a pandas Series with a DatetimeIndex, or a "
            "table with a timestamp column `time` and a column `value` or `price`"
        )
    if times[0].null_count:
        raise ValueError(f"{name} has a missing time: drop that row")
    if "key" in table.column_names and len(table["key"].unique()) > 1:
        raise ValueError(f"{name} has ticks of several keys: filter it to one")
    nanoseconds = times[0].cast(pa.timestamp("ns", times[0].type.tz)).to_numpy().view(np.int64)
    order = np.argsort(nanoseconds, kind="stable")
    return nanoseconds[order], as_vector(name, table[names[0]])[order], times[0].type.tz
