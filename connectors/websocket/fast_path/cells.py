"""Compiled conversion of frames to cells, and of cells to the rows of a tick matrix.

A slot is one item of a layout, such as its time or one filter. A cell is a slot's value for one
tick: an integer, or the bits of a float. A token in an uncommon form is deferred to Python.
"""

import math
from enum import IntEnum

import numpy as np

from streamts.connectors.text_parsers import (
    FRACTION_SCALES,
    POINT,
    REJECTED,
    get_byte,
    parse_float,
    parse_integer,
    parse_minute,
    parse_seconds,
)
from streamts.connectors.websocket import tick_matrix as columns
from streamts.connectors.websocket.fast_path.json_scanner import (
    QUOTE,
    get_entry,
    scan_message,
    split_span,
)
from streamts.connectors.websocket.fast_path.path_tree import IS_PER_ITEM, PathTree
from streamts.connectors.websocket.keys import IGNORED_KEY
from streamts.connectors.websocket.rows import MAX_ID_DIGITS
from streamts.durations import MAX_TIMESTAMP, SECOND, infer_epoch_scale
from streamts.graph.arrow.key_table import HashTable, find_key_index
from streamts.graph.engine.state import UNKNOWN
from streamts.kernels.arrays import Bytes, IntMatrix, Ints
from streamts.kernels.jit import inline, jit_entry_with_gil, kernel
from streamts.kernels.record import Record

# Slot indices. The values follow, one for each series, then the fields, and then the filters.
KEY, IS_SKIPPED, TIME, ID, ID_COUNT, BID, ASK, FIRST_VALUE = range(8)
# Column indices of `slots`. NULL_CELL is the cell of a null or absent token. A message is a tick
# only if it has a slot that MAKES_TICK, and a slot that IS_BOUNDED must exceed `lower_bound`.
NODE, KIND, NULL_CELL, MAKES_TICK, IS_BOUNDED = range(5)
# Special cells. A frame in which a token has such a value takes the reference path.
INVALID, DEFERRED = columns.MISSING + 1, columns.MISSING + 2
MIN_ISO_TIME_SIZE = len("2025-01-01T00:00:00Z")
LOWER_N = ord("n")

_infer_epoch_scale = inline(infer_epoch_scale)


class SlotKind(IntEnum):
    LABEL = 0  # a token with few distinct values, whose cells are cached
    NUMBER = 1
    INTEGER = 2
    TIMESTAMP = 3


class CellTable(Record):
    """A layout's settings, and the cells of the latest frames."""

    tree: PathTree
    slots: IntMatrix
    channel: int
    series_count: int
    epoch_scale: int  # or 0 to infer it
    lower_bound: float
    has_wildcard: int
    stack: IntMatrix
    spans: IntMatrix  # of one frame
    tick_count: int
    deferred_count: int
    frame_indices: Ints  # of each tick
    cells: IntMatrix  # [tick, slot]
    deferred: IntMatrix  # the tick, the slot and the token's offsets, of each DEFERRED cell


@jit_entry_with_gil
def read_cells(
    table: CellTable,
    labels: HashTable,
    label_cells: IntMatrix,
    text: Bytes,
    sizes: Ints,
    is_decoded: Bytes,
    first_frame: int,
) -> int:
    """Fill `table` from the frames that are not yet `is_decoded`, and flag those that it accepts.

    `label_cells[index, slot]` is the cell of the token with that index in `labels`. Start at
    `first_frame`, and return the frame to continue with, once the table is full.
    """
    table.tick_count = table.deferred_count = end = 0
    for frame in range(sizes.size):
        start = end + (frame > 0)
        end = start + sizes[frame]
        if frame < first_frame or is_decoded[frame]:
            continue
        item_count = scan_message(table.tree, text, start, end, table.stack, table.spans)
        tick_count = item_count if table.has_wildcard or item_count == REJECTED else 1
        if table.tick_count + tick_count > len(table.cells):
            return frame
        deferred_count = table.deferred_count
        for i in range(tick_count):
            table.frame_indices[table.tick_count + i] = frame
            is_decoded[frame] = _read_tick(table, labels, label_cells, text, i)
            if not is_decoded[frame]:
                table.deferred_count = deferred_count
                break
        table.tick_count += tick_count * is_decoded[frame]
    return sizes.size


