"""Deduplication of ticks by ID, and detection of gaps in consecutive IDs.

An ID above its key's maximum is new. Any other ID is looked up in a ring buffer of the latest
`HISTORY_SIZE` ticks. If it is absent, it is new unless its timestamp is as old as evicted ticks. So
out-of-order ticks, an outlier ID and a reset of the ID sequence lose no tick.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum, auto
from typing import Annotated, Any

import msgspec
import numpy as np

from streamts.connectors.websocket.tick_matrix import (
    CHANNEL,
    CONNECTION_MARKER,
    ID,
    ID_COUNT,
    IS_TICK,
    KEY_INDEX,
    MISSING,
    TIME,
)
from streamts.durations import EPOCH_UNITS
from streamts.kernels.arrays import IntMatrix, Ints
from streamts.kernels.jit import inline, jit_entry_with_gil

MILLISECOND = EPOCH_UNITS["ms"]
HISTORY_SIZE = 2_048
# Column indices of the per-key state. Their order is a stored format.
MAX_ID = 0
LAST_ID, LAST_TIME = 1, 2  # the tick that gap detection compares the next ID with
EVICTED_BEFORE = 3  # ticks with earlier timestamps may have been evicted from the history
LATEST_TIME = 4  # the timestamp of the most recent tick
CONFIRMED_TIME = 5  # the minimum of the two most recent timestamps, which one outlier cannot raise
STORED_STATE_SIZE = 6
# IDs up to FETCHED_ID, in ticks up to FETCHED_TIME, came from a REST API, possibly aggregated.
FETCHED_ID, FETCHED_TIME = 6, 7
IS_UNSUBSCRIBED = 8  # 1 if ticks that were queued before an `unsubscribe` are to be dropped
KEY_STATE_SIZE = 9
# Row indices of the history. Their order is a stored format.
HISTORY_KEY, HISTORY_ID, HISTORY_TIME = range(3)
EMPTY_POSITION: dict[str, Any] = {"keys": [], "marks": [], "recent": [[], [], []]}

type Int64 = Annotated[int, msgspec.Meta(ge=MISSING, le=2**63 - 1)]


class IdKind(IntEnum):
    UNIQUE = auto()
    REUSED = auto()  # an ID is unique only among the ticks of one millisecond timestamp
    INCREASING = auto()  # IDs order the ticks, in place of the timestamps that the feed lacks


class Deduplicator:
    """Deduplicates each channel separately, because each has its own sequence of IDs."""

    def __init__(self, id_kinds: Sequence[IdKind]) -> None:
        self._channels = [*itertools.starmap(ChannelDeduplicator, enumerate(id_kinds))]

    def mark_duplicates(
        self, rows: IntMatrix, key_count: int, stops_at_gap: bool = False
    ) -> tuple[int, int, int]:
        """Clear IS_TICK in the duplicate `rows`. Count them, the gaps and the processed rows.

        With `stops_at_gap`, only the rows before the first gap or connection marker are processed.
        """
        duplicate_count = gap_count = 0
        for channel in self._channels:
            duplicates, gaps, row_count = channel.mark_duplicates(rows, key_count, stops_at_gap)
            duplicate_count, gap_count = duplicate_count + duplicates, gap_count + gaps
            rows, stops_at_gap = rows if row_count == len(rows) else rows[:row_count], False
        return duplicate_count, gap_count, row_count

    def get_key_states(self, key_count: int) -> IntMatrix:
        """Return a writable view of the first channel's state, with a row for each key."""
        return self._channels[0].get_key_states(key_count)

    def find_known_ids(self, key_index: int, ids: Ints) -> Any:
        """Return a mask of the `ids` that are among the first channel's latest ticks."""
        history = self._channels[0].history
        return np.isin(ids, history[HISTORY_ID, history[HISTORY_KEY] == key_index])

    def select_keys(self, key_indices: Collection[int], key_count: int) -> None:
        """Drop the ticks of all other keys, and discard their IDs, which would show a gap."""
        is_unsubscribed = ~np.isin(np.arange(key_count), [*key_indices])
        for channel in self._channels:
            states = channel.get_key_states(key_count)
            states[is_unsubscribed] = MISSING
            states[:, IS_UNSUBSCRIBED] = is_unsubscribed

    def get_position(self, keys: Sequence[str]) -> Any:
        """Return the position of the first channel, with that of the second under "quotes"."""
        first, *others = (channel.get_position(keys) for channel in self._channels)
        if not any(others):
            return first
        return (first or EMPTY_POSITION) | {"quotes": others[0]}

    def restore_position(self, position: Any, resolve_key: Callable[[str], int | None]) -> None:
        self._channels[0].restore_position(position, resolve_key)
        for channel in self._channels[1:]:
            channel.restore_position(position.get("quotes", EMPTY_POSITION), resolve_key)


