"""The reader for several files with the same columns, as one table."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa

from streamts.connectors.files.errors import (
    NoRowsError,
    ReadError,
    format_names,
    label_errors,
)
from streamts.connectors.files.formats.byte_stream import InputFile
from streamts.connectors.files.formats.containers import strip_suffixes
from streamts.connectors.files.table_reader import (
    FILE_COLUMN,
    RowBlock,
    SpecGetter,
    TableReader,
)

# The parts of a path that identify a day or a partition, and not a series.
PARTITION_PATTERN = re.compile(
    r"(?i)[-_. ]*(?<!\d)((19|20)\d\d[-_./]?[01]\d([-_./t ]?\d\d){1,4}"
    r"|\d\d[-_.]\d\d[-_.](19|20)\d\d)(?!\d)|\bpart[-_]?\d[^/]*"
)


class ConcatenatedReader(TableReader):
    """Reads `files` in turn. If their names differ by more than a date, adds `FILE_COLUMN`.

    `open_reader` takes a file and the column names of the first file.
    """

    def __init__(
        self, files: list[InputFile], open_reader: Callable[[InputFile, list[str]], TableReader]
    ) -> None:
        self._files, self._open_reader = files, open_reader
        self._labels = _build_file_labels(files)
        self._columns: list[str] = []  # those of the first file
        if not (first := next((reader for _, reader in self._open_readers()), None)):
            raise NoRowsError("no file has data rows")
        self._columns, self.prefers_decimal_point = first.names, first.prefers_decimal_point
        self.title_rows = first.title_rows
        self.names = [FILE_COLUMN] * bool(self._labels) + first.names
        self.notes = [f"{len(files):,} {'sheets' if files[0].sheet else 'files'}"]

    def read_blocks(self, names: Sequence[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        for index, reader in self._open_readers():
            file, error = self._files[index], None
            if missing := [n for n in self._columns if n in names and n not in reader.names]:
                problem = f"{file.label}: there is no column {format_names(missing)}, unlike in "
                error = ReadError(problem + self._files[0].label, "sheet" if file.sheet else None)
            # A block needs one of the file's own columns, which gives its row count.
            present = [name for name in names if name in reader.names] or reader.names[:1]
            with label_errors(file.label):
                for block in reader.read_blocks(present, get_spec):
                    row_count = len(block.columns[present[0]])
                    columns = dict.fromkeys(names, pa.nulls(row_count, pa.string())) | block.columns
                    if self._labels:
                        columns[FILE_COLUMN] = pa.repeat(self._labels[index], row_count)
                    yield RowBlock(
                        columns,
                        partial(_locate_row, file, block),
                        (index + block.progress) / len(self._files),
                        block.skipped_count,
                        error,
                        {row: f"{file.label}: {line}" for row, line in block.sections.items()},
                    )

    def find_all_columns(self) -> list[str]:
        return list({name: None for _, reader in self._open_readers() for name in reader.names})

    def find_unrelated_file(self) -> InputFile | None:
        """Return the first file that shares at most one column with the first file, if any."""
        for index, reader in self._open_readers():
            if len(set(reader.names) & set(self._columns)) < min(2, len(self._columns)):
                return self._files[index]
        return None

    def has_shared_columns(self, names: list[str]) -> bool:
        """Return whether every file has those of the columns `names` that the first file has."""
        required = set(names) & set(self._columns)
        return all(required <= set(reader.names) for _, reader in self._open_readers())

    def _open_readers(self) -> Iterator[tuple[int, TableReader]]:
        """Yield the index and the reader of each file that has rows."""
        for index, file in enumerate(self._files):
            with suppress(NoRowsError), label_errors(file.label):
                yield index, self._open_reader(file, self._columns)


def _locate_row(file: InputFile, block: RowBlock, row: int) -> str:
    return f"{file.label}: {block.locate_row(row)}"


def _build_file_labels(files: list[InputFile]) -> list[str]:
    """Return the path of each file without dates and shared directories, or [] if all are equal."""
    paths = [PARTITION_PATTERN.sub("", f"{strip_suffixes(f.name)}/{f.sheet}") for f in files]
    parts = [[part.strip("-_. ") for part in path.split("/")] for path in paths]
    shared = set.intersection(*map(set, parts))
    labels = ["/".join(part for part in path if part and part not in shared) for path in parts]
    return labels if len(set(labels)) > 1 else []
