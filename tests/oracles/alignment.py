import numpy as np

import streamts as st
from tests.oracles import apply_rolling, register_oracle


def standardize_series(x):
    return (x - x.mean()) / x.std()


def compute_dtw_cost(x, y, band):
    """Return the DTW cost by dynamic programming. Extra axes of `x` index separate series."""
    previous_row = {-1: 0.0}
    for i in range(len(x)):
        row = {}
        for j in range(max(i - band, 0), min(i + band + 1, len(y))):
            predecessors = [
                table[k]
                for table, k in [(previous_row, j - 1), (previous_row, j), (row, j - 1)]
                if k in table
            ]
            row[j] = (x[i] - y[j]) ** 2 + np.min(np.broadcast_arrays(*predecessors), axis=0)
        previous_row = row
    return previous_row[len(y) - 1]


def compute_window_costs(series, query, band, normalize=True):
    """Return the DTW cost of the window at each start index, or NaN where it is undefined."""
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(series, float), len(query))
    query = np.asarray(query, float)
    if normalize:
        with np.errstate(invalid="ignore"):
            windows = windows - windows[:, :1]
            windows = (windows - windows.mean(1, keepdims=True)) / windows.std(1, keepdims=True)
        query = (query - query.mean()) / query.std()
    return compute_dtw_cost(windows.T, query, band)


def select_matches(costs, size, max_cost):
    """Return the (start, cost) of each match, keeping the lowest cost among overlapping windows."""
    matches, pending = [], None
    for start in np.flatnonzero(costs <= max_cost):
        if pending is not None and start >= pending + size:
            matches.append(pending)
            pending = None
        if pending is None or costs[start] < costs[pending]:
            pending = start
    return [(start, costs[start]) for start in [*matches, pending] if start is not None]


@register_oracle(st.SubsequenceDTW)
def compute_subsequence_dtw(op, x):
    size, missing_rows = len(op.query), np.flatnonzero(np.isnan(x))
    result = {name: np.full(len(x), np.nan) for name in ("start", "end", "cost")}
    costs = compute_window_costs(x, op.query, op.band, op.normalize)
    for start, cost in select_matches(costs, size, op.max_cost):
        row = min([start + 2 * size - 2, *missing_rows[missing_rows > start]])
        if row < len(x):
            result["start"][row], result["end"][row], result["cost"][row] = (
                start,
                start + size - 1,
                cost,
            )
    return {"fired": np.isfinite(result["cost"]), **result}


@register_oracle(st.MultiQueryDTW)
def compute_multi_query_dtw(op, x):
    settings = zip(op.queries, op.band, op.max_cost, strict=True)
    query_results = [
        compute_subsequence_dtw(st.SubsequenceDTW(*s, op.normalize), x) for s in settings
    ]
    table = {
        name: np.column_stack([result[name] for result in query_results])
        for name in query_results[0]
    }
    fired, best = table["fired"].any(1), np.nan_to_num(table["cost"], nan=np.inf).argmin(1)
    return {
        **{name: column[np.arange(len(x)), best] for name, column in table.items()},
        "query": np.where(fired, best, np.nan),
        "starts": table["start"],
        "costs": table["cost"],
    }


@register_oracle(st.RollingDTW)
def compute_rolling_dtw(op, x, y):
    def compute_window(*pair):
        x, y = map(standardize_series, pair) if op.normalize else pair
        return {"value": compute_dtw_cost(x, y, op.band or op.window)}

    return apply_rolling(compute_window, [x, y], op.window)


def find_optimal_path(x, y, band):
    best = {(-1, -1): (0.0, [])}
    for i in range(len(x)):
        for j in range(max(i - band, 0), min(i + band + 1, len(y))):
            predecessors = [best[k] for k in [(i - 1, j - 1), (i - 1, j), (i, j - 1)] if k in best]
            cost, path = min(predecessors, key=lambda cell: cell[0])
            best[i, j] = cost + (x[i] - y[j]) ** 2, [*path, (i, j)]
    return best[len(x) - 1, len(y) - 1]


@register_oracle(st.DTWLead)
def compute_dtw_lead(op, x, y):
    band = op.rows_in("band", op.band)

    def compute_window(x, y):
        if np.isfinite(x + y).all():
            cost, path = find_optimal_path(standardize_series(x), standardize_series(y), band)
            leads = np.diff(path)
            return {"lead": leads.mean(), "edge_share": (abs(leads) == band).mean(), "cost": cost}

    return apply_rolling(compute_window, [x, y], op.lookback)


@register_oracle(st.SPRING)
def compute_spring(op, x):
    """Run the published SPRING algorithm without pruning. Each cell is (cost, start)."""
    unreachable, reports = (np.inf, -1), np.full((3, len(x)), np.nan)
    column, pending = [unreachable] * len(op.query), None
    for t, value in enumerate(x):
        previous_column, column = [(0.0, t), *column], [(0.0, t)]
        for i, query_value in enumerate(op.query):
            cost, start = min(
                previous_column[i], previous_column[i + 1], column[i], key=lambda cell: cell[0]
            )
            column.append(
                unreachable if np.isnan(value) else (cost + (value - query_value) ** 2, start)
            )
        del column[0]
        if pending and all(cost >= pending[2] or start > pending[1] for cost, start in column):
            column = [unreachable if cell[1] <= pending[1] else cell for cell in column]
            reports[:, t], pending = pending, None
        cost, start = column[-1]
        if cost <= op.max_cost and cost < (pending[2] if pending else np.inf):
            pending = start, t, cost
    start, end, cost = reports
    return {"fired": np.isfinite(cost), "start": start, "end": end, "cost": cost}
