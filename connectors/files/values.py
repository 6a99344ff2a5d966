"""Functions that read a whole input at once: its ticks as a table, or one series as an array."""

import itertools
import logging
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files.errors import ReadError, format_names, label_errors, quote_cell
from streamts.connectors.files.formats.detection import get_source_label, open_table
from streamts.connectors.files.inference.columns import resolve_columns
from streamts.connectors.files.inference.sample import drop_columns
from streamts.connectors.files.inference.sampler import Sampler
from streamts.connectors.files.inference.time_columns import infer_time_columns
from streamts.connectors.files.inference.value_columns import infer_series, require_single_column
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.source import File
from streamts.connectors.files.tick_reader import ColumnReader
from streamts.graph.arrow.ticks import TICK_SCHEMA
from streamts.kernels.arrays import Ints, Vector

logger = logging.getLogger("streamts")


class FileSeries(NamedTuple):
    values: Vector
    times: Ints | None = None


def read_ticks(
    path: Any, time: Any = None, key: Any = None, value: Any = None, **options: Any
) -> pa.Table:
    """Read the ticks of a file or a frame into a table.

    Parameters
    ----------
    path : str, os.PathLike or frame
        Any file, directory, glob pattern or frame that `File` accepts.
    time : str or list of str, optional
        The time column, or several columns to concatenate. Inferred by default.
    key : str, list of str or False, optional
        The label columns, or False if there are none. Inferred by default.
    value : str or list of str, optional
        The value column, or one column per series. Inferred by default.
    **options
        Any other keyword argument of `File`.

    Returns
    -------
    pyarrow.Table
        The columns `time`, `key` and `value`, and one for each of `fields`, sorted by time.

    Examples
    --------
    >>> ticks = read_ticks({"date": ["2024-01-31"], "gold": [2.5], "silver": [1.5]})
    >>> ticks.select(["key", "value"]).to_pydict()
    {'key': ['gold', 'silver'], 'value': [2.5, 1.5]}
    """
    return File(path, time, key, value, **options).read()


def read_values(path: Any, value: str | None = None, **options: Any) -> Vector:
    """Read one series from a file or a frame as an array of floats.

    Parameters
    ----------
    path : str, os.PathLike or frame
        Any input that `File` accepts. It does not need a time column.
    value : str, optional
        The value column. Inferred by default.
    **options
        The column and format options of `File`. `time=False` ignores any time column.

    Returns
    -------
    numpy.ndarray
        With a time column, the values sorted by time. Otherwise, the values in row order, with NaN
        for an empty cell so that the indices are preserved.

    Examples
    --------
    >>> read_values({"voltage": [0.5, None, 1.5]}).tolist()
    [0.5, nan, 1.5]
    """
    return read_series(path, value, **options).values


def read_series(
    path: Any, value: str | None = None, symbol: str | None = None, **options: Any
) -> FileSeries:
    """Return the result of `read_values` and its timestamps, if any. `symbol` selects a key."""
    read_options, label = ReadOptions(value=value, **options), get_source_label(path)
    with label_errors(label):
        table = open_table(path, read_options)
        sampler = Sampler(table)
        sampler.add_changes([])
        sample = sampler.sample
        columns = resolve_columns(sample, value, "value")
        infers_time = read_options.time is None and len(sample) > 1
        time = (
            infer_time_columns(drop_columns(sample, columns), read_options) if infers_time else []
        )
    if read_options.time or time:
        try:
            return _read_time_series(File(path, value=value, **options), symbol)
        except ReadError as error:
            # A time column without a unit is an elapsed time or a counter: use row order.
            if error.option != "unit":
                error.source = error.source or label
                raise
    with label_errors(label):
        if symbol is not None:
            problem = f"there is no time column, so select {quote_cell(symbol)} as the value column"
            raise ReadError(problem, "value")
        if not columns:
            rows = np.arange(len(sample[0].cells))
            series = infer_series(drop_columns(sample, time), (rows[:-1], rows[1:]), [])
            columns = list(itertools.chain(*series))
        name = (column := require_single_column(columns)).name
        reader = ColumnReader(table, {name: column.unit}, read_options)
        chunks = [reader.parse_column(block, name) for block in reader.read_blocks([name])]
    values = np.concatenate([np.empty(0), *chunks])
    reader.missing_count = int(np.isnan(values).sum())
    summary = "; ".join([f"{label}: values from {quote_cell(name)}", *reader.notes])
    logger.log(logging.WARNING if reader.invalid_count else logging.INFO, "%s", summary)
    return FileSeries(values)


def _read_time_series(file: File, symbol: str | None) -> FileSeries:
    if symbol is None and len(file.keys or ()) > 1:
        problem = f"the value could be any of the columns {format_names(file.find_keys())}"
        raise ReadError(problem, "value")
    batches = file.batches()
    if symbol is not None:
        batches = (batch.filter(pc.equal(batch["key"], symbol)) for batch in batches)
    ticks, keys = pa.Table.from_batches(batches, TICK_SCHEMA), file.find_keys()
    if symbol is None and len(keys) > 1:
        raise ReadError(f"there are several series: {format_names(keys)}")
    if symbol not in (None, *keys):
        raise ReadError(f"there is no series {quote_cell(symbol)} among {format_names(keys)}")
    return FileSeries(ticks["value"].to_numpy(), ticks["time"].cast(pa.int64()).to_numpy())
