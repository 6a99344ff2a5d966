"""Date formats that only a whole column or header shows, and parsing with an explicit format."""

import itertools
import re
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files.arrays import match_cells, match_most_cells
from streamts.connectors.files.parsers.date_cells import (
    MINUTE,
    DateCells,
    ParsedTimes,
    get_latest_year,
)
from streamts.connectors.files.parsers.date_formats import MONTH_PATTERN
from streamts.durations import DAY, EPOCH, SECOND
from streamts.kernels.arrays import Ints

TIME_PATTERN = r"\d\d?:\d\d(:\d\d([.,:]\d+)?)?[ \x{202f}]*([ap](m|\. ?m\.))?"
# The dates that resemble numbers: 20240131 with any time, 31012024, 202401, 01.2024 and 2024.
_YEAR, _MONTH = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])"
YEAR_LAST_PATTERN = rf"([0-3]\d)([0-3]\d)({_YEAR})"
DOTTED_MONTH_PATTERN = rf"{_MONTH}\.{_YEAR}"
NUMERIC_MONTH_PATTERN = rf"{_YEAR}{_MONTH}|{DOTTED_MONTH_PATTERN}"
COMPACT_PATTERN = (
    rf"{_YEAR}{_MONTH}([0-2]\d|3[01])(\.0|(2[0-3]|[01]\d)([0-5]\d([0-5]\d([.,]?\d+)?)?)?)?"
    rf"|{YEAR_LAST_PATTERN}"
)
PERIOD_PATTERN = rf"(1[6-9]|2[0-2])\d\d(\.0|-.*)?|{NUMERIC_MONTH_PATTERN}"
COLON_MONTH_PATTERN = r"(\d{4}):(\d\d?)"
_CLOCK = r"\d\d?(?::?\d\d(?::00)?)?"
DOTTED_CLOCK_REWRITE = r" (\d\d)\.(00|15|30|45)$", r" \1:\2"  # other minutes may be decimal hours
INTERVAL_PATTERN = rf"[ T](?P<start>{_CLOCK})\pZ?\p{{Pd}}\pZ?(?P<end>{_CLOCK})(?P<zone>\D*)$"
MONTH_AND_NUMBER_PATTERN = rf"(?P<month>{MONTH_PATTERN})[-.' ]*(?P<number>\d\d)"


def find_rewrite(text: pa.Array) -> tuple[str, str] | None:
    """Return a pattern and its replacement, if only the whole column `text` shows its format."""
    if has_two_digit_years(text):
        return f"(?i){MONTH_AND_NUMBER_PATTERN}", r"\1 1 \2"
    if match_most_cells(text, YEAR_LAST_PATTERN):
        return YEAR_LAST_PATTERN, r"\1/\2/\3"
    if match_most_cells(text, COLON_MONTH_PATTERN) and match_cells(text, ".*:12").any():
        return COLON_MONTH_PATTERN, r"\1-\2"  # without a December, they may be quarters
    if match_most_cells(text, f".*{DOTTED_CLOCK_REWRITE[0]}", 1):
        return DOTTED_CLOCK_REWRITE
    if has_decimal_months(text):
        return r"(\.1)$", r"\10"  # as a number, 2024.10 has lost its zero
    return (INTERVAL_PATTERN, r" \1\3") if _has_intervals(text) else None


