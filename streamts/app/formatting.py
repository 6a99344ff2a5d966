"""Formatting of numbers, timestamps and lists for the terminal and the report."""

import math
from collections.abc import Sequence

import numpy as np

from streamts.durations import DAY, SECOND
from streamts.kernels.arrays import Ints
from streamts.time_format import MILLISECOND, UNDEFINED, format_timestamp

MAX_LISTED_NAMES = 6


def format_number(value: float | None, spec: str = "z,.2f") -> str:
    """Format `value` with the format `spec`. Return `UNDEFINED` if it is None or not finite."""
    return format(value, spec) if value is not None and math.isfinite(value) else UNDEFINED


def format_price(value: float | None) -> str:
    """Format `value` with 2 to 12 decimals, aiming for at least five significant digits.

    >>> format_price(64123.5), format_price(0.00001234)
    ('64,123.50', '0.000012340')
    """
    if not value:
        return format_number(value)
    decimals = min(max(2, 4 - math.floor(math.log10(abs(value)))), 12)
    return format_number(value, f",.{decimals}f")


def format_probability(probability: float) -> str:
    if probability < 0.001:
        return "< 0.001"
    return format_number(probability, ".3f" if probability < 0.0995 else ".2f")


def format_pvalue(pvalue: float) -> str:
    """Format `pvalue` as an equation or an inequality.

    >>> format_pvalue(0.25), format_pvalue(1e-5)
    ('p = 0.25', 'p < 0.001')
    """
    text = format_probability(pvalue)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def format_timestamps(timestamps: Ints) -> list[str]:
    """Format `timestamps` at the coarsest resolution at which all of them are exact.

    >>> format_timestamps(np.array([0, 1500 * 10**6]))
    ['1970-01-01 00:00:00.000', '1970-01-01 00:00:01.500']
    """
    resolution = next(r for r in (DAY, SECOND, MILLISECOND, 1) if not np.any(timestamps % r))
    return [format_timestamp(timestamp, resolution) for timestamp in timestamps]


def format_list(names: Sequence[str]) -> str:
    """Join `names` as an English list, truncated to `MAX_LISTED_NAMES` items.

    >>> format_list(["a", "b", "c"])
    'a, b and c'
    """
    if len(names) > MAX_LISTED_NAMES:
        names = [*names[: MAX_LISTED_NAMES - 1], f"{len(names) - MAX_LISTED_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
