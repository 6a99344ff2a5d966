"""What an alert is based on: the lag curves around a drift, or the values that matched a query."""

import dataclasses
import math
from typing import Any

import numpy as np

from streamts.app.dashboard.alert_list import ListedAlert
from streamts.app.dashboard.row_store import RowStore
from streamts.durations import SECOND
from streamts.graph.builder import GraphBuilder
from streamts.kernels.arrays import Vector

CONTEXT_ROWS = 150  # on either side of an alert
MAX_PLOTTED_VALUES = 200
MAX_REPORT_DELAY = 4  # in query lengths, from the end of a match to its alert


def find_context(rows: RowStore, key: str, time: int) -> tuple[int, int] | None:
    """Return the time range of the buckets around `time`."""
    buckets = rows.history.read_range(rows.key_ids[key], time, time, CONTEXT_ROWS)
    return (int(buckets.starts[0]), int(buckets.ends[-1])) if buckets.size else None


def build_drift_evidence(
    rows: RowStore, entry: ListedAlert, bar_length: int, window: int
) -> dict[str, Any]:
    """Return the last lag curve before the change, and the first whose `window` is after it."""
    alert, length = entry.alert, window * bar_length
    since = alert.values.get("since_seconds")
    change_time = alert.start - (round(since * SECOND) if since else length // 2)
    after_time = max(change_time + length, alert.start)
    key_id = rows.key_ids[alert.key or ""]
    buckets = rows.history.read_range(key_id, change_time, after_time, CONTEXT_ROWS)
    curves = rows.split_vectors(buckets.vectors)["cross_corr"]
    lags = rows.vector_indices["cross_corr"] - rows.vector_lengths["cross_corr"] // 2
    is_defined = ~np.isnan(curves).all(axis=0)
    before = np.flatnonzero(is_defined & (buckets.ends <= change_time))[-1:]
    after = np.flatnonzero(is_defined & (buckets.ends >= alert.start))
    after = after[: buckets.ends[after].searchsorted(after_time) + 1][-1:]
    return {
        "kind": "drift",
        "start": (change_time - length) / SECOND,
        "end": after_time / SECOND,
        "x": (lags * (bar_length / SECOND)).tolist(),
        "curves": [
            {"label": label, "time": int(buckets.ends[i]) / SECOND, "values": curves[:, i].tolist()}
            for label, indices in (("before", before), ("after", after))
            for i in indices
        ],
    }


def capture_match(rows: RowStore, entry: ListedAlert, builder: GraphBuilder) -> dict[str, Any]:
    """Return the query and, if the matcher's input is an output too, the values that matched."""
    alert = entry.alert
    node = builder.columns[f"{alert.name}_fired"].origin.node
    assert node
    operator: Any = node.operator
    queries = getattr(operator, "queries", None) or [operator.query]
    query = np.asarray(queries[alert.values.get("query", 0)], float)
    evidence = {"kind": "match", "curves": [{"label": "query", "values": _resample(query)}]}
    names = [n for n in rows.line_columns if builder.columns[n].origin is node.inputs[0].origin]
    if not names or (key_id := rows.key_ids.get(alert.key or "")) is None:
        return evidence
    length = alert.values["end"] - alert.values["start"] + 1
    margin = length + MAX_REPORT_DELAY * max(map(len, queries))
    buckets = rows.history.read_range(key_id, alert.start, alert.start, margin)
    is_usable = (buckets.row_counts == 1) & (buckets.ends <= alert.start)
    buckets = buckets.select(np.flatnonzero(is_usable))
    values = buckets.lows[rows.line_columns.index(names[0])]
    if (start := _locate_match(operator, values, length, alert.values["cost"])) is None:
        return evidence
    matched = values[start : start + length]
    if getattr(operator, "normalize", False):  # the matcher compares shapes, so scale the query
        query = (query - query.mean()) * matched.std() / (query.std() or 1) + matched.mean()
    first_time, last_time = (int(buckets.starts[i]) / SECOND for i in (start, start + length - 1))
    count = min(max(length, query.size), MAX_PLOTTED_VALUES)
    return evidence | {
        "start": first_time,
        "end": last_time,
        "x": np.linspace(0, last_time - first_time, count).tolist(),
        "curves": [
            {"label": "query", "values": _resample(query, count)},
            {"label": names[0], "values": _resample(matched, count)},
        ],
    }


def _locate_match(operator: Any, values: Vector, length: int, cost: float) -> int | None:
    """Return the index in `values` of the last match of `length` values that has `cost`.

    A match's row numbers count warm-up and skipped rows, which a sink never receives. So a new
    matcher finds the match again.
    """
    matcher = dataclasses.replace(operator)
    found = matcher.update_many(values)
    pending = matcher.flush()
    matches = [
        *zip(found.start[found.fired], found.end[found.fired], found.cost[found.fired], strict=True)
    ]
    matches += [(pending.start, pending.end, pending.cost)] if pending.fired else []
    for start, end, found_cost in reversed(matches):
        if end - start + 1 == length and math.isclose(found_cost, cost, rel_tol=1e-6, abs_tol=1e-9):
            return int(start)
    return None


def _resample(values: Vector, count: int | None = None) -> list[float]:
    positions = np.linspace(0, values.size - 1, count or min(values.size, MAX_PLOTTED_VALUES))
    return list(np.interp(positions, np.arange(values.size), values).tolist())
