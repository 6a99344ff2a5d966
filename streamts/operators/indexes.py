"""Checks and alignment of pandas indexes, so that rows of different times are never paired.

pandas is used only if an argument is a pandas object, in which case it is already imported.
"""

import functools
import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

TIME_INDEX_TYPES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")
NUMERIC_INDEX_TYPES = ("integer", "floating")
ALIGN_REMEDY = (
    "align them first, as in `a, b = a.sort_index().align(b.sort_index(), join='inner')`, or pass "
    "`.to_numpy()` to pair rows by position"
)


def get_index(values: Any) -> Any:
    """Return the index of a pandas Series or DataFrame, and otherwise None."""
    pandas = sys.modules.get("pandas")
    return values.index if pandas and isinstance(values, pandas.Series | pandas.DataFrame) else None


def is_time_index(index: Any) -> bool:
    return index is not None and index.inferred_type in TIME_INDEX_TYPES


def is_same_index(first: Any, second: Any) -> bool:
    """Like `Index.equals`, but equal instants in different time zones are equal."""
    if getattr(first, "tz", None) and getattr(second, "tz", None):
        second = second.tz_convert(first.tz)
    return bool(first.equals(second))


def require_same_index(inputs: Mapping[str, Any], remedy: str = ALIGN_REMEDY) -> None:
    """Raise `ValueError` if two of the pandas objects in `inputs` have different indexes."""
    indexes = [(name, i) for name, values in inputs.items() if (i := get_index(values)) is not None]
    for (name, index), (other_name, other) in itertools.pairwise(indexes):
        if not is_same_index(index, other):
            raise ValueError(f"{name} and {other_name} have different indexes: {remedy}")


def require_indexed_by(times: Any, inputs: Mapping[str, Any]) -> None:
    """Like `require_same_index`, and any pandas `times` must equal the inputs' time index."""
    require_same_index(inputs)
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(times, pandas.Series | pandas.Index)):
        return
    for name, values in inputs.items():
        if is_time_index(get_index(values)) and is_time_index(pandas.Index(times)):
            remedy = f"pass `{name}.index` as times, or `.to_numpy()` to pair rows by position"
            require_same_index({"times": pandas.Series(0, times), name: values}, remedy)
        else:
            require_same_index({"times": times, name: values})


def require_time_order(inputs: Mapping[str, Any]) -> None:
    """Raise `ValueError` if a pandas object in `inputs` has a time index that does not ascend."""
    for name, values in inputs.items():
        if is_time_index(index := get_index(values)) and not index.is_monotonic_increasing:
            raise ValueError(
                f"the index of {name} is not in time order: pass `{name}.sort_index()`, or "
                "`.to_numpy()` to keep its order"
            )


def require_comparable_series(x: Any, y: Any) -> None:
    """Require time order and, unless `x` and `y` cover separate periods, the same time index."""
    require_time_order({"x": x, "y": y})
    first, second = get_index(x), get_index(y)
    if is_time_index(first) and is_time_index(second) and len(first) and len(second):
        try:
            is_overlapping = first[0] <= second[-1] and second[0] <= first[-1]
        except TypeError:  # such as naive and zoned times
            is_overlapping = True
        if is_overlapping:
            require_same_index({"x": x, "y": y})


def align_indexes(indexes: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Return the union of `indexes` in time order, and each one's row for every label, or -1.

    Equal indexes that are not times keep their order, because a frame may be sorted by a column.
    """
    first = indexes[0]
    if any(is_time_index(index) and index.hasnans for index in indexes):
        raise ValueError("an input has a missing time in its index: drop that row")
    if all(is_same_index(first, index) for index in indexes[1:]):
        rows = first.argsort(kind="stable") if is_time_index(first) else np.arange(len(first))
        return first[rows], [rows] * len(indexes)
    kinds = {_describe_index(index) for index in indexes if len(index)}
    if len(kinds) > 1 or "labels" in kinds:
        raise ValueError(
            f"the inputs have different indexes, of {' and '.join(sorted(kinds))}, with no common "
            "time order: convert them with `pandas.to_datetime`, and `tz_localize` if needed"
        )
    if not all(index.is_unique for index in indexes):
        raise ValueError(
            "the inputs have different indexes, with repeated labels: keep one row for each, as "
            "in `series.groupby(level=0).last()`"
        )
    union = functools.reduce(lambda a, b: a.union(b), indexes).sort_values()
    return union, [index.get_indexer(union) for index in indexes]


def take_rows(values: Any, rows: Any) -> Any:
    """Return `values[rows]`, with NaN where `rows` is -1."""
    return np.append(values, np.nan)[rows]


def _describe_index(index: Any) -> str:
    if is_time_index(index):
        zone = "zoned " if getattr(index, "tz", None) else ""
        return f"{zone}{index.dtype if index.inferred_type == 'period' else index.inferred_type}"
    return "numbers" if index.inferred_type in NUMERIC_INDEX_TYPES else "labels"
