"""Compiled parsers of decimal numbers and ISO 8601 timestamps, for CSV cells and JSON tokens.

None checks bounds: the text must end in a byte that cannot be part of a value.
"""

import numpy as np

from streamts.kernels.arrays import Bytes
from streamts.kernels.jit import inline, jit_optsize

REJECTED = -1  # returned in place of an offset, a timestamp or a count
ZERO, NINE, PLUS, MINUS, POINT, COLON, SPACE, E, T, Z = b"09+-.: eTZ"
LOWERCASE_BIT = 0x20
POWERS_OF_TEN = 10.0 ** np.arange(21)
FRACTION_SCALES = 10 ** np.arange(9, -1, -1)  # nanoseconds per unit, by number of digits
DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


@inline
def get_byte(text: Bytes, index: int) -> int:
    return np.int64(text[np.uint64(index)])  # type: ignore[return-value]


@inline
def parse_digits(text: Bytes, cursor: int, number: int) -> tuple[int, int]:
    """Return the end offset of the digits at `cursor`, and `number` with those digits appended."""
    while np.uint64(get_byte(text, cursor) - ZERO) < np.uint64(10):
        cursor, number = cursor + 1, number * 10 + get_byte(text, cursor) - ZERO
    return cursor, number


@inline
def parse_integer(text: Bytes, start: int) -> tuple[int, int]:
    """Return the end offset and the value of the digits at `start`, which must be below 9e18."""
    end, number = parse_digits(text, start, 0)
    max_digits = 18 if get_byte(text, start) == NINE else 19
    return end if 0 < end - start <= max_digits else REJECTED, number


@inline
def parse_float(text: Bytes, start: int, decimal: int) -> tuple[int, float]:
    """Return the end offset and the correctly rounded value at `start`, or NaN if it is empty."""
    is_negative = get_byte(text, start) == MINUS
    first_digit = start + is_negative
    cursor, mantissa = parse_digits(text, first_digit, 0)
    if cursor == first_digit:
        return start, np.nan
    magnitude, fraction_digits = cursor - first_digit - (get_byte(text, first_digit) == ZERO), 0
    if get_byte(text, cursor) == decimal:
        index = cursor + 1
        cursor, mantissa = parse_digits(text, index, mantissa)
        fraction_digits = cursor - index
        while magnitude <= 0 and get_byte(text, index) == ZERO:  # leading zeros cannot overflow
            magnitude, index = magnitude - 1, index + 1
    exponent = 0
    if get_byte(text, cursor) | LOWERCASE_BIT == E and get_byte(text, cursor + 1) == MINUS:
        end, exponent = parse_digits(text, cursor + 2, 0)
        cursor = end if 0 < end - cursor - 2 <= 2 else REJECTED
    scale = np.uint64(fraction_digits + exponent)
    if magnitude + fraction_digits > 18 or scale >= POWERS_OF_TEN.size:
        return REJECTED, np.nan
    divisor = POWERS_OF_TEN[scale]
    value = mantissa / divisor if mantissa < 2**53 else _divide_long_mantissa(mantissa, divisor)
    return cursor, -value if is_negative else value


@inline
def _divide_long_mantissa(mantissa: int, divisor: float) -> float:
    """Return `mantissa / divisor`, correctly rounded although `mantissa` exceeds 53 bits.

    Dekker's product yields the exact remainder. For a `divisor` up to 1e20, no quotient is close
    enough to a tie for the rounding error of the last division to matter.
    """
    high = float(mantissa)
    quotient = high / divisor
    (a, b), (c, d), product = _split_float(quotient), _split_float(divisor), quotient * divisor
    error = a * c - product + a * d + b * c + b * d
    return quotient + (high - product - error + (mantissa - int(high))) / divisor


@inline
def _split_float(x: float) -> tuple[float, float]:
    """Split `x` into high and low parts of 26 bits each (Veltkamp's splitting)."""
    scaled = x * (2**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


@inline
def _parse_two_digits(text: Bytes, index: int) -> int:
    """Return the two-digit number at `index`, or a value that is out of range for every field."""
    tens, ones = get_byte(text, index) - ZERO, get_byte(text, index + 1) - ZERO
    return tens * 10 + ones if min(tens, ones) >= 0 and max(tens, ones) <= 9 else 10_000


@jit_optsize
def parse_minute(text: Bytes, start: int) -> int:
    """Convert "YYYY-MM-DD hh:mm" at `start` to epoch nanoseconds, or return `REJECTED`."""
    year = _parse_two_digits(text, start) * 100 + _parse_two_digits(text, start + 2)
    month, day = _parse_two_digits(text, start + 5), _parse_two_digits(text, start + 8)
    hour, minute = _parse_two_digits(text, start + 11), _parse_two_digits(text, start + 14)
    has_delimiters = (
        get_byte(text, start + 4) == get_byte(text, start + 7) == MINUS
        and get_byte(text, start + 13) == COLON
        and get_byte(text, start + 10) in (SPACE, T)
    )
    if not (has_delimiters and hour < 24 and minute < 60):
        return REJECTED
    # In this range of years, every fourth year is a leap year.
    if not (1901 <= year <= 2099 and 1 <= month <= 12):
        return REJECTED
    month_start = DAYS_BEFORE_MONTH[month - 1] + (year % 4 == 0 and month > 2)
    if not 1 <= day <= DAYS_BEFORE_MONTH[month] + (year % 4 == 0 and month > 1) - month_start:
        return REJECTED
    days = (year - 1970) * 365 + (year - 1969) // 4 + month_start + day - 1
    return ((days * 24 + hour) * 60 + minute) * 60 * 10**9


@inline
def parse_seconds(text: Bytes, cursor: int, has_offset: bool) -> tuple[int, int]:
    """Return the end of ":ss.fff" at `cursor`, and its value in nanoseconds.

    If `has_offset` is true, also parse the UTC offset that follows, and subtract it.
    """
    seconds, fraction = _parse_two_digits(text, cursor + 1), 0
    if get_byte(text, cursor) != COLON or seconds > 59:
        return REJECTED, 0
    cursor += 3
    if get_byte(text, cursor) == POINT:
        end, fraction = parse_digits(text, cursor + 1, 0)
        if not 0 < end - cursor - 1 <= 9:
            return REJECTED, 0
        cursor, fraction = end, fraction * FRACTION_SCALES[np.uint64(end - cursor - 1)]
    if has_offset and get_byte(text, cursor) == Z:
        cursor += 1
    elif has_offset:
        sign = get_byte(text, cursor)
        if sign not in (PLUS, MINUS) or cursor + 6 >= text.size:
            return REJECTED, 0
        hours, minutes = _parse_two_digits(text, cursor + 1), _parse_two_digits(text, cursor + 4)
        if get_byte(text, cursor + 3) != COLON or hours > 23 or minutes > 59:
            return REJECTED, 0
        seconds += (hours * 60 + minutes) * (60 if sign == MINUS else -60)
        cursor += 6
    return cursor, seconds * 10**9 + fraction
