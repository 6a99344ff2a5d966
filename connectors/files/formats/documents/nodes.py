"""Separation of an object of a document into its cells and its arrays of records.

Services write one table in many ways: as objects, as rows with or without a list of names, as an
array per column, or as an object keyed by time. Each becomes a list of records here.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from streamts.connectors.files import aliases
from streamts.connectors.files.errors import ReadError, quote_cell
from streamts.connectors.files.formats.documents.cells import (
    Record,
    has_times,
    has_word,
    is_text,
    is_time,
)

type Arrays = dict[str, list[Any]]

INDEX_COLUMN = "index"  # has the keys of an object that is keyed by time or by number
HEADER_NAME = re.compile(r"(?i)col|field|head|name|label|meta")
NUMBER_OR_ID = re.compile(r"\d+|-[-\w]{8,}")  # the latter as Firebase generates it


def split_record(record: Record) -> tuple[Record, dict[str, list[Record]]]:
    """Return the scalars and the arrays within `record`, each by its dotted name."""
    cells, arrays, by_index = dict[str, Any](), dict[str, list[Any]](), dict[str, Record]()
    for name, value in flatten_record(record):
        if isinstance(value, list):
            arrays[name] = value
        elif not isinstance(value, dict):
            cells[name or "value"] = value
        elif not {dict, list}.isdisjoint(map(type, value.values())):
            arrays[name] = [
                {INDEX_COLUMN: i} | _wrap_item(v, "values") for i, v in value.items() if v
            ]
        else:
            for index, cell in value.items():
                by_index.setdefault(index, {INDEX_COLUMN: index})[name or "value"] = cell
    records = _zip_columns(_name_rows({name: items for name, items in arrays.items() if items}))
    records |= {INDEX_COLUMN: list(by_index.values())} if by_index else {}
    return cells, {name: items for name, items in records.items() if items}


def flatten_record(record: Record, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted name of each scalar, uniform array and indexed object in `record`."""
    for name, node in record.items():
        if isinstance(node, list) and len(node) == 1 and _has_only_arrays(node[0]):
            node = node[0]
        if isinstance(node, list) and not _is_uniform(node):
            items = {str(number): item for number, item in enumerate(node, 1)}
            yield from flatten_record(items, join_names(path, name))
        elif isinstance(node, dict) and not _is_indexed(node):
            yield from flatten_record(node, join_names(path, name))
        else:
            yield join_names(path, name), node


def join_names(path: str, name: str) -> str:
    return f"{path}.{name}" if path and name else path or name


def _is_uniform(items: list[Any]) -> bool:
    """Return whether `items` are all scalars, all objects, or all rows that start with a scalar."""
    types = set(map(type, items)) - {type(None)}
    if types == {list}:
        return {type(row[0]) for row in items if row}.isdisjoint([dict, list])
    return types == {dict} or types.isdisjoint([dict, list])


def _is_indexed(node: Record) -> bool:
    """Return whether most keys of `node` are times, row numbers or generated IDs."""
    keys = list(node)[:5]
    return sum(bool(NUMBER_OR_ID.fullmatch(key)) or is_time(key) for key in keys) > len(keys) / 2


def _has_only_arrays(item: Any) -> bool:
    return isinstance(item, dict) and all(isinstance(value, list) for value in item.values())


def _wrap_item(item: Any, name: str = "") -> Record:
    return item if isinstance(item, dict) and not _is_indexed(item) else {name: item}


def _get_parent(name: str) -> str:
    return name.rpartition(".")[0]


def _name_rows(arrays: Arrays) -> Arrays:
    """Convert each array of rows to records, named by a list beside it, a header, or by number."""
    headers = {
        (_get_parent(name), len(items)): name
        for name, items in arrays.items()
        if HEADER_NAME.search(name.rpartition(".")[2]) and _list_names(items)
    }
    results = dict(arrays)
    for name, items in arrays.items():
        if list not in map(type, items) or not (rows := list(filter(None, items))):
            continue
        if is_time(rows[0][0]) and is_time(rows[0][-1]) and not any(map(is_time, rows[-1][:1])):
            rows = list(zip(*rows, strict=False))  # each was a column
        width = max(map(len, rows))
        if header := headers.get((_get_parent(name), width)):
            names = _list_names(arrays[header])
            results.pop(header, None)
        elif len(names := _list_names(rows[0])) == width and any(map(is_time, rows[-1])):
            rows = rows[1:]
        else:
            names = [str(number) for number in range(1, width + 1)]

        results[name] = [dict(zip(names, row, strict=False)) for row in rows]
    return results


def _list_names(items: list[Any]) -> list[str]:
    """Return the distinct names that `items` are or describe, or else []."""
    names = [i.get("name", i.get("text")) if isinstance(i, dict) else i for i in items]
    return list(map(str, names)) if all(map(is_text, names)) and len({*names}) == len(names) else []


def _zip_columns(arrays: Arrays) -> dict[str, list[Record]]:
    """Combine each array of times with the arrays of its length in the same object or below."""
    scalars = {name: items for name, items in arrays.items() if dict not in map(type, items)}
    time_names = {  # by enclosing object
        _get_parent(name): name
        for name, items in reversed(scalars.items())
        if is_time(items[0], name) and is_time(items[-1], name)
    }
    groups, results = defaultdict[str, Arrays](dict), dict[str, list[Record]]()
    for name, items in arrays.items():
        parent = _get_parent(name)
        while parent and parent not in time_names:
            parent = _get_parent(parent)
        times = arrays[time_names[parent]] if parent in time_names else []
        if name in scalars and len(items) == len(times):
            groups[parent][name] = items
        elif name not in scalars:
            results[name] = _add_times(_repeat_labels(list(filter(None, items))), times)
        elif len(times) / 2 < len(items) < 2 * len(times) and not is_text(items[0]):
            problem = f"the array {quote_cell(name)} has {len(items):,} items"
            raise ReadError(f"{problem}, but there are {len(times):,} times")
        else:
            results[name] = list(map(_wrap_item, items))
    for parent, columns in groups.items():
        names = [name.rpartition(".")[2] for name in columns]
        names = names if len(set(names)) == len(names) else list(columns)
        rows = zip(*columns.values(), strict=True)
        results[parent or time_names[parent]] = [dict(zip(names, r, strict=True)) for r in rows]
    return results


def _repeat_labels(records: list[Record]) -> list[Record]:
    """Give all `records` any ID that only the first has, as in Home Assistant's history."""
    names = [name for name in records[0] if has_word(name, aliases.LABELS)] if records else []
    labels = {n: records[0][n] for n in names if not any(n in record for record in records[1:])}
    return [labels | record for record in records] if labels else records


def _add_times(records: list[Record], times: list[Any]) -> list[Record]:
    """Add `times` to each of `records` that has an array of their length, or else one to each."""
    if not (times and records) or has_times(records[:1]):
        return records
    if any(isinstance(value, list) and len(value) == len(times) for value in records[0].values()):
        return [{"time": times} | record for record in records]
    if len(records) == len(times):
        return [{"time": time} | record for time, record in zip(times, records, strict=True)]
    return records
