"""Conversion of fetched trades to rows of a tick matrix, and their merge with live rows."""

import math
import time
from collections.abc import Mapping, Sequence

import numpy as np

from streamts.connectors.rest.paging import Trades, get_first_ids
from streamts.connectors.websocket.tick_matrix import (
    CHANNEL,
    ID,
    ID_COUNT,
    IS_TICK,
    KEY_INDEX,
    RECEIVE_TIME,
    TIME,
    VALUE,
)
from streamts.kernels.arrays import IntMatrix, Ints


def build_rows(trades_by_key: Mapping[int, Trades], field_names: Sequence[str]) -> IntMatrix:
    """Return the rows of the trades of each key index. Their ID_COUNT is 0, so they show no gap."""
    counts = [*map(len, trades_by_key.values())]
    rows = np.zeros((sum(counts), VALUE + 1 + len(field_names)), np.int64)
    if not len(rows):
        return rows
    trades = np.concatenate([*trades_by_key.values()])
    rows[:, ID], rows[:, TIME], rows[:, RECEIVE_TIME] = trades["id"], trades["time"], time.time_ns()
    rows[:, KEY_INDEX] = np.repeat([*trades_by_key], counts)
    rows[:, IS_TICK] = trades["is_tick"] & (trades["price"] > 0) & np.isfinite(trades["price"])
    sizes = np.where(np.isfinite(trades["size"]), trades["size"], math.nan)
    fields = {"size": sizes, "side": np.where(trades["is_buy"], 1.0, -1.0)}
    numbers = [trades["price"], *(fields.get(name, math.nan) for name in field_names)]
    for column, array in enumerate(numbers, VALUE):
        rows.view(np.float64)[:, column] = array
    return rows


def sort_by_time(rows: IntMatrix) -> IntMatrix:
    return rows[rows[:, TIME].argsort(kind="stable")]


def merge_rows(fetched: IntMatrix, live: IntMatrix, has_ordered_ids: bool) -> IntMatrix:
    """Merge by time. A key's trades with equal times are in order of ID, if IDs have an order."""
    rows = np.concatenate([fetched, live])
    if not has_ordered_ids:
        return sort_by_time(rows)
    trade_ids = np.where(rows[:, CHANNEL] == 0, rows[:, ID], np.iinfo(np.int64).max)
    return rows[np.lexsort((trade_ids, rows[:, TIME]))]


def find_trades(rows: IntMatrix, key_index: int) -> Ints:
    """Return the indices of the `rows` that have a trade ID of `key_index`."""
    indices = np.flatnonzero(rows[:, KEY_INDEX] == key_index)
    return indices[rows[indices, CHANNEL] == 0]


def find_last_missing_id(trade_rows: IntMatrix, last_seen_id: int | None) -> int | None:
    """Return the highest ID that one key's `trade_rows` skip after `last_seen_id`, if any."""
    if last_seen_id is not None:
        trade_rows = trade_rows[trade_rows[:, ID] > last_seen_id]
    ids, counts = trade_rows[trade_rows[:, ID].argsort()][:, [ID, ID_COUNT]].T
    previous_ids = np.append(-1 if last_seen_id is None else last_seen_id, ids[:-1])
    missing_ids = (ids - counts)[(counts > 0) & (ids - counts > previous_ids)]
    return int(missing_ids[-1]) if len(missing_ids) else None


def remove_overlap(
    trades: Trades, live: IntMatrix, indices: Ints, last_seen_id: int | None
) -> tuple[Trades, Ints]:
    """Return `trades` without those in the last consecutive run of `live[indices]`.

    Also return the `indices` of the rows that the remaining trades replace.
    """
    ids = live[indices, ID]
    if (end_id := find_last_missing_id(live[indices], last_seen_id)) is not None:
        trades = trades[get_first_ids(trades) <= end_id]
    elif len(ids) and last_seen_id is not None and ids.max() > last_seen_id:
        trades = trades[:0]
    if not len(trades):
        return trades, indices[:0]
    return trades, indices[(ids >= get_first_ids(trades)[0]) & (ids <= trades["id"][-1])]
