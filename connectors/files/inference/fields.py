"""The fields that a table offers beside its values: size, side, quotes and other numbers."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import aliases, arrays
from streamts.connectors.files.errors import CellError
from streamts.connectors.files.inference.sample import (
    Column,
    Sample,
    compute_mean_distance,
    find_best_matches,
    parse_sample_times,
)
from streamts.connectors.files.inference.value_columns import Series, pair_quotes
from streamts.connectors.files.options import ReadOptions
from streamts.durations import HOUR
from streamts.graph.arrow.ticks import RECEIVED, TICK_SCHEMA
from streamts.kernels.arrays import Vector

type Fields = dict[str, list[str | None]]
"""For each field name, the column of each series, or None for a series that lacks the field."""

SIDE = "side"  # like RECEIVED, it is not parsed as a number
SIGNS = {"buy": 1, "b": 1, "1": 1, "+1": 1, "1.0": 1, "sell": -1, "s": -1, "-1": -1, "-1.0": -1}
FIELD_WORDS = {*aliases.SIZES, *aliases.SIDES, *aliases.BIDS, *aliases.ASKS, "price"}
PARTIAL_SIZE_WORDS = [*aliases.BIDS, *aliases.ASKS, "buy", "sell", "quote", "24h"]
MAX_LOCAL_DELAY = HOUR // 6  # a "local time" that differs by more is in another time zone


class SideParser:
    """Parses the column `name` to +1 if the buyer was the aggressor, or else to -1."""

    def __init__(self, name: str) -> None:
        name = aliases.normalize_name(name)
        is_maker = "maker" in name or name == "m"
        signs = {text: -sign for text, sign in SIGNS.items()} | {"0": 1} if is_maker else SIGNS
        true_sign = 1 if "buy" in name and not is_maker else -1
        self._signs = signs | {"true": true_sign, "false": -true_sign}

    def parse_cells(self, cells: pa.Array) -> Vector:
        """Return the sign of each of `cells`, or NaN."""
        encoded = pc.dictionary_encode(cells, "encode")
        text = pc.utf8_lower(arrays.trim_cells(arrays.convert_to_text(encoded.dictionary)))
        signs = np.array([self._signs.get(cell, np.nan) for cell in text.to_pylist()], float)
        return signs[np.asarray(encoded.indices)]

    def create_error(self, cells: pa.Array, row: int) -> CellError:
        return CellError(row, "is not a side: expected buy, sell, 1 or -1", "skip_bad", True)


def find_fields(
    sample: Sample,
    series: dict[str, Series],
    explicit: dict[str, Column],
    times: Vector,
    options: ReadOptions,
) -> Fields:
    """Return every field of `sample`: by column name, by standard name, and those of `explicit`."""
    numeric = [column for column in sample if column.is_numeric or not column.count]
    shared = {c.name: c for c in numeric if c.name not in TICK_SCHEMA.names}
    for column in reversed(sample):
        if column.has_word(aliases.RECEIPTS) and (column.is_date or column.is_epoch):
            delay = compute_mean_distance(times, parse_sample_times([column], options))
            if delay < MAX_LOCAL_DELAY or not column.has_word(["local"]):
                shared[RECEIVED] = column
    groups = defaultdict[str, Sample](list)  # "Volume AAPL" belongs to the series "AAPL"
    for column in sample:
        groups["".join(word for word in column.words if word not in FIELD_WORDS)].append(column)
    by_series = []
    for key, values in series.items():
        group = groups[aliases.normalize_name(key)] if len(series) > 1 else sample
        by_series.append(shared | _find_standard_fields(group, values, len(series) > 1) | explicit)
    return {
        field: [columns[field].name if field in columns else None for columns in by_series]
        for field in set[str]().union(*by_series)
    }


def _find_standard_fields(group: Sample, values: Series, is_wide: bool) -> dict[str, Column]:
    """Return the column of each standard field of the series `values`, among those of `group`."""
    numeric = [column for column in group if column.is_numeric]
    sizes = [column for column in numeric if column.has_word(aliases.SIZES)]
    totals = [column for column in sizes if not column.has_word(PARTIAL_SIZE_WORDS)]
    quotes = [values] if len(values) == 2 else pair_quotes(numeric)
    matches = {
        "size": find_best_matches(numeric, aliases.SIZES)
        or [column for column in totals if is_wide or column.words[0] == "volume"],
        SIDE: find_best_matches(group, aliases.SIDES)
        or [c for c in group if c.matches("buy|sell")],
        "bid": [bid for bid, _ in quotes],
        "ask": [ask for _, ask in quotes],
        "bid_size": [column for column in sizes if column.has_word(aliases.BIDS)],
        "ask_size": [column for column in sizes if column.has_word(aliases.ASKS)],
    }
    if len(values) == 1 and not is_wide and "".join(c.name for c in group + values).isdecimal():
        # There is no header, as in Binance's dumps.
        matches["size"] = [c for c in numeric if int(c.name) == int(values[0].name) + 1]
        matches[SIDE] += [column for column in group if column.matches("true|false")]
    return {field: columns[0] for field, columns in matches.items() if columns}
