"""Reads the user's dicts, frames, Series and wide tables as Arrow columns of any type."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from streamts.graph.arrow.schema import COUNT_TYPE, FLOAT_TYPE, wrap_array
from streamts.graph.arrow.ticks import TICK_SCHEMA

type Columns = dict[str, pa.Array | pa.ChunkedArray]

ARROW_TABLES = pa.RecordBatch, pa.Table
ARROW_COLUMNS = pa.Array, pa.ChunkedArray


def has_tick_columns(data: Any) -> bool:
    """Return whether `data` is a dict or a pandas frame with the columns time, key and value."""
    is_mapping = isinstance(data, dict) or (
        hasattr(data, "iloc") and data.ndim == 2 and data.columns.is_unique
    )
    return is_mapping and "time" in data and "key" in data and "value" in data


def read_columns(data: Any, names: Iterable[str]) -> Columns:
    """Return those of `names` that a dict or a pandas frame has. `pa.table` is much slower."""
    return {name: _convert_column(data[name]) for name in names if name in data}


def convert_to_arrow(data: Any, input_keys: Collection[str] | None) -> Any:
    """Return a frame, a dict or a Series as a record batch or a table."""
    if is_pandas_series(data):
        return convert_series(data, input_keys)
    if hasattr(type(data), "to_frame"):
        raise TypeError(
            "a polars Series or a pandas Index has no times for its values: pass a frame with a "
            "time column, or a pandas Series"
        )
    if not (isinstance(data, dict) or hasattr(data, "__arrow_c_stream__")):
        raise TypeError(
            "ticks must be an Arrow table or batch, a pandas or polars frame, or a dict of "
            f"columns, got {type(data).__name__}"
        )
    return unwrap_batch(pa.table(data))


def unwrap_batch(table: pa.Table) -> Any:
    """Return `table` as one record batch, if that takes no copy. A batch is faster to process."""
    batches = table.to_batches()
    return batches[0] if len(batches) == 1 else table


def get_column_names(data: Any) -> list[str]:
    """Return the names of the columns of anything tabular."""
    if isinstance(data, dict):
        return list(data)
    return list(map(str, getattr(data, "column_names", getattr(data, "columns", ()))))


def stack_columns(wide: Any) -> Columns:
    """Convert a table with one column of times and a column for each key to ticks, row by row."""
    times: list[tuple[str, Any]] = []
    series: list[tuple[str, Any]] = []
    for name, column in zip(wide.schema.names, wide.columns, strict=True):
        is_time = name == "time" or pa.types.is_temporal(column.type)
        (times if is_time else series).append((name, column))
    types = [column.type for _, column in series]
    if (
        len(times) != 1
        or not series
        or not all(pa.types.is_floating(t) or pa.types.is_integer(t) for t in types)
    ):
        raise ValueError(
            "ticks need the columns time, key and value, or else a time and a column of numbers "
            f"for each key, got {wide.column_names}; connectors.File(frame) reads other layouts"
        )
    values = np.empty((len(wide), len(series)))
    for index, (_, column) in enumerate(series):
        values[:, index] = column.to_numpy(zero_copy_only=False)
    rows, key_indices = np.nonzero(is_present := values == values)
    return {
        "time": _take_rows(times[0][1], rows),
        "key": _take_rows(pa.array([name for name, _ in series]), key_indices),
        "value": wrap_array(FLOAT_TYPE, rows.size, values[is_present]),
    }


def is_pandas_series(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 1


def _take_rows(column: Any, rows: Any) -> Any:
    indices = wrap_array(COUNT_TYPE, rows.size, np.ascontiguousarray(rows))
    return pc.call_function("take", [column, indices])


def _convert_column(values: Any) -> Any:
    column = values if isinstance(values, ARROW_COLUMNS) else pa.array(values)
    return column.chunk(0) if type(column) is pa.ChunkedArray and column.num_chunks == 1 else column


def convert_series(series: Any, input_keys: Collection[str] | None) -> pa.Table:
    keys = pa.repeat(get_series_key(series, input_keys), len(series))
    return pa.table([pa.array(series.index), keys, pa.array(series)], names=TICK_SCHEMA.names)


def get_series_key(series: Any, input_keys: Collection[str] | None) -> str:
    """The key is the graph's only input, or else the name of the pandas Series."""
    if type(series.index).__name__ == "RangeIndex":
        raise TypeError("a Series of ticks needs timestamps as its index, got a RangeIndex")
    is_only_input = input_keys is not None and len(input_keys) == 1
    key = next(iter(input_keys or ())) if is_only_input else series.name
    if key is None and input_keys is not None:
        raise ValueError(f"the Series needs one of {list(input_keys)} as its name: use rename(key)")
    return "value" if key is None else str(key)
