"""Labels for the arrays of one table that no text distinguishes.

Such arrays are either pages or batches of one series, or series that differ in a number such as a
strike, in a date such as an expiry, or only in their position.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamts.connectors.files import aliases
from streamts.connectors.files.arrays import build_array
from streamts.connectors.files.formats.documents.cells import Record, has_word, is_time
from streamts.connectors.files.formats.documents.nodes import INDEX_COLUMN
from streamts.connectors.files.inference.sample import Column, parse_sample_times
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.sections import MAX_LATE_FRACTION
from streamts.kernels.arrays import Vector

LABEL_COLUMN = "(source)"  # its name makes it a label
POSITION = "item"
LABEL_WORDS = [*aliases.LABELS, "strike", "expiry"]
BATCH_WORDS = [
    *"page offset start end cursor next limit total seq sequence created updated".split(),  # noqa: SIM905
    *aliases.TIME_WORDS,
    *aliases.CALENDAR_FIELDS,
]


class Part(NamedTuple):
    """The `rows` that one array contributes to a table, and the cells of the objects around it."""

    rows: list[Record]
    context: Record  # these become columns
    candidates: Record  # these may be labels


def build_label_columns(parts: list[Part]) -> dict[str, list[str]]:
    """Return the columns that distinguish `parts`, with a cell such as "strike=95" for each.

    A candidate is a label if its name says so, or if the parts overlap in time without it.
    """
    groups, results = [repr(part.context) for part in parts], dict[str, list[str]]()
    if len(set(groups)) == len(parts):
        return results
    cells = [part.candidates | {POSITION: number} for number, part in enumerate(parts, 1)]
    columns = {name: [f"{name}={row.get(name)}" for row in cells] for name in cells[0]}
    times = [name for name, cell in cells[0].items() if is_time(cell, name)]
    labels = [name for name in columns if _is_label_name(name, name in times)]
    are_batches = any(len(set(columns[name])) > 1 for name in times if name not in labels)
    periods = _parse_periods(parts)
    for name in dict.fromkeys([*labels, *columns]):
        subgroups = list(map(repr, zip(groups, columns[name], strict=True)))
        if len(set(subgroups)) == len(set(groups)):
            continue
        if name in labels or _has_overlap(groups, periods):
            previous = results.get(LABEL_COLUMN, [""] * len(parts))
            pairs = zip(previous, columns[name], strict=True)
            results[LABEL_COLUMN], groups = [" ".join(pair).strip() for pair in pairs], subgroups
        elif not (are_batches or name == POSITION or has_word(name, BATCH_WORDS)):
            results[f"({name})"] = columns[name]  # as text it is no series, and may be ambiguous
    return results


def _is_label_name(name: str, has_times: bool) -> bool:
    if name == INDEX_COLUMN:
        return not has_times
    is_label = has_word(name, LABEL_WORDS) or name.startswith(("metric.", "tags.", "labels."))
    return is_label and not has_word(name, BATCH_WORDS)


def _parse_periods(parts: list[Part]) -> Vector:
    """Return the times of the first and the last row of each of `parts`, in ascending order."""
    name = next((n for n, cell in parts[0].rows[0].items() if is_time(cell, n)), "")
    cells = build_array([part.rows[index].get(name) for part in parts for index in (0, -1)])
    return np.sort(parse_sample_times([Column("", cells)], ReadOptions()).reshape(-1, 2))


def _has_overlap(groups: list[str], periods: Vector) -> bool:
    """Return whether at least half of the consecutive `periods` in one of `groups` overlap."""
    indices = defaultdict[str, list[int]](list)
    for index in np.argsort(periods[:, 0]):
        indices[groups[index]].append(index)
    for starts, ends in (periods[rows].T for rows in indices.values() if rows[1:]):
        lengths = np.minimum((ends - starts)[1:], (ends - starts)[:-1])
        if np.mean(ends[:-1] - starts[1:] > MAX_LATE_FRACTION * lengths) >= 0.5:
            return True
    return False
