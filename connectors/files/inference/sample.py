"""The sampled columns from which roles are inferred, and their statistics."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from streamts.connectors.files import aliases, arrays
from streamts.connectors.files.errors import CellError
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.parsers.date_cells import MISSING_TIME, DateCells
from streamts.connectors.files.parsers.date_formats import MONTH_PATTERN
from streamts.connectors.files.parsers.date_parser import DOTTED_CLOCK_REWRITE
from streamts.connectors.files.parsers.number_parser import (
    QUANTITY_PATTERN,
    NumberParser,
    detect_decimal,
    find_unit,
    strip_unit,
)
from streamts.connectors.files.parsers.time_parser import TimeParser
from streamts.connectors.files.parsers.time_parts import TimeJoiner
from streamts.durations import is_plausible_epoch
from streamts.kernels.arrays import Ints, Vector

type Sample = list[Column]
type RowPairs = tuple[Ints, Ints]
"""The indices of consecutive rows of one series: the earlier rows, and the later rows."""

PARTIAL_DATE_PATTERN = rf"\d+[-/. ]+{MONTH_PATTERN}|{MONTH_PATTERN}[-/. ]+\d+"
MAX_SHORT_NAME_WORDS = 3
MAX_CODES = 8  # more distinct numbers are usually a measurement


class Column:
    """The sampled `cells` of the column `name`. An `is_` attribute describes most of its cells."""

    def __init__(self, name: str, cells: pa.Array) -> None:
        self.name, self.cells, self.words = name, cells, aliases.split_words(name)
        self.stem = "".join(self.words)
        self.text = arrays.trim_cells(arrays.convert_to_text(cells))
        self.count = len(cells) - self.text.null_count
        self.codes: Ints = self.text.dictionary_encode("encode").indices.to_numpy()
        self.distinct_count = len(self.text.drop_null().unique())
        self.has_repeats = self.distinct_count <= self.count / 2
        self.is_unique = self.distinct_count == self.count > 1
        self.is_sparse = self.count < 0.9 * len(cells)
        self.is_constant = False  # whether `Sampler` found no series in which it changes
        self.is_mostly_absent = False  # whether `Sampler` found it nearly always empty or zero
        is_typed = arrays.is_numeric(cells)
        has_units = not (is_typed or self.has_word(aliases.LABELS))
        has_units = has_units and self.matches(QUANTITY_PATTERN) and not self._has_dates
        self.unit = find_unit(self.text) if has_units else ""
        text = strip_unit(self.text, self.unit)
        parser = NumberParser("." if is_typed else detect_decimal(text) or ".")
        self.numbers = parser.parse_cells(cells if is_typed else text)
        number_count = int(np.isfinite(self.numbers).sum())
        self.is_numeric = is_typed or has_units or number_count > self.count / 2
        self.is_integer = bool(self.count and pc.all(pc.ascii_is_decimal(self.text)).as_py())

    def has_word(self, *word_lists: Iterable[str]) -> bool:
        return any(not set(self.words).isdisjoint(words) for words in word_lists)

    def has_word_in_short_name(self, *word_lists: Iterable[str]) -> bool:
        """Like `has_word`, but False for a long name, where one word does not imply a role."""
        return len(self.words) <= MAX_SHORT_NAME_WORDS and self.has_word(*word_lists)

    def matches(self, pattern: str, min_fraction: float = 0.501) -> bool:
        return arrays.match_most_cells(self.text, pattern, min_fraction)

    @cached_property
    def is_closed_set(self) -> bool:
        """Whether the values are few, or all recur. A measurement has values that occur once."""
        single_count = np.count_nonzero(np.bincount(self.codes) == 1)
        return self.has_repeats and bool(self.distinct_count <= MAX_CODES or single_count <= 1)

    @cached_property
    def is_epoch(self) -> bool:
        numbers = self.numbers[np.isfinite(self.numbers)]
        return bool(numbers.size) and is_plausible_epoch(int(np.median(numbers.clip(0, 1e20))))

    @cached_property
    def is_date(self) -> bool:
        return not self.is_numeric and self._has_dates

    @cached_property
    def is_date_only(self) -> bool:
        has_clock = self.dates.match_formats(lambda date_format: "H" in date_format.fields)
        has_clock &= ~arrays.match_cells(self.text, r".* 00:00:00(\.0+)?")
        is_date = self.is_date or self.matches(r"\d{8}")
        return bool(is_date and has_clock.sum() < self.count / 2)

    @cached_property
    def dates(self) -> DateCells:
        return DateCells(pc.replace_substring_regex(self.text, *DOTTED_CLOCK_REWRITE))

    @cached_property
    def _has_dates(self) -> bool:
        valid_count = self.dates.find_valid_cells().sum()
        return bool(valid_count > self.count / 2 or self.matches(PARTIAL_DATE_PATTERN))

    @cached_property
    def is_counter(self) -> bool:
        return self.is_integer and self.count > 1 and bool((np.diff(self.numbers) > 0).all())

    def compute_log_changes(self, pairs: RowPairs) -> Vector:
        logs = np.log(np.where(self.numbers > 0, self.numbers, np.nan))
        return logs[pairs[1]] - logs[pairs[0]]


def get_names(columns: Iterable[Column]) -> list[str]:
    return [column.name for column in columns]


def drop_columns(sample: Sample, dropped: Sequence[Column]) -> Sample:
    return [column for column in sample if column not in dropped]


def find_best_matches(columns: Sample, names: Sequence[str]) -> Sample:
    """Return the `columns` that have the first of the normalized `names` that any column has."""
    matches = ([column for column in columns if column.stem == name] for name in names)
    return next(filter(None, matches), [])


def parse_sample_times(columns: Sample, options: ReadOptions) -> Vector:
    """Return the nanoseconds of the time `columns`, or else the rank of first appearance.

    If the sample leaves the date order open, use the one with the shorter span.
    """
    cells = TimeJoiner().join_columns({column.name: column.cells for column in columns})
    for date_orders in [options.date_order], ["dmy", "mdy"]:
        try:
            parsers = (TimeParser(replace(options, tz="UTC", date_order=o)) for o in date_orders)
            parsed = [parser.parse_cells(cells) for parser in parsers]
        except CellError:  # the main pass raises it again, with the line number
            continue
        if results := [
            np.where(t != MISSING_TIME, t, np.nan) for t in parsed if (t != MISSING_TIME).any()
        ]:
            return min(results, key=lambda t: (np.isnan(t).sum(), np.nanmax(t) - np.nanmin(t)))
    return Column("", cells).codes.astype(float)


def find_consecutive_rows(times: Vector, labels: Sample) -> RowPairs:
    """Return the index of each row that has a successor with equal `labels`, and the successor."""
    codes = np.array([np.zeros(times.size), *(label.codes for label in labels)])
    order = np.lexsort([times, *codes])
    previous, current = order[:-1], order[1:]
    is_same_series = (codes[:, previous] == codes[:, current]).all(axis=0)
    return previous[is_same_series], current[is_same_series]


def count_distinct_rows(columns: Sample, *others: ArrayLike) -> int:
    """Return the number of distinct combinations of the cells of `columns` and `others`."""
    return arrays.encode_rows([*others, *(column.codes for column in columns)])[1].size


def compute_mean_distance(a: Vector, b: Vector | float) -> float:
    """Return the mean of the finite `abs(a - b)`, or NaN if there is none."""
    distances = np.abs(a - b)[np.isfinite(a - b)]
    return float(distances.mean()) if distances.size else np.nan
