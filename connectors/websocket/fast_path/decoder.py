"""The Python side of the fast path: a layout's slots, and the conversion of deferred tokens."""

import math
import struct
from collections.abc import Callable, Hashable
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamts.connectors import fields
from streamts.connectors.tick_fields import parse_field
from streamts.connectors.websocket.fast_path import cells as kernels
from streamts.connectors.websocket.fast_path.cells import DEFERRED, INVALID, CellTable, SlotKind
from streamts.connectors.websocket.fast_path.json_scanner import PADDING, STACK_SHAPE
from streamts.connectors.websocket.fast_path.path_tree import ABSENT, build_path_tree
from streamts.connectors.websocket.layout import SKIP_FIELD, ValueRule
from streamts.connectors.websocket.rows import RowBuilder, parse_id
from streamts.connectors.websocket.tick_matrix import MISSING, VALUE
from streamts.durations import EPOCH_UNITS
from streamts.graph.arrow.key_table import KeyTable
from streamts.kernels.arrays import Bytes, IntMatrix, Ints

CAPACITY = 8_192  # ticks in one call, and so in one frame
MAX_CACHED_LABELS, MAX_CACHED_LABEL_SIZE = 1 << 17, 128


class FrameText(NamedTuple):
    """Frames as the scanner takes them, and which of them have been decoded."""

    data: bytes
    sizes: Ints
    is_decoded: Bytes


class Slot(NamedTuple):
    path: fields.FieldPath | None
    kind: SlotKind
    convert: Callable[[Any], int | float]  # raises `ValueError` for an invalid JSON value
    default: int | float | None = None  # of a null or absent token, or None to call `convert`
    makes_tick: bool = False
    is_bounded: bool = False


def join_frames(frames: list[bytes]) -> FrameText:
    """Return the text of `frames`. A frame that is not valid UTF-8 is empty, and so is rejected."""
    data = b"\0".join([*frames, PADDING])
    if not (data.isascii() or _is_utf8(data)):
        return join_frames([frame if _is_utf8(frame) else b"" for frame in frames])
    sizes = np.fromiter(map(len, frames), np.int64, len(frames))
    return FrameText(data, sizes, np.zeros(len(frames), np.uint8))


def load_kernels() -> None:
    KeyTable([])
    for entry_point in kernels.read_cells, kernels.write_rows:
        entry_point.entry  # noqa: B018 (the attribute access compiles the kernel)