def _has_intervals(text: pa.Array) -> bool:
    """Return whether `text` has times such as "10:00-11:00" whose suffix is no UTC offset.

    The end of an interval keeps its distance from the start, or is the next start. With fewer than
    three starts, it must follow within an hour, in the same format.
    """
    starts, ends, _ = pc.extract_regex(text, INTERVAL_PATTERN).drop_null().flatten()
    if not len(starts) or match_most_cells(text, r".*\d ?[ap]\.? ?m\b.*"):  # that is no offset
        return False
    first, last = (_parse_minutes(clocks) % (DAY // MINUTE) for clocks in (starts, ends))
    lengths = (last - first) % (DAY // MINUTE)
    if len(starts.unique()) < 3:
        has_same_format = pc.count_substring(starts, ":").equals(pc.count_substring(ends, ":"))
        return bool(has_same_format and ((lengths > 0) & (lengths <= 60)).all())
    are_adjacent = last[:-1] == first[1:]
    return bool(np.bincount(lengths).max() > 0.9 * lengths.size or are_adjacent.mean() > 0.5)


def _parse_minutes(clocks: pa.Array) -> Ints:
    """Return the minutes since midnight of `clocks` such as "9", "0930" or "9:30:00"."""
    digits = pc.replace_substring_regex(clocks, r"^(\d\d?):?(\d\d)?.*", r"\1.\2")
    hours, minutes = np.divmod(np.rint(digits.cast(pa.float64()).to_numpy() * 100), 100)
    return (60 * hours + minutes).astype(np.int64)


def find_periods(names: list[str]) -> list[str]:
    """Return the column `names` that are distinct years or dates of one format, if they are a run.

    That is so if they are evenly spaced, and no other name has a digit that could be another date.
    """
    cells = DateCells(pa.array(names, pa.string()))
    is_period = cells.find_valid_cells()
    periods = list(itertools.compress(names, is_period))
    shapes = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", name)) for name in periods}
    others = list(itertools.compress(names, ~is_period))
    if len(periods) < 3 or len(shapes) > 1 or any(re.search(r"\d{4}|\d\D+\d", n) for n in others):
        return []
    for local, valid, *_ in map(cells.parse_times, ["dmy", "mdy"]):
        steps = np.diff(np.sort(local[is_period] // SECOND))
        is_even = steps.all() and np.isclose(steps, np.median(steps), rtol=0.11).mean() > 0.6
        if is_even and valid[is_period].all():
            return periods
    return []


def has_two_digit_years(text: pa.Array) -> bool:
    """Return whether `text` has months such as "Apr-05", in consecutive years and not on days."""
    if not match_most_cells(text, MONTH_AND_NUMBER_PATTERN, 0.9):
        return False
    parts = pc.extract_regex(text, f"(?i){MONTH_AND_NUMBER_PATTERN}").drop_null().flatten()
    months, numbers = (pc.run_end_encode(part).values for part in parts)
    ages = (get_latest_year() - numbers.cast(pa.int64()).to_numpy()) % 100
    return 2 * len(numbers) < len(months) and set(np.diff(ages).tolist()) in ({1}, {-1})


def has_decimal_months(text: pa.Array) -> bool:
    """Return whether `text` has months such as 2024.01 and 2024.12, and no other fractions."""
    is_valid = match_most_cells(text, r"(1[7-9]|20)\d\d\.(0[1-9]|1[0-2]?)", 0.99)
    return is_valid and all(match_cells(text, f".*[.]{month}").any() for month in ("01", "12"))


def parse_with_format(text: pa.Array, time_format: str) -> ParsedTimes:
    """Parse `text` with `datetime.strptime` and `time_format`.

    Arrow's `strptime` does not support fractional seconds, and accepts February 31.
    """
    year = "" if re.search("%[YyGcxDF]", time_format) else "1900 "  # strptime requires one
    time_format = "%Y " * bool(year) + time_format
    local, utc_offset = np.zeros((2, len(text)), np.int64)
    valid, has_offset = np.zeros((2, len(text)), bool)
    microsecond, naive_epoch = timedelta(microseconds=1), EPOCH.replace(tzinfo=None)
    for row, cell in enumerate(text.to_pylist()):
        try:
            time = datetime.strptime(year + (cell or ""), time_format)
            local[row] = (time.replace(tzinfo=None) - naive_epoch) // microsecond * 1000
        except ValueError, OverflowError, re.PatternError:  # the last for a repeated directive
            continue
        utc_offset[row] = (time.utcoffset() or timedelta()) // microsecond * 1000
        valid[row], has_offset[row] = True, time.tzinfo is not None
    return ParsedTimes(local, valid, has_offset, utc_offset)
