"""Validation of arguments. Each error names the parameter and its valid range."""

import math
import numbers
from collections.abc import Collection
from typing import Any

from streamts.durations import Span, format_duration, is_duration, parse_duration
from streamts.errors import ArgumentError

MAX_ROWS = 10_000_000


def validate_integer(name: str, value: Any, minimum: int = 1, maximum: int = MAX_ROWS) -> int:
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_integer or not minimum <= int(value) <= maximum:
        raise ArgumentError(name, f"an integer from {minimum:,} to {maximum:,}", value)
    return int(value)


def real(name: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf) -> float:
    """Validate that the argument `name` is a real number in a range, and return it as a float."""
    if not isinstance(value, numbers.Real) or not minimum <= float(value) <= maximum:
        raise ArgumentError(name, f"a number from {minimum:g} to {maximum:g}", value)
    return float(value)


def validate_choice[T](name: str, value: Any, choices: Collection[T]) -> T:
    for choice in choices:
        if value == choice:
            return choice
    raise ArgumentError(name, f"one of {', '.join(map(repr, choices))}", value)


def convert_to_rows(
    name: str, span: Span, every: int, minimum: int = 1, maximum: int = MAX_ROWS
) -> int:
    """Convert a row count or a duration to a count of rows that last `every` nanoseconds."""
    if not is_duration(span):
        return validate_integer(name, span, minimum, maximum)
    row_count, remainder = divmod(parse_duration(name, span, minimum=0), every)
    bar = format_duration(every)
    if remainder:
        raise ArgumentError(name, f"a multiple of the bar length, {bar}", span)
    if not minimum <= row_count <= maximum:
        raise ArgumentError(name, f"from {minimum:,} to {maximum:,} bars of {bar}", span)
    return row_count
