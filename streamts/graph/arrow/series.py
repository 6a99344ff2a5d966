"""Keeps the Series and wide tables among the sources of a run from merging under one key."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import tzinfo
from typing import Any

import pyarrow as pa

from streamts.graph.arrow.conversion import TickConverter
from streamts.graph.arrow.layouts import (
    convert_series,
    get_column_names,
    get_series_key,
    is_pandas_series,
)


def separate_series(
    sources: Sequence[Any], input_keys: Collection[str] | None, tz: tzinfo | None
) -> list[Any]:
    """Key pandas Series by name if one name is an input. Series with one key must not overlap."""
    separated, keys_by_index = list(sources), dict[int, list[str]]()
    names = {str(source.name) for source in sources if is_pandas_series(source)}
    are_names_keys = len(names) > 1 and not names.isdisjoint(input_keys or names)
    for index, source in enumerate(sources if len(sources) > 1 else ()):
        if not is_pandas_series(source):
            keys_by_index[index] = _get_wide_keys(source, input_keys)
        elif are_names_keys and source.name is not None:
            separated[index], keys_by_index[index] = (
                convert_series(source, None),
                [str(source.name)],
            )
        else:
            keys_by_index[index] = [get_series_key(source, input_keys)]
    counts = Counter(itertools.chain(*keys_by_index.values()))
    shared_keys = {key for key, count in counts.items() if count > 1}
    parts = [separated[i] for i, keys in keys_by_index.items() if shared_keys.intersection(keys)]
    converter = TickConverter(tz, fold="earlier")
    _require_consecutive_parts([converter.convert(p, input_keys) for p in parts], shared_keys)
    return separated


def _get_wide_keys(source: Any, input_keys: Collection[str] | None) -> list[str]:
    """Return the columns of `source` that are inputs, if it is a table with a column per key."""
    is_table = isinstance(source, dict) or hasattr(source, "__arrow_c_stream__")
    names = get_column_names(source) if is_table else []
    return [] if "key" in names else [n for n in names if input_keys is None or n in input_keys]


def _require_consecutive_parts(parts: Sequence[Any], keys: Collection[str]) -> None:
    """A part may start at the time at which another ends, as pandas' inclusive slices do."""
    ranges = defaultdict(list)
    for ticks in parts:
        times = pa.table({"key": ticks["key"], "time": ticks["time"].cast(pa.int64())})
        for row in times.group_by("key").aggregate([("time", "min"), ("time", "max")]).to_pylist():
            ranges[row["key"]].append((row["time_min"], row["time_max"]))
    for key in sorted(keys):
        for (start, end), (next_start, next_end) in itertools.pairwise(sorted(ranges[key])):
            if next_start < end or start == next_end:
                raise ValueError(
                    f"several series have the key {key!r} and overlap in time: rename each after "
                    "its own input, or join the parts of one series with combine_first"
                )