class ChannelDeduplicator:
    def __init__(self, channel: int, id_kind: IdKind) -> None:
        self._channel, self._id_kind = channel, int(id_kind)
        self._key_states = np.full((0, KEY_STATE_SIZE), MISSING)
        self.history = np.full((3, HISTORY_SIZE), MISSING)
        self._insert_count = np.zeros(1, np.int64)

    def mark_duplicates(
        self, rows: IntMatrix, key_count: int, stops_at_gap: bool
    ) -> tuple[int, int, int]:
        """Clear IS_TICK for this channel's duplicates in `rows`, as `find_duplicates` does."""
        if key_count > len(self._key_states):
            self._ensure_capacity(key_count)
        state = self._key_states, self.history, self._insert_count
        return find_duplicates(rows, self._channel, self._id_kind, stops_at_gap, *state)

    def get_key_states(self, key_count: int) -> IntMatrix:
        self._ensure_capacity(key_count)
        return self._key_states[:key_count]

    def get_position(self, keys: Sequence[str]) -> Any:
        """Return the state of `keys` as JSON-serializable data, or None if no tick had an ID.

        The position is logged with every batch, so it keeps only each key's latest timestamps.
        """
        states = self._key_states[: len(keys), :STORED_STATE_SIZE].copy()
        recent = np.empty_like(self.history)
        if (count := trim_position(states, self.history, self._insert_count, recent)) < 0:
            return None
        return {
            "keys": list(keys[: len(states)]),
            "marks": states.tolist(),
            "recent": recent[:, :count].tolist(),
        }

    def restore_position(self, position: Any, resolve_key: Callable[[str], int | None]) -> None:
        """Load `position`, discarding the keys for which `resolve_key` returns no index."""
        try:
            saved = msgspec.convert(position, _StoredPosition)
            states = dict(zip(saved.keys, saved.key_states, strict=True))
            ticks = [
                (saved.keys[index], id, time)
                for index, id, time in zip(*saved.history, strict=True)
            ]
        except (ValueError, IndexError) as error:
            raise ValueError(f"position is not valid for a websocket source: {error}") from None
        indices = {key: index for key in states if (index := resolve_key(key)) is not None}
        self._ensure_capacity(max(indices.values(), default=0) + 1)
        for key, index in indices.items():
            self._key_states[index, :STORED_STATE_SIZE] = states[key]
        history = [(indices[key], id, time) for key, id, time in ticks if key in indices]
        history = history[-HISTORY_SIZE:]
        self.history[:] = MISSING
        self.history[:, : len(history)] = np.array(history, np.int64).reshape(-1, 3).T
        self._insert_count[0] = len(history)

    def _ensure_capacity(self, key_count: int) -> None:
        if key_count > len(self._key_states):
            new_states = np.full((key_count, KEY_STATE_SIZE), MISSING)
            self._key_states = np.vstack([self._key_states, new_states])


class _StoredPosition(msgspec.Struct):
    keys: list[str]
    key_states: list[tuple[Int64, Int64, Int64, Int64, Int64, Int64]] = msgspec.field(name="marks")
    history: tuple[list[Int64], list[Int64], list[Int64]] = msgspec.field(name="recent")


