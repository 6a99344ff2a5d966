"""The text of an operator, by which snapshots identify it. Released text must not change."""

import contextlib
import dataclasses
import numbers
import zlib
from typing import Any

import numpy as np

from streamts.durations import format_duration, is_duration, parse_duration
from streamts.errors import ArgumentError


def format_operator(operator: Any) -> str:
    """Return the class name, with the arguments that differ from their defaults."""
    arguments = [
        f"{field.name}={text}"
        for field in dataclasses.fields(operator)
        if (text := _format_argument(getattr(operator, field.name)))
        != _format_argument(field.default)
    ]
    return f"{type(operator).__name__}({', '.join(arguments)})"


def _format_argument(value: Any) -> str:
    """Return the canonical text of `value`, which is the same for equal arguments."""
    if isinstance(value, np.ndarray):
        return f"<{value.size} values {zlib.crc32(value.astype('<f8').tobytes()):08x}>"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_format_argument, value))})"
    if is_duration(value) and (not isinstance(value, str) or value[:1].isdigit()):
        with contextlib.suppress(ArgumentError):  # other text, such as "1st"
            return repr(format_duration(parse_duration("a duration", value, minimum=0)))
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        return repr(float(value)).removesuffix(".0")
    return repr(value)
