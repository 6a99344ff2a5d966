"""Parsing of cells to floats, with inferred decimal and thousands separators."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import arrays
from streamts.connectors.files.errors import CellError
from streamts.connectors.files.table_reader import Lookahead
from streamts.kernels.arrays import Vector

GROUPING_CHARS = " '\u00a0\u202f\u2009\u2019"  # thousands separators other than "," and "."
SYMBOL_PATTERN = r"[\s\x{a0}]*[\p{Sc}%][\s\x{a0}]*"  # a currency or percent sign
UNIT_PATTERN = r"[ °][^\d\s.,:\\]+"
QUANTITY_PATTERN = rf"[-+]?[\d.,]*\d({UNIT_PATTERN}|[.,]\d+[kmb])"  # such as 16.6 W or 5.4M
AMBIGUOUS_PATTERN = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # valid with either decimal separator


def _build_number_pattern(decimal: str, thousands: str) -> str:
    groups = rf"([{thousands}]\d\d)*([{thousands}]\d{{3}})+|([{GROUPING_CHARS}]\d{{3}})+"
    integer = rf"(\d+|[1-9]\d{{0,2}}({groups}))"
    return rf"[-+]?(({integer}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf(inity)?)"


NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}


class NumberParser:
    """Parses the values of one file. The first unambiguous cells set the decimal separator."""

    def __init__(
        self, decimal: str | None, prefers_decimal_point: bool = True, lookahead: Lookahead = tuple
    ) -> None:
        self.decimal = decimal
        self._prefers_decimal_point, self._lookahead = prefers_decimal_point, lookahead

    def parse_cells(self, cells: pa.Array) -> Vector:
        """Return `cells` as floats, with NaN for a null or invalid cell."""
        if arrays.is_numeric(cells) or pa.types.is_boolean(cells.type):
            # Arrow's direct cast from decimal to float is not correctly rounded.
            cells = cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells
            return _convert_to_floats(cells)
        if not arrays.is_text(cells):
            return np.full(len(cells), np.nan)
        values = None if self.decimal == "." else arrays.try_cast(cells, pa.int64())
        if values is None:
            self.decimal = self.decimal or detect_decimal(cells[:1000])
            values = arrays.try_cast(cells, pa.float64()) if self.decimal == "." else None
        return _convert_to_floats(self.normalize_cells(cells) if values is None else values)

    def normalize_cells(self, cells: pa.Array) -> pa.Array:
        """Rewrite text with a decimal point and no thousands separator, or null if invalid."""
        text = _strip_symbols(cells)
        self.decimal = self.decimal or self._infer_decimal(text)
        valid = arrays.match_cells(text, NUMBER_PATTERNS[self.decimal or "."])
        thousands = "." if self.decimal == "," else ","
        digits = pc.replace_substring_regex(text, f"[{GROUPING_CHARS}{thousands}]", "")
        return pc.if_else(valid, pc.replace_substring(digits, ",", "."), None)

    def create_error(self, cells: pa.Array, row: int) -> CellError:
        """Return the error that explains why `cells[row]` is invalid."""
        cell = arrays.convert_to_text(cells[row : row + 1])
        if self.decimal and (decimal := detect_decimal(cell)):
            problem = f"has the decimal separator {decimal!r}, expected {self.decimal!r}"
            return CellError(row, problem, "decimal", *NUMBER_PATTERNS)
        return CellError(row, "is not a number", "skip_bad", True)

    def _infer_decimal(self, text: pa.Array) -> str | None:
        """Infer the decimal separator, with lookahead. Return None if `text` does not need one."""
        ambiguous = arrays.match_cells(text, AMBIGUOUS_PATTERN)
        if (decimal := detect_decimal(text)) or not ambiguous.any():
            return decimal
        for cells in self._lookahead():
            if arrays.is_text(cells) and (decimal := detect_decimal(cells)):
                return decimal
        if self._prefers_decimal_point:
            ambiguous &= arrays.match_cells(text, ".*,.*")
        if ambiguous.any():
            problem = "could have a decimal separator or a thousands separator"
            raise CellError(int(ambiguous.argmax()), problem, "decimal", *NUMBER_PATTERNS)
        return "."


def detect_decimal(text: pa.Array) -> str | None:
    """Return the decimal separator that is valid for most of `text`, or None if no cell differs."""
    text = _strip_symbols(text)
    with_point, with_comma = (
        arrays.match_cells(text, pattern) for pattern in NUMBER_PATTERNS.values()
    )
    if (with_point == with_comma).all():
        return None
    return "." if with_point.sum() >= with_comma.sum() else ","


def find_unit(text: pa.Array) -> str:
    """Return the first unit in `text`, such as " kW", or "" if no number has one."""
    units = pc.extract_regex(text, rf"^[-+]?[\d.,]*\d(?P<unit>{UNIT_PATTERN})$").drop_null()
    return str(units[0]["unit"]) if len(units) else ""


def strip_unit(cells: pa.Array, unit: str) -> pa.Array:
    """Remove the suffix `unit` from `cells`. A number with any other unit remains invalid."""
    if not (unit and arrays.is_text(cells)):
        return cells
    return pc.replace_substring_regex(cells, rf"\Q{unit}\E\s*$", "")


def _strip_symbols(cells: pa.Array) -> pa.Array:
    """Remove currency and percent signs from `cells`, and rewrite U+2212 and "(1)" with "-"."""
    text = pc.replace_substring(arrays.trim_cells(cells), "\u2212", "-")
    text = pc.replace_substring_regex(text, r"^\((.+)\)$", r"-\1")
    return pc.replace_substring_regex(text, f"^([-+]?){SYMBOL_PATTERN}|{SYMBOL_PATTERN}$", r"\1")


def _convert_to_floats(values: pa.Array) -> Vector:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
