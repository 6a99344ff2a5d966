"""Conversion of one layout's raw ticks to rows of a tick matrix, on the reference path.

Until the decoder assigns receive times, RECEIVE_TIME holds the index of a row's frame, and TIME is
MISSING if the tick has no timestamp.
"""

import hashlib
import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamts.connectors import fields
from streamts.connectors.tick_fields import compute_mid, parse_field
from streamts.connectors.websocket.keys import IGNORED_KEY, SymbolTable
from streamts.connectors.websocket.layout import (
    SKIP_FIELD,
    MessageLayout,
    RawTick,
    ValueRule,
    require_field,
)
from streamts.connectors.websocket.tick_matrix import MISSING, Row

MAX_ID_DIGITS = 18  # every integer with this many digits fits in an int64


@dataclass
class RowOptions:
    """The settings that all layouts of a source share."""

    symbol_table: SymbolTable
    unit: fields.TimeUnit | None = None
    has_consecutive_ids: bool = False  # whether each key's IDs increase by one in channel 0
    lower_bound: float = -math.inf  # exclusive, for values
    localize: fields.Localizer | None = None


class RowBuilder:
    """Builds the rows of `layout`, with a column for each of `field_names`.

    Only the ticks of channel 0 have a value, so that a key's value has a single meaning.
    """

    def __init__(
        self, layout: MessageLayout, channel: int, field_names: Sequence[str], options: RowOptions
    ) -> None:
        self.layout, self.channel, self.options = layout, channel, options
        self.field_names = field_names
        self.id_count = int(options.has_consecutive_ids and not channel)
        """The number of IDs that a tick without a count aggregates."""
        self._is_list = len(layout.key_suffixes) > 1

    def build_tick_rows(self, tick: RawTick, frame_index: int, errors: list[str]) -> list[Row]:
        """Return a row for each series of `tick`. Append the errors that do not invalidate it."""
        options, key_index = self.options, 0
        if "key" in tick:
            key_index = options.symbol_table.get_key_index(require_field(tick, "key"))
        if key_index == IGNORED_KEY:
            return []
        is_skipped = tick.get(SKIP_FIELD) in self.layout.skip_labels
        numbers = {} if is_skipped else self._parse_numbers(tick, errors)
        values, field_values = self._select_outputs(numbers)
        time, id, id_count = MISSING, MISSING, self.id_count
        if "id" in tick:
            id = parse_id(require_field(tick, "id"))
        if "count" in tick:
            id_count = parse_id(tick["count"])
        if "time" in tick:
            raw_time = require_field(tick, "time")
            time = fields.parse_timestamp(raw_time, options.unit, options.localize, key_index)
        rows: list[Row] = []
        for series_key, value in enumerate(values, key_index):
            is_tick = not (math.isnan(value) if self._is_list else is_skipped)
            integers = id, id_count, self.channel, is_tick, time, series_key, frame_index
            rows.append((integers, [value, *field_values]))
            id_count = 0  # count each gap once
        return rows

    def _parse_numbers(self, tick: RawTick, errors: list[str]) -> dict[str, float]:
        """Return the values and fields that `tick` has. Append the errors of single numbers."""
        layout, numbers = self.layout, {}
        is_optional = layout.value_rule is not ValueRule.REQUIRED
        can_lack_value = self._is_list or (is_optional and layout.has_numbers(tick))
        for name in layout.value_names:
            try:
                if tick[name] is not None or not can_lack_value:
                    numbers[name] = self._parse_value(require_field(tick, name))
            except ValueError as error:
                if not self._is_list:
                    raise
                errors.append(str(error))
        for field_name, name in layout.field_columns.items():
            try:
                if name not in layout.value_names:
                    labels, raw = layout.label_tables.get(name), tick[name]
                    numbers[name] = labels.parse(raw) if labels else parse_field(field_name, raw)
            except ValueError as error:
                errors.append(str(error))
        return numbers

    def _parse_value(self, raw_value: Any) -> float:
        if (value := fields.parse_number(raw_value)) <= (lower_bound := self.options.lower_bound):
            raise ValueError(f"price must be greater than {lower_bound:g}, got {value}")
        return value

    def _select_outputs(self, numbers: dict[str, float]) -> tuple[list[float], list[float]]:
        """Return the value of each series, and the fields. A missing number is NaN."""

        def get_field(name: str) -> float:
            return numbers.get(self.layout.field_columns.get(name, ""), math.nan)

        values = [numbers.get(name, math.nan) for name in self.layout.value_names]
        if self.channel:
            values = [math.nan]
        elif self.layout.value_rule is ValueRule.MID_IF_ABSENT and math.isnan(values[0]):
            values = [compute_mid(get_field("bid"), get_field("ask"))]
        elif len(values) > 1 and not self._is_list:
            values = [compute_mid(*values)]
        return values, [*map(get_field, self.field_names)]


def parse_id(id: Any) -> int:
    """Convert `id` to an int64: an integer or a string of digits by value, any other by hash."""
    if type(id) is str and id.isdecimal() and len(id) <= MAX_ID_DIGITS:
        return int(id)
    if type(id) is int and MISSING <= id < -MISSING:
        return id
    if type(id) not in (int, str):
        raise ValueError(f"id must be an integer or a string, got {reprlib.repr(id)}")
    return int.from_bytes(hashlib.blake2b(str(id).encode(), digest_size=8).digest(), signed=True)
