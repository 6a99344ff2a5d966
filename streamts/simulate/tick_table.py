"""Conversion of evenly spaced series to a table of ticks."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from streamts.durations import EPOCH, MAX_TIMESTAMP, MIN_TIMESTAMP, Duration, parse_duration
from streamts.graph.arrow.ticks import TICK_SCHEMA
from streamts.kernels.arrays import as_vector
from streamts.operators.indexes import require_same_index

START = datetime(2024, 1, 1, tzinfo=UTC)


def ticks(
    series: Mapping[str, ArrayLike], every: Duration = "1s", start: datetime = START
) -> pa.Table:
    """Convert series of equal length to a table of ticks.

    Parameters
    ----------
    series : mapping of str to array-like
        The values of each key. NaN produces no tick.
    every : duration, default "1s"
        The time between rows.
    start : datetime, default 2024-01-01 UTC
        The timestamp of the first row. A naive datetime is read as UTC.

    Returns
    -------
    pyarrow.Table
        The ticks in time order, with the schema `TICK_SCHEMA`.

    Examples
    --------
    >>> ticks({"a": [1.0, 2.0], "b": [float("nan"), 5.0]})["key"].to_pylist()
    ['a', 'a', 'b']
    """
    require_same_index(series, "pass them to graph.run as one frame, which keeps their times")
    columns = [as_vector(key, column) for key, column in series.items()]
    if len(lengths := {column.size for column in columns}) != 1:
        raise ValueError(f"series must have equal lengths, got {sorted(lengths)}")
    values, step = np.column_stack(columns), parse_duration("every", every)
    first_timestamp = (
        (start.replace(tzinfo=start.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000
    )
    if not MIN_TIMESTAMP <= first_timestamp <= MAX_TIMESTAMP - step * max(len(values) - 1, 0):
        raise ValueError(
            f"{len(values):,} rows of {every} from {start:%Y-%m-%d} exceed the range of "
            "timestamps, the years 1678 to 2261"
        )
    row, column = np.nonzero(~np.isnan(values))
    keys = pa.array(list(series), pa.string()).take(column)
    return pa.table([first_timestamp + row * step, keys, values[row, column]], schema=TICK_SCHEMA)
