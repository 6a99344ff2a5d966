"""Numeric timestamps: epoch times and Excel serial dates."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import arrays
from streamts.connectors.files.errors import CellError
from streamts.connectors.files.parsers.date_cells import ParsedTimes
from streamts.durations import DAY, EPOCH_UNITS, MAX_TIMESTAMP, PLAUSIBLE_TIMESTAMPS, SECOND
from streamts.kernels.arrays import Ints

EXCEL_EPOCH_SERIAL, MAX_EXCEL_SERIAL = 25_569, 130_000  # the first is the serial of 1970-01-01
ROUNDED_NUMBER_PATTERN = r"(?-i)\d(\.\d{1,5})?E\+\d\d"  # how a spreadsheet exports a long integer


def parse_epochs(cells: pa.Array, unit: str | None, inferred_scales: set[int]) -> ParsedTimes:
    """Parse `cells` as numbers of `unit` since 1970, or as serial dates if `unit` is "excel".

    If `unit` is None, infer each cell's unit from its magnitude, and add the nanoseconds per unit
    to `inferred_scales`.
    """
    integers, billionths, valid = _split_numbers(cells)
    if unit == "excel":
        valid &= (integers > 0) & (integers < MAX_EXCEL_SERIAL)
        time_of_day = np.rint(billionths * 0.0864).astype(np.int64) * 10**6  # rounded to 1 ms
        return ParsedTimes((integers - EXCEL_EPOCH_SERIAL) * DAY + time_of_day, valid)
    if unit:
        scale: Ints | int = EPOCH_UNITS[unit]
        valid &= np.abs(integers) < MAX_TIMESTAMP // scale
    else:
        scale = _infer_scales(integers, valid, inferred_scales)
    return ParsedTimes(integers * scale + billionths * scale // SECOND, valid, True)


def _infer_scales(epochs: Ints, valid: arrays.Mask, inferred_scales: set[int]) -> Ints | int:
    """Return the nanoseconds per unit of `epochs`: one integer if they all have the same unit."""
    scales = np.zeros_like(epochs)
    for scale in EPOCH_UNITS.values():
        start, stop = PLAUSIBLE_TIMESTAMPS.start // scale, PLAUSIBLE_TIMESTAMPS.stop // scale
        if (in_range := (epochs >= start) & (epochs < stop)).any():
            inferred_scales.add(scale)
            if in_range.all():
                return scale
            scales[in_range] = scale
    if (ambiguous := valid & (scales == 0)).any():
        row = int(ambiguous.argmax())
        choices = ["excel", *EPOCH_UNITS] if 0 < epochs[row] < MAX_EXCEL_SERIAL else [*EPOCH_UNITS]
        problem = "is a timestamp whose unit cannot be inferred, or a date that needs a time format"
        raise CellError(row, problem, "unit", *choices)
    return scales


def _split_numbers(cells: pa.Array) -> tuple[Ints, Ints | int, arrays.Mask]:
    """Return the floor of each cell, its fractional part times 1e9, and the mask of valid cells."""
    if (integers := arrays.try_cast(cells, pa.int64())) is not None:
        return arrays.view_as_int64(integers), 0, arrays.get_validity_mask(integers)
    # A float is converted through its shortest decimal form, which omits binary rounding error.
    cells = cells.cast(pa.string())
    if (rounded := arrays.match_cells(cells, ROUNDED_NUMBER_PATTERN)).any():
        problem = "was rounded by a spreadsheet, so use the original export or another column"
        raise CellError(int(rounded.argmax()), problem, "time")
    valid = arrays.convert_to_mask(pc.less(pc.abs(cells.cast(pa.float64())), 9.2e18))
    valid &= arrays.match_cells(cells, r"[^e]{1,38}(e[-+]?\d\d?)?")  # the range of a decimal
    decimals = pc.if_else(valid, cells, "0").cast(pa.decimal128(30, 9), safe=False)
    fractions = pc.subtract(decimals, integers := pc.floor(decimals))
    billionths = np.rint(fractions.cast(pa.float64()).to_numpy() * SECOND).astype(np.int64)
    return integers.cast(pa.int64()).to_numpy(), billionths, valid
