"""The reader for InfluxDB's line protocol, which gives a row for each numeric field of a line."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files.arrays import get_validity_mask, match_cells
from streamts.connectors.files.errors import quote_cell
from streamts.connectors.files.formats.byte_stream import InputFile
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.table_reader import (
    RowBlock,
    SpecGetter,
    TableReader,
    create_line_locator,
)
from streamts.kernels.arrays import Ints

_TOKEN, _STRING = r'(?:[^\\ ,="]|\\.)+', r'"(?:[^\\"]|\\.)*"'
_FIELD = rf"{_TOKEN}=(?:[-+.\w]+|{_STRING})"
POINT_PATTERN = (
    rf"^(?P<series>{_TOKEN}(?:,{_TOKEN}={_TOKEN})*) "
    rf"(?P<fields>{_FIELD}(?:,{_FIELD})*) (?P<time>-?\d+)\s*$"
)
NUMERIC_FIELD_PATTERN = r"^(?P<name>.+)=(?P<value>[-+.\d][-+.\deE]*)[iu]?$"
COMMENT_PATTERN = r"\s*(#.*|CREATE .*)?"  # an export starts with the statement for its database


def is_line_protocol(head: str) -> bool:
    lines = (line for line in head.split("\n") if not re.fullmatch(COMMENT_PATTERN, line))
    return bool(re.match(POINT_PATTERN, next(lines, "")))


class LineProtocolReader(TableReader):
    """The key of a row is its measurement, tags and field, such as "cpu,host=a:load"."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file, self._options, self.names = file, options, ["time", "key", "value"]

    def read_blocks(self, names: Sequence[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        first_line = 1
        for chunk, progress in self._file.read_chunks():
            lines = pa.array(chunk.decode().split("\n"), pa.string())
            points = pc.extract_regex(lines, POINT_PATTERN)
            is_point = get_validity_mask(points)
            invalid = np.flatnonzero(~(is_point | match_cells(lines, COMMENT_PATTERN)))
            for index in invalid[:1]:
                problem = f"{quote_cell(lines[index])} is not a point with a time in line protocol"
                self._options.require_skip_bad(f"line {first_line + index}: {problem}")
            columns, rows = _split_fields(points.filter(is_point))
            locate_row = create_line_locator(first_line + np.flatnonzero(is_point)[rows])
            if rows.size or invalid.size:
                yield RowBlock({n: columns[n] for n in names}, locate_row, progress, invalid.size)
            first_line += len(lines) - 1


def _sort_tags(series: str) -> str:
    measurement, *tags = re.split(r"(?<!\\),", series)
    return ",".join([measurement, *sorted(tags)])


def _split_fields(points: pa.StructArray) -> tuple[dict[str, pa.Array], Ints]:
    """Return the columns of the numeric fields of `points`, and the index of each field's point."""
    series, fields, times = points.flatten()
    # Remove the strings, and mark the commas that are not escaped.
    fields = pc.replace_substring_regex(fields, _STRING, "")
    fields = pc.split_pattern(pc.replace_substring_regex(fields, r"([^\\]),", "\\1\n"), "\n")
    numeric = pc.extract_regex(fields.flatten(), NUMERIC_FIELD_PATTERN)
    rows = pc.list_parent_indices(fields).filter(numeric.is_valid())
    names, values = numeric.drop_null().flatten()
    encoded = series.dictionary_encode()
    series = pa.array(map(_sort_tags, encoded.dictionary.to_pylist()), pa.string())
    keys = pc.binary_join_element_wise(series.take(encoded.indices.take(rows)), names, ":")
    return {"time": times.take(rows), "key": keys, "value": values}, rows.to_numpy()
