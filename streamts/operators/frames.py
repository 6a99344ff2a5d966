"""Converts pandas and polars objects to aligned arrays, and results back to the same library.

Neither library is imported unless an argument belongs to it.
"""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Vector, as_vector
from streamts.operators.indexes import (
    align_indexes,
    get_index,
    is_same_index,
    is_time_index,
    take_rows,
)

type Table = list[tuple[Any, Vector]]
"""The name and values of each column of one argument."""


@dataclass(frozen=True)
class AlignedInputs:
    """Arguments whose rows are in time order, on the union of their indexes."""

    tables: list[Table]
    index: Any  # of the result: a pandas index, a polars Series of times, or None
    result_rows: Any  # selects the rows of `index` from rows in time order
    library: Any
    has_frame: bool

    @classmethod
    def create(cls, inputs: Mapping[str, Any]) -> Self:
        libraries = {_get_library_name(values) for values in inputs.values()} - {None}
        if len(libraries) != 1:
            raise TypeError(
                "transform takes Series or DataFrames of either pandas or polars; for arrays and "
                "lists use update_many"
            )
        library = importlib.import_module(str(*libraries))
        is_pandas = library.__name__ == "pandas"
        parts = [_split_argument(library, name, values) for name, values in inputs.items()]
        indexes = [index for index, _ in parts if index is not None]
        is_same = is_same_index if is_pandas else library.Series.equals
        is_shared = all(is_same(indexes[0], index) for index in indexes[1:])
        union, indexers = (align_indexes if is_pandas else _align_time_columns)(indexes)
        tables, remaining = [], iter(indexers)
        for name, (index, table) in zip(inputs, parts, strict=True):
            if index is not None:
                rows = next(remaining)
            elif not indexes:
                tables.append(table)
                continue
            elif is_shared and all(len(values) == len(union) for _, values in table):
                rows = indexers[0]
            else:
                raise ValueError(
                    f"{name} has no index or time column, so it can't be aligned with the other "
                    "inputs: give it one, or give all inputs the same rows"
                )
            tables.append([(label, take_rows(values, rows)) for label, values in table])
        has_frame = any(isinstance(values, library.DataFrame) for values in inputs.values())
        if indexes and is_shared:
            return cls(tables, indexes[0], np.argsort(indexers[0]), library, has_frame)
        return cls(tables, union, slice(None), library, has_frame)

    def build_output(self, columns: Mapping[Any, Any], is_scalar: bool) -> Any:
        """Return `columns` as a DataFrame or, if `is_scalar` and no input was one, as a Series."""
        library, is_series = self.library, is_scalar and not self.has_frame
        columns = {name: values[self.result_rows] for name, values in columns.items()}
        if library.__name__ == "pandas":
            frame = library.DataFrame(columns, index=self.index)
            return frame.iloc[:, 0].rename(*columns) if is_series else frame
        series = [library.Series(name, v, nan_to_null=True) for name, v in columns.items()]
        times = [] if self.index is None else [self.index]
        return series[0] if is_series else library.DataFrame(times + series)


def align_vectors(inputs: Mapping[str, Any]) -> list[Vector]:
    """Convert each of `inputs` to a vector, with any pandas Series aligned in time order."""
    vectors = [as_vector(name, values) for name, values in inputs.items()]
    if all(get_index(values) is None for values in inputs.values()):
        return vectors
    indexed = {
        name: vector if get_index(values) is None else values
        for (name, values), vector in zip(inputs.items(), vectors, strict=True)
    }
    return [table[0][1] for table in AlignedInputs.create(indexed).tables]


def _get_library_name(values: Any) -> str | None:
    for cls in type(values).__mro__:
        package = cls.__module__.partition(".")[0]
        if package in ("pandas", "polars") and cls.__name__ in ("Series", "DataFrame"):
            return package
    return None


def _split_argument(library: Any, name: str, values: Any) -> tuple[Any, Table]:
    """Return the index of one argument, or None, and its columns. A time column is the index."""
    index = get_index(values)
    if not isinstance(values, library.DataFrame):
        return index, [(getattr(values, "name", None), as_vector(name, values))]
    if index is None:
        # polars would convert times to floats. As numpy times, `as_vector` refuses them.
        columns = [(c.name, c.to_numpy() if c.dtype.is_temporal() else c) for c in values]
        times = [c for c in values if c.dtype in (library.Datetime, library.Date)]
    else:
        columns = list(values.items())
        times = [] if is_time_index(index) else [c for _, c in columns if c.dtype.kind == "M"]
    if len(times) == 1:
        columns = [(label, column) for label, column in columns if label != times[0].name]
        index = times[0] if index is None else library.Index(times[0])
    return index, [(label, as_vector(f"the column {label!r}", c)) for label, c in columns]


def _align_time_columns(times: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Like `align_indexes`, for polars Series of times."""
    if not times:
        return None, []
    first = times[0]
    if any(column.has_nulls() for column in times):
        raise ValueError("an input has a missing value in its time column: drop that row")
    if all(first.equals(column) for column in times[1:]):
        rows = np.argsort(first.to_physical().to_numpy(), kind="stable")
        return first.gather(rows), [rows] * len(times)
    if any(column.dtype != first.dtype or column.is_duplicated().any() for column in times):
        raise ValueError(
            "the inputs have different time columns, which must then have the same dtype and no "
            f"repeated time, got {', '.join(str(column.dtype) for column in times)}"
        )
    union = first.clone()
    for column in times[1:]:
        union.append(column)
    union, indexers = union.unique().sort(), []
    for column in times:
        indexers.append(np.full(len(union), -1))
        indexers[-1][union.search_sorted(column).to_numpy()] = np.arange(len(column))
    return union, indexers
