"""Encoding of each row's labels as an integer, and the keys that the label combinations get."""

import itertools
import re
import unicodedata

import numpy as np
import pyarrow as pa

from streamts.connectors.files.aliases import SCOPES, split_words
from streamts.connectors.files.arrays import Mask, encode_rows, normalize_label
from streamts.connectors.files.errors import ReadError, format_names, quote_cell
from streamts.connectors.files.inference.columns import ColumnSelection
from streamts.connectors.files.parsers.date_formats import MONTH_PATTERN
from streamts.connectors.files.table_reader import FILE_COLUMN, REPEAT_COLUMN, RowBlock
from streamts.kernels.arrays import Ints, Offsets

KEY_SEPARATOR = ":"
UNLABELED = -1
MAX_SPELLCHECKED_KEYS = 100  # among the symbols of an entire market, some differ only in case
COUNTER_PATTERN = re.compile(rf"(?i)[\W_]*(\d+\)?|(?<![a-z]){MONTH_PATTERN}(?![a-z]))")


class KeyEncoder:
    """Numbers the combinations of labels in order of first appearance, during one pass."""

    def __init__(self, columns: ColumnSelection) -> None:
        self._columns = columns
        self._codes: dict[tuple[str, ...], int] = {}
        self.used_keys: set[int] = set()  # in a wide table, the indices of the keys with ticks
        self._file_ranges: dict[str, tuple[int, int]] = {}  # the first and last time of each label

    def encode_labels(self, block: RowBlock, times: Ints, selected: Mask) -> Offsets:
        """Return the code of each `selected` row of `block`, or `UNLABELED` if it has no label."""
        columns = [block.columns[name] for name in self._columns.labels]
        if not columns:
            return np.zeros(np.count_nonzero(selected), np.int32)
        for name, cells in zip(self._columns.labels, columns, strict=True):
            if pa.types.is_nested(cells.type):
                problem = f"the key column {quote_cell(name)} must be scalar, got {cells.type}"
                raise ReadError(problem, "key")
        # A label that never has a value must not be registered as a series.
        columns = columns if selected.all() else [cells.filter(selected) for cells in columns]
        codes, first_rows = encode_rows(columns)
        texts = (cells.take(first_rows).cast(pa.string()).to_pylist() for cells in columns)
        mapping = np.zeros(codes.max(initial=0) + 1, np.int32)
        mapping[codes[first_rows]] = [self._intern_labels(row) for row in zip(*texts, strict=True)]
        if FILE_COLUMN in self._columns.labels and codes.size:
            label, times = block.columns[FILE_COLUMN][0].as_py(), times[selected]
            bounds = [*self._file_ranges.get(label, ()), int(times.min()), int(times.max())]
            self._file_ranges[label] = min(bounds), max(bounds)
        return mapping.take(codes)

    def build_keys(self, name: str, is_name_explicit: bool, sheet: str) -> list[str]:
        """Return the key of each code and series. A table of one series may have the key `name`.

        A key has any `sheet`, the required labels, and each label that distinguishes more series.
        """
        columns, file_labels = self._columns, self._merge_file_labels()
        rows = [dict(zip(columns.labels, labels, strict=True)) for labels in self._codes]
        for row in rows if file_labels else ():
            row[FILE_COLUMN] = file_labels[row[FILE_COLUMN]]

        def count_series(names: list[str]) -> int:
            return len({tuple(row[name] for name in names) for row in rows})

        used = list(required := columns.required_labels)
        for label in columns.labels:
            is_constant = len({row[label] for row in rows} - {"-"}) < 2  # "-" is a placeholder
            if not is_constant and count_series([*used, label]) > count_series(used):
                used.append(label)
        used = required + sorted(used[len(required) :], key=_rank_label)
        suffixes = [[key] for key in columns.series] if len(columns.series) > 1 else [[]]
        if count_series(used) == 1 and (is_name_explicit or len(suffixes) > 1):
            used = []
        prefix = [sheet] if sheet and FILE_COLUMN not in used else []
        suffixes = [[columns.title, *suffix] for suffix in suffixes] if columns.title else suffixes
        return [
            KEY_SEPARATOR.join([*prefix, *(row[label] for label in used), *suffix]) or name
            for row in (rows if columns.labels else [{}])
            for suffix in suffixes
        ]

    def _intern_labels(self, cells: tuple[str | None, ...]) -> int:
        labels = tuple(map(normalize_label, cells))
        symbol = self._columns.symbol
        if symbol and not labels[self._columns.labels.index(symbol)]:
            return UNLABELED
        return self._codes.setdefault(labels, len(self._codes))

    def _merge_file_labels(self) -> dict[str, str]:
        """Merge file labels that differ only in numbers or months, unless their times overlap."""
        groups: dict[str, list[str]] = {}
        for label in sorted(self._file_ranges, key=self._file_ranges.__getitem__):
            groups.setdefault(COUNTER_PATTERN.sub("", label), []).append(label)
        merged: dict[str, str] = {}
        for stem, labels in groups.items():
            ranges = itertools.pairwise(self._file_ranges[label] for label in labels)
            is_sequence = len(labels) > 1 and all(a[1] <= b[0] and a != b for a, b in ranges)
            merged |= {label: stem if is_sequence else label for label in labels}
        return merged


def reject_misspelled_keys(keys: list[str], labels: list[str]) -> None:
    """Raise `ReadError` if two `keys` differ only in case, width or a trailing period."""
    if len(keys) > MAX_SPELLCHECKED_KEYS:
        return
    spellings: dict[str, str] = {}
    for key in keys:
        folded = re.sub(rf"\.($|(?={KEY_SEPARATOR}))", "", unicodedata.normalize("NFKC", key))
        if (other := spellings.setdefault(folded.casefold(), key)) != key:
            problem = f"{format_names([other, key])} may be two spellings of one series"
            choice = labels[0] if len(labels) == 1 else labels
            raise ReadError(f"{problem} (an explicit key keeps both)", "key", [choice])


def _rank_label(name: str) -> tuple[int, str]:
    """Return the sort key of the column `name`, so that keys do not depend on the column order."""
    ranks = [index for index, word in enumerate(SCOPES) if word in split_words(name)]
    return len(SCOPES) if name == REPEAT_COLUMN else max(ranks, default=-1), name