@jit_entry_with_gil
def write_rows(table: CellTable, is_decoded: Bytes, rows: IntMatrix) -> int:
    """Write the rows of the ticks, and count them. Clear `is_decoded` for an invalid frame."""
    cells, frame_indices, row = table.cells, table.frame_indices, 0
    numbers, row_numbers = cells.view(np.float64), rows.view(np.float64)
    for tick in range(table.tick_count):
        for slot in range(cells.shape[1]):
            is_checked = table.slots[slot, IS_BOUNDED] and not cells[tick, IS_SKIPPED]
            if cells[tick, slot] == INVALID or (
                is_checked and numbers[tick, slot] <= table.lower_bound
            ):
                is_decoded[frame_indices[tick]] = False
    for tick in range(table.tick_count):
        if not is_decoded[frame_indices[tick]] or cells[tick, KEY] == IGNORED_KEY:
            continue
        is_skipped = cells[tick, IS_SKIPPED] != 0
        for series in range(table.series_count):
            value = numbers[tick, FIRST_VALUE + series]
            if is_skipped or table.channel:
                value = math.nan
            elif math.isnan(value):
                value = numbers[tick, BID] / 2 + numbers[tick, ASK] / 2
            is_tick = not (is_skipped if table.series_count == 1 else math.isnan(value))
            rows[row, columns.ID] = cells[tick, ID]
            rows[row, columns.ID_COUNT] = 0 if series else cells[tick, ID_COUNT]
            rows[row, columns.CHANNEL] = table.channel
            rows[row, columns.IS_TICK] = is_tick
            rows[row, columns.TIME] = cells[tick, TIME]
            rows[row, columns.KEY_INDEX] = cells[tick, KEY] + series
            rows[row, columns.RECEIVE_TIME] = frame_indices[tick]
            row_numbers[row, columns.VALUE] = value
            for field in range(rows.shape[1] - columns.VALUE - 1):
                number = numbers[tick, FIRST_VALUE + table.series_count + field]
                row_numbers[row, columns.VALUE + 1 + field] = math.nan if is_skipped else number
            row += 1
    return row


@kernel
def _read_tick(
    table: CellTable, labels: HashTable, label_cells: IntMatrix, text: Bytes, index: int
) -> bool:
    """Set the cells of tick `index` of the scanned frame. Return whether it may be valid."""
    slots, nodes, tick = table.slots, table.tree.nodes, np.uint64(table.tick_count + index)
    makes_tick, has_item = 0, 1 - table.has_wildcard
    for slot in range(len(slots) - 1, -1, -1):  # the filters come first
        node, cell = get_entry(slots, slot, NODE), get_entry(slots, slot, NULL_CELL)
        is_per_item = get_entry(nodes, node, IS_PER_ITEM)
        span = get_entry(table.spans, is_per_item * (index + 1), node)
        start, end = split_span(span)
        if span and get_byte(text, start) != LOWER_N:
            makes_tick |= get_entry(slots, slot, MAKES_TICK)
            has_item |= is_per_item
            kind = get_entry(slots, slot, KIND)
            if kind == SlotKind.LABEL:
                label = find_key_index(labels, text, start, end)
                cell = DEFERRED if label == UNKNOWN else get_entry(label_cells, label, slot)
            else:
                cell = _convert_token(kind, table.epoch_scale, text, start, end)
        if cell == INVALID:
            return False
        table.cells[tick, np.uint64(slot)] = cell
        if cell == DEFERRED:
            entry = table.deferred[table.deferred_count]
            entry[0], entry[1], entry[2], entry[3] = tick, slot, start, end
            table.deferred_count += 1
    return makes_tick & has_item != 0


@inline
def _convert_token(kind: int, epoch_scale: int, text: Bytes, start: int, end: int) -> int:
    """Return the cell of a number or a timestamp, which may be quoted, or else `DEFERRED`."""
    is_quoted = get_byte(text, start) == QUOTE
    start, end = start + is_quoted, end - is_quoted
    if kind == SlotKind.NUMBER:
        cursor, number = parse_float(text, start, POINT)
        cell = np.float64(number).view(np.int64)
        is_negative_zero = cell == columns.MISSING  # JSON's integer -0 has no sign
        return cell if start < cursor == end and not is_negative_zero else DEFERRED  # type: ignore[return-value]
    cursor, count = parse_integer(text, start)
    if kind == SlotKind.INTEGER:
        return count if cursor == end and end - start <= MAX_ID_DIGITS else DEFERRED
    if cursor == end or (cursor != REJECTED and get_byte(text, cursor) == POINT):
        scale = epoch_scale if epoch_scale else _infer_epoch_scale(count)
        return _convert_epoch(count, scale, text, cursor, end)
    minute = parse_minute(text, start) if end - start >= MIN_ISO_TIME_SIZE else REJECTED
    if minute == REJECTED:
        return DEFERRED
    cursor, nanoseconds = parse_seconds(text, start + 16, True)
    return minute + nanoseconds if cursor == end else DEFERRED


@inline
def _convert_epoch(count: int, scale: int, text: Bytes, cursor: int, end: int) -> int:
    """Return the nanoseconds of `count` units and the fraction at `cursor`, or else `DEFERRED`."""
    if float(count) * scale >= 0.99 * MAX_TIMESTAMP:
        return DEFERRED
    if cursor == end:
        return count * scale
    fraction_end, fraction = parse_integer(text, cursor + 1)
    if fraction_end != end or end - cursor > FRACTION_SCALES.size:
        return DEFERRED
    divisor = SECOND // FRACTION_SCALES[end - cursor - 1]
    # The reference path reads a float, which retains every digit only up to this limit.
    is_exact = float(count + 1) * divisor <= 2**52
    return count * scale + fraction * scale // divisor if is_exact else DEFERRED
