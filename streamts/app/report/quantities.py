"""Durations, correlations and levels as text, with the precision that each value requires."""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from streamts.app.formatting import format_number
from streamts.durations import DAY, SECOND
from streamts.kernels.arrays import Ints
from streamts.time_format import format_approximate_duration, format_bars, format_seconds

MIN_REGULAR_FRACTION = 0.7  # business days are one day apart in over 70% of intervals
GAP_QUANTILE = 0.99
MAX_CORRELATION_DECIMALS = 4
MIN_LEVEL_DIGITS = 7


class Spacing(NamedTuple):
    """The typical time between observations, which converts a count of rows to a duration."""

    bar_count: float
    bar_length: int
    is_regular: bool

    @property
    def length(self) -> float:
        return self.bar_count * self.bar_length

    def format_duration(self, row_count: float = 1) -> str:
        if self.is_regular or self.bar_length >= DAY:
            return format_bars(round(row_count * self.bar_count, 1), self.bar_length)
        seconds = row_count * self.length / SECOND
        if seconds < 120:  # above this, the unit changes and the digits are rounded in it
            return f"about {format_seconds(float(f'{seconds:.2g}'))}"
        return f"about {format_approximate_duration(seconds * SECOND)}"


def estimate_spacing(bars: Ints, bar_length: int) -> Spacing:
    """Return the median step of regular `bars`, or else the mean step without the longest gaps.

    >>> estimate_spacing(np.array([0, 1, 2, 3, 4, 7]), DAY).format_duration(2)
    '2 days'
    >>> estimate_spacing(np.array([0, 1, 5, 9, 10]), 10**9).format_duration()
    'about 2.5 s'
    """
    steps = np.diff(bars)
    median = float(np.median(steps))
    if np.mean(steps == median) >= MIN_REGULAR_FRACTION:
        return Spacing(median, bar_length, True)
    limit = np.quantile(steps, GAP_QUANTILE, method="higher")
    return Spacing(float(steps[steps <= limit].mean()), bar_length, False)


def format_correlation(corr: float) -> str:
    """Format `corr` with two decimals, or up to four if it would round to 0, 1 or -1.

    >>> [format_correlation(corr) for corr in (0.934, 0.9972, -0.0004, 1.0)]
    ['0.93', '0.997', '-0.0004', '1.00']
    """
    candidates = range(2, MAX_CORRELATION_DECIMALS + 1)
    decimals = next((count for count in candidates if 0 < abs(round(corr, count)) < 1), 2)
    return format_number(corr, f"z.{decimals}f")


def format_level(value: float) -> str:
    """Format `value` with seven significant digits or two decimals, whichever is more precise.

    >>> [format_level(value) for value in (1.091235, 104523.45, 0.00001234, 123456789.0)]
    ['1.091235', '104,523.45', '0.00001234', '123,456,789']
    """
    if not 1e-12 < abs(value) < 1e13:
        return f"{value:.{MIN_LEVEL_DIGITS}g}"
    digits = max(MIN_LEVEL_DIGITS, math.floor(math.log10(abs(value))) + 3)
    return format(Decimal(f"{value:.{digits}g}"), ",f")
