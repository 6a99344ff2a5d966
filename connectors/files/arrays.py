"""Conversion and pattern matching of Arrow arrays of cells."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Mask = NDArray[np.bool_]

NULL_PATTERN = (
    r"(?i)^(|n/?[ad]|n/e|n\.[ad]\.|#n/a|<na>|nan|nat|null|none|nil|unknown|unavailable"
    r"|undefined|\\n|[-–—:./]+)$"  # noqa: RUF001
)


def normalize_array(column: Any) -> pa.Array:
    """Return `column` as one array, with dictionaries decoded and every text type as `string`."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return normalize_array(column.dictionary).take(column.indices)
    if column.type in (pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    return column


def build_array(cells: Any) -> pa.Array:
    """Convert Python objects to an array. If `cells` has mixed types, convert them to strings."""
    try:
        return normalize_array(pa.array(cells, from_pandas=True))
    except pa.ArrowException, OverflowError, TypeError:
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def convert_to_text(cells: pa.Array) -> pa.Array:
    """Cast `cells` to strings, or to nulls if they are nested or binary."""
    is_scalar = is_text(cells) or is_numeric(cells) or pa.types.is_primitive(cells.type)
    return cells.cast(pa.string()) if is_scalar else pa.nulls(len(cells), pa.string())


def concat_cells(parts: list[pa.Array]) -> pa.Array:
    """Concatenate `parts`. If their types differ, convert them to strings."""
    parts = [normalize_array(part) for part in parts]
    if len({part.type for part in parts}) > 1:
        parts = [convert_to_text(part) for part in parts]
    return pa.concat_arrays(parts)


def encode_rows(columns: Sequence[pa.Array]) -> tuple[NDArray[np.integer], NDArray[np.int64]]:
    """Return a small code for each row of `columns`, and the rows where a code first occurs."""
    codes, *others = (pc.dictionary_encode(cells, "encode").indices.to_numpy() for cells in columns)
    for indices in others:
        combined = codes * np.int64(indices.max(initial=0) + 1) + indices
        codes = pc.dictionary_encode(combined).indices.to_numpy()
    first_rows = np.full(codes.max(initial=0) + 1, codes.size)
    np.minimum.at(first_rows, codes, np.arange(codes.size))
    return codes, np.sort(first_rows[first_rows < codes.size])


def is_text(column: pa.Array) -> bool:
    return column.type == pa.string()


def is_numeric(column: pa.Array) -> bool:
    predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(predicate(column.type) for predicate in predicates)


def trim_cells(text: pa.Array) -> pa.Array:
    """Strip whitespace from `text`, and replace the cells that match `NULL_PATTERN` with null."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.match_substring_regex(text, NULL_PATTERN), None, text)


def normalize_label(cell: str | None) -> str:
    return unicodedata.normalize("NFC", cell or "").strip()


def view_as_int64(cells: pa.Array) -> NDArray[np.int64]:
    """Return 64-bit integers or timestamps as a numpy array, with 0 for null."""
    integers = cells.view(pa.int64())
    return (integers.fill_null(0) if integers.null_count else integers).to_numpy()


def get_validity_mask(cells: pa.Array) -> Mask:
    return convert_to_mask(cells.is_valid()) if cells.null_count else np.ones(len(cells), bool)


def convert_to_mask(flags: pa.Array) -> Mask:
    """Convert the Arrow booleans `flags` to numpy, with False for null."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def match_cells(text: pa.Array, pattern: str) -> Mask:
    """Return which cells of `text` match `pattern` in full, ignoring case."""
    return convert_to_mask(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$"))


def match_most_cells(text: pa.Array, pattern: str, min_fraction: float = 0.501) -> bool:
    """Return whether `pattern` matches at least `min_fraction` of the non-null cells, and one."""
    filled_count = len(text) - text.null_count
    return bool(match_cells(text, pattern).sum() >= max(min_fraction * filled_count, 1))


def try_cast(column: pa.Array, target_type: pa.DataType) -> pa.Array | None:
    """Cast `column` to `target_type`, or return None if any cell is invalid."""
    try:
        # Try a prefix first: a failing cast is slow, because it formats an error for every cell.
        column[:16].cast(target_type)
        return column.cast(target_type)
    except pa.ArrowInvalid:
        return None