@jit_entry_with_gil
def find_duplicates(
    rows: IntMatrix,
    channel: int,
    id_kind: int,
    stops_at_gap: bool,
    states: IntMatrix,
    history: IntMatrix,
    insert_count: Ints,
) -> tuple[int, int, int]:
    """Clear IS_TICK in the duplicate `rows` of `channel`. Count them, the gaps and the rows."""
    duplicate_count = gap_count = 0
    for i in range(rows.shape[0]):
        key, id, time, id_count = rows[i, KEY_INDEX], rows[i, ID], rows[i, TIME], rows[i, ID_COUNT]
        if rows[i, CHANNEL] != channel:
            if stops_at_gap and rows[i, CHANNEL] == CONNECTION_MARKER:
                return duplicate_count, gap_count, i
            continue
        if states[key, IS_UNSUBSCRIBED] == 1:
            rows[i, IS_TICK] = 0
            continue
        if id == MISSING:
            continue
        if id_kind == IdKind.REUSED:
            id = time + id % MILLISECOND
        elif id_kind == IdKind.INCREASING:
            time = id
        if id <= states[key, MAX_ID] and (
            time < states[key, EVICTED_BEFORE]
            or (id <= states[key, FETCHED_ID] and time <= states[key, FETCHED_TIME])
            or _is_in_history(history, key, id)
        ):
            duplicate_count += rows[i, IS_TICK]
            rows[i, IS_TICK] = 0
            continue
        last_id = states[key, LAST_ID]
        if id_count > 0 and last_id != MISSING and id - id_count > last_id:
            if stops_at_gap:
                return duplicate_count, gap_count, i
            gap_count += 1
        if id > last_id or time > states[key, LAST_TIME]:
            states[key, LAST_ID], states[key, LAST_TIME] = id, time
        states[key, MAX_ID] = max(id, states[key, MAX_ID])
        states[key, CONFIRMED_TIME] = min(states[key, LATEST_TIME], time)
        states[key, LATEST_TIME] = time
        _insert_into_history(states, history, insert_count[0] % HISTORY_SIZE, key, id, time)
        insert_count[0] += 1
    return duplicate_count, gap_count, rows.shape[0]


@jit_entry_with_gil
def trim_position(states: IntMatrix, history: IntMatrix, insert_count: Ints, out: IntMatrix) -> int:
    """Raise EVICTED_BEFORE to each key's latest timestamps, and copy the later ticks to `out`.

    Return their number, or -1 if no key has an ID.
    """
    has_ids, count = False, 0
    for key in range(len(states)):
        states[key, EVICTED_BEFORE] = max(states[key, EVICTED_BEFORE], states[key, CONFIRMED_TIME])
        has_ids |= states[key, MAX_ID] != MISSING
    for position in range(max(insert_count[0] - HISTORY_SIZE, 0), insert_count[0]):
        i = np.uint64(position) % np.uint64(HISTORY_SIZE)
        if history[HISTORY_TIME, i] >= states[history[HISTORY_KEY, i], EVICTED_BEFORE]:
            for row in range(len(history)):
                out[row, count] = history[row, i]
            count += 1
    return count if has_ids else -1


@inline
def _is_in_history(history: IntMatrix, key: int, id: int) -> bool:
    is_found = False
    for i in range(HISTORY_SIZE):  # the loop has no early exit, so that it vectorizes
        is_found |= (history[HISTORY_ID, i] == id) & (history[HISTORY_KEY, i] == key)
    return is_found


@inline
def _insert_into_history(
    states: IntMatrix, history: IntMatrix, index: int, key: int, id: int, time: int
) -> None:
    if history[HISTORY_KEY, index] != MISSING:
        # Clamp to `time`, or evicting one far-future timestamp would make later ticks look old.
        evicted_before = min(history[HISTORY_TIME, index] + 1, time)
        states[history[HISTORY_KEY, index], EVICTED_BEFORE] = evicted_before
    history[HISTORY_KEY, index] = key
    history[HISTORY_ID, index] = id
    history[HISTORY_TIME, index] = time
