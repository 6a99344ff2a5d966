"""The numeric fields of a tick besides its value, such as `size` and `side`, in JSON messages."""

import math
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamts.errors import ArgumentError
from streamts.graph.arrow.schema import FLOAT_TYPE, TIME_TYPE, wrap_array
from streamts.graph.arrow.ticks import RECEIVED, SIDES, TICK_SCHEMA
from streamts.kernels.arrays import Vector

RESERVED_NAMES = "time", "key", RECEIVED, "delay"
TEXT_VALUES = SIDES | {"": math.nan, "null": math.nan}


def validate_fields(fields: Mapping[str, str] | None, value: Any) -> tuple[dict[str, str], Any]:
    """Return `fields` without the name "value", and the path of the value from either argument."""
    if fields is not None and not (
        isinstance(fields, Mapping) and all(isinstance(name, str) and name for name in fields)
    ):
        raise ArgumentError("fields", "a mapping from a field's name to its path", fields)
    paths = dict(fields or {})
    if paths.keys() & RESERVED_NAMES:
        raise ArgumentError("fields", f"a mapping without the names {RESERVED_NAMES}", fields)
    if "value" in paths and value is not None:
        raise ArgumentError("value", 'omitted when fields has the name "value"', value)
    return paths, paths.pop("value", value)


def is_quote_feed(field_names: Collection[str]) -> bool:
    """Return whether `field_names` has a bid and an ask, and no field of a trade."""
    return {"bid", "ask", "size", "side"}.intersection(field_names) == {"bid", "ask"}


def compute_mid(bid: Any, ask: Any) -> Any:
    return bid / 2 + ask / 2  # the sum could overflow


def parse_field(name: str, value: Any) -> float:
    """Convert `value`, of the field `name`, to a finite float, or to NaN if it is missing.

    >>> [parse_field("side", value) for value in ("Buy", "SELL", "2.5", None)]
    [1.0, -1.0, 2.5, nan]
    """
    if value is None:
        return math.nan
    if type(value) is str and (number := TEXT_VALUES.get(value.lower())) is not None:
        return number
    try:
        if math.isfinite(number := float(value)):
            return number
        if math.isnan(number):
            return math.nan
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(
        f'the field {name!r} must be a finite number, "buy" or "sell", got {reprlib.repr(value)}'
    )


def build_schema(field_names: Iterable[str]) -> pa.Schema:
    """Return the schema of a network source's batches."""
    fields = [(name, FLOAT_TYPE) for name in field_names]
    return pa.schema([*TICK_SCHEMA, (RECEIVED, TIME_TYPE), *fields])


def wrap_nullable(values: Vector) -> pa.Array:
    """Return the contiguous `values` as an Arrow array, with a null for each NaN."""
    is_missing = np.isnan(values)
    is_valid = ~is_missing if np.count_nonzero(is_missing) else None
    return wrap_array(FLOAT_TYPE, len(values), values, is_valid)