class FastDecoder:
    """Decodes the frames that match the layout of `builder`, to the rows that `builder` gives.

    The constructor raises `ValueError` for paths that the scanner does not support. The key of each
    symbol is cached, so a change of the symbols requires a new decoder.
    """

    def __init__(self, builder: RowBuilder) -> None:
        self._slots = slots = _build_slots(builder)
        paths = [tuple(slot.path.segments) if slot.path else None for slot in slots]
        tree, nodes = build_path_tree(dict.fromkeys(filter(None, paths)))
        slot_rows = [
            (
                nodes[path] if path else ABSENT,
                slot.kind,
                _convert_null(slot),
                slot.makes_tick,
                slot.is_bounded,
            )
            for slot, path in zip(slots, paths, strict=True)
        ]
        self._series_count = len(builder.layout.key_suffixes)
        self._row_size = VALUE + 1 + len(builder.field_names)
        self._table = CellTable(
            tree=tree,
            slots=np.array(slot_rows, np.int64),
            channel=builder.channel,
            series_count=self._series_count,
            epoch_scale=EPOCH_UNITS.get(builder.options.unit or "", 0),
            lower_bound=builder.options.lower_bound,
            has_wildcard=any("*" in path for path in nodes),
            stack=STACK_SHAPE,
            spans=(1 + CAPACITY, len(tree.nodes)),
            frame_indices=CAPACITY,
            cells=(CAPACITY, len(slots)),
            deferred=(CAPACITY * len(slots), 4),
        )
        self._cells, self._deferred = self._table.cells, self._table.deferred
        self._labels, self._label_indices = KeyTable([]), dict[bytes, int]()
        self._label_cells = np.full((1, len(slots)), DEFERRED)

    def decode_rows(self, text: FrameText) -> list[IntMatrix]:
        """Return the rows of the frames that it accepts, and flag those in `text.is_decoded`."""
        data, sizes, is_decoded = np.frombuffer(text.data, np.uint8), text.sizes, text.is_decoded
        table, parts, frame = self._table, [], 0
        while frame < len(sizes):
            labels = self._labels.table, self._label_cells
            frame = kernels.read_cells.entry(table, *labels, data, sizes, is_decoded, frame)
            if deferred_count := table.deferred_count:
                self._convert_deferred(text.data, self._deferred[:deferred_count].tolist())
            if tick_count := table.tick_count:
                rows = np.empty((tick_count * self._series_count, self._row_size), np.int64)
                if row_count := kernels.write_rows.entry(table, is_decoded, rows):
                    parts.append(rows if row_count == len(rows) else rows[:row_count])
        return parts

    def _convert_deferred(self, data: bytes, deferred: list[list[int]]) -> None:
        cells, invalid_tick = self._cells, None
        labels: dict[tuple[bytes, int], int] = {}
        for tick, index, start, end in deferred:
            # A tick's key is last. Looking it up adds it, which an invalid tick must not do.
            if tick == invalid_tick:
                continue
            slot, token = self._slots[index], data[start:end]
            cells[tick, index] = cell = _convert_value(slot, msgspec.json.decode(token))
            if cell == INVALID:
                invalid_tick = tick
            if slot.kind is SlotKind.LABEL and len(token) <= MAX_CACHED_LABEL_SIZE:
                labels[token, index] = cell
        if labels:
            self._cache_labels(labels)

    def _cache_labels(self, labels: dict[tuple[bytes, int], int]) -> None:
        """Store the cell of each token and slot index, so that the kernel finds it."""
        indices, new_tokens = self._label_indices, []
        for (token, slot_index), cell in labels.items():
            if token not in indices:
                if len(indices) == MAX_CACHED_LABELS:
                    continue
                if len(indices) == len(old_cells := self._label_cells):
                    self._label_cells = np.vstack([old_cells, np.full_like(old_cells, DEFERRED)])
                indices[token] = len(indices)
                new_tokens.append(token.decode())
            self._label_cells[indices[token], slot_index] = cell
        if new_tokens:
            self._labels.extend(new_tokens)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _build_slots(builder: RowBuilder) -> list[Slot]:
    """Return the slots in the order of their indices in `cells`."""
    layout, options, paths = builder.layout, builder.options, builder.layout.paths
    is_optional = layout.value_rule is not ValueRule.REQUIRED
    absent_number = Slot(None, SlotKind.NUMBER, float, math.nan)

    def parse_time(time: Any) -> int:
        return fields.parse_timestamp(time, options.unit, options.localize and _reject_local_time)

    def create_slot(name: str, kind: SlotKind, convert: Any, default: int) -> Slot:
        is_required = name in paths and name not in layout.optional_names
        return Slot(paths.get(name), kind, convert, None if is_required else default)

    def create_value_slot(name: str) -> Slot:
        default = math.nan if is_optional or len(layout.key_suffixes) > 1 else None
        return Slot(paths[name], SlotKind.NUMBER, fields.parse_number, default, True, True)

    def create_field_slot(field_name: str) -> Slot:
        if (name := layout.field_columns.get(field_name)) is None:
            return absent_number
        if labels := layout.label_tables.get(name):
            return Slot(paths[name], SlotKind.LABEL, labels.parse, math.nan, is_optional)
        return Slot(
            paths[name],
            SlotKind.NUMBER,
            lambda v: parse_field(field_name, v),
            math.nan,
            is_optional,
        )

    quote, values = [absent_number] * 2, [*map(create_value_slot, layout.value_names)]
    if len(values) > len(layout.key_suffixes):  # a bid and an ask, whose mid is the value
        quote, values = values, [absent_number]
    elif layout.value_rule is ValueRule.MID_IF_ABSENT:
        quote = [create_field_slot("bid"), create_field_slot("ask")]
    return [
        create_slot("key", SlotKind.LABEL, options.symbol_table.get_key_index, 0),
        Slot(paths.get(SKIP_FIELD), SlotKind.LABEL, lambda label: label in layout.skip_labels),
        create_slot("time", SlotKind.TIMESTAMP, parse_time, MISSING),
        create_slot("id", SlotKind.INTEGER, parse_id, MISSING),
        create_slot("count", SlotKind.INTEGER, parse_id, builder.id_count),
        *quote,
        *values,
        *map(create_field_slot, builder.field_names),
        *(_create_filter_slot(path, choices) for path, choices in layout.filters),
    ]


def _create_filter_slot(path: fields.FieldPath, choices: list[Any]) -> Slot:
    return Slot(path, SlotKind.LABEL, choices.index)


def _convert_null(slot: Slot) -> int:
    return _convert_value(slot, None) if slot.default is None else _encode_cell(slot.default)


def _convert_value(slot: Slot, value: Any) -> int:
    try:
        return _encode_cell(slot.convert(value))
    except ValueError:
        return INVALID


def _encode_cell(number: int | float) -> int:
    cell = struct.unpack("q", struct.pack("d", number))[0] if type(number) is float else int(number)
    return INVALID if cell == DEFERRED else cell


def _reject_local_time(local_time: datetime, series: Hashable) -> datetime:
    # Resolving a local time is stateful, so it cannot be repeated if the frame is then rejected.
    raise ValueError("a local time requires the reference path")
