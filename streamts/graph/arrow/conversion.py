"""Converts the user's tables, frames and Series to ticks."""

import array
import functools
from collections.abc import Collection, Sequence
from datetime import tzinfo
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from streamts.durations import (
    DAY,
    EPOCH_UNITS,
    PLAUSIBLE_TIMESTAMPS,
    SECOND,
)
from streamts.graph.arrow.integer_times import IntegerTimes, scale_integers
from streamts.graph.arrow.layouts import (
    ARROW_TABLES,
    convert_to_arrow,
    has_tick_columns,
    read_columns,
    stack_columns,
)
from streamts.graph.arrow.schema import COUNT_TYPE, FLOAT_TYPE, TEXT_TYPE, TIME_TYPE, wrap_array
from streamts.graph.arrow.ticks import (
    RECEIVED,
    SIDES,
    TICK_SCHEMA,
    build_tick_batch,
    build_tick_schema,
    require_times_and_keys,
    view_integers,
)
from streamts.graph.arrow.time_zones import localize_column

MAX_SMALL_TICKS = 32  # for more, pyarrow converts a dict's columns faster than Python does
SEQUENCE_TYPES = frozenset({list, tuple, np.ndarray})


class TickConverter:
    """Dates and times without a zone are in `tz`, or else UTC.

    For bars of whole days and no `tz`, times keep their own zone's calendar date. `fold` is
    that of `localize_times`.
    """

    def __init__(
        self, tz: tzinfo | None = None, every: int | None = None, fold: str | None = None
    ) -> None:
        self._tz, self._is_daily = tz, bool(every and every % DAY == 0)
        self.integer_times, self.fold = IntegerTimes.UNDECIDED, fold

    def convert(
        self, data: Any, input_keys: Collection[str] | None = None, fields: Sequence[str] = ()
    ) -> Any:
        """Return a batch or table with the columns of `TICK_SCHEMA`, and then these `fields`."""
        if isinstance(data, ARROW_TABLES):
            return self._convert_table(data, fields)
        if type(data) is dict and not fields and (ticks := self._convert_small_dict(data)):
            return ticks
        if has_tick_columns(data):
            names = "time", "key", "value", *fields, *[RECEIVED] * ("delay" in fields)
            columns = read_columns(data, names)
            return self._convert_columns(columns, list(columns), fields)
        return self._convert_table(convert_to_arrow(data, input_keys), fields)

    def _convert_small_dict(self, data: dict[str, Any]) -> pa.RecordBatch | None:
        """Convert a few integers, strings and numbers without pyarrow's type inference.

        Return None for other contents, which the general conversion accepts or reports.
        """
        try:
            times, keys, values = data["time"], data["key"], data["value"]
            is_plain = SEQUENCE_TYPES.issuperset((type(times), type(keys), type(values)))
            if not (is_plain and 0 < len(times) == len(keys) == len(values) <= MAX_SMALL_TICKS):
                return None
            times = array.array("q", times)
            ticks = build_tick_batch(times, keys, array.array("d", values))
        except KeyError, TypeError, OverflowError:
            return None
        if min(times) < PLAUSIBLE_TIMESTAMPS.start:
            return ticks.set_column(0, TICK_SCHEMA[0], self._scale_integers(np.asarray(times)))
        return ticks

    def _convert_table(self, table: Any, fields: Sequence[str]) -> Any:
        if (ticks := _select_ticks(table, fields)) is not None:
            require_times_and_keys(ticks.column(0), ticks.column(1))
            return ticks
        if "key" in (names := table.schema.names) or "value" in names:
            return self._convert_columns(table, names, fields)
        return self._convert_columns(stack_columns(table), TICK_SCHEMA.names, fields)

    def _convert_columns(self, table: Any, names: list[str], fields: Sequence[str]) -> Any:
        """`table` is an Arrow table or batch, or a dict of Arrow columns, with these `names`."""
        is_mid = "value" not in names and "bid" in names and "ask" in names
        if missing := [n for n in ("time", "key", "value")[: 3 - is_mid] if n not in names]:
            raise ValueError(
                f"ticks need the columns time, key and value; {' and '.join(missing)} "
                f"is not among {names}"
            )
        if is_mid:
            values = pc.divide(pc.add(*(_read_field(table, name) for name in ("bid", "ask"))), 2.0)
        else:
            values = _cast_column(table["value"], "value")
        if (keys := table["key"]).type != TEXT_TYPE:
            keys = _cast_column(_decode_dictionary(keys), "key")
        times = self._convert_times(table["time"], keys)
        require_times_and_keys(times, keys)
        columns = [times, keys, values]
        for name in fields:
            if name in names:
                columns.append(_read_field(table, name))
            elif name == "delay" and RECEIVED in names:
                columns.append(self._compute_delays(times, table[RECEIVED], keys))
            else:
                columns.append(pa.nulls(len(times), FLOAT_TYPE))
        table_class = pa.Table if pa.ChunkedArray in map(type, columns) else pa.RecordBatch
        return table_class.from_arrays(columns, schema=build_tick_schema(tuple(fields)))

    def _compute_delays(self, times: Any, received: Any, keys: Any) -> Any:
        """Return the seconds from `times` to `received`, or null if that holds no timestamps."""
        if isinstance(received, pa.TimestampArray) and received.type == TIME_TYPE and len(times):
            if not (times.null_count or received.null_count):  # a live batch: numpy is faster
                seconds = (view_integers(received) - view_integers(times)) / SECOND
                return wrap_array(FLOAT_TYPE, len(times), seconds)
        elif pa.types.is_integer(received.type):
            count, time = (pc.max(x.cast(pa.int64())).as_py() or 0 for x in (received, times))
            scale = min(EPOCH_UNITS.values(), key=lambda unit: abs(count * unit - time))
            received = pc.multiply(received.cast(pa.int64()), scale)
        elif not pa.types.is_timestamp(received.type):
            return pa.nulls(len(times), FLOAT_TYPE)
        delays = pc.subtract(self._convert_to_utc(received, keys), times)
        return pc.divide(delays.cast(pa.int64()).cast(FLOAT_TYPE, safe=False), float(SECOND))

    def _convert_times(self, times: Any, keys: Any) -> Any:
        if (time_type := times.type) == TIME_TYPE:
            return times
        if pa.types.is_integer(time_type) and len(times) and not times.null_count:
            counts = times if time_type == COUNT_TYPE else times.cast(COUNT_TYPE)
            return self._scale_integers(counts.to_numpy())
        return self._convert_to_utc(times, keys)

    def _scale_integers(self, counts: Any) -> pa.Array:
        counts, self.integer_times = scale_integers(counts, self.integer_times)
        return wrap_array(TIME_TYPE, counts.size, counts)

    def _convert_to_utc(self, times: Any, keys: Any) -> Any:
        if pa.types.is_date(times.type):
            times = times.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(times.type):
            if times.type.tz is None and self._tz is not None:
                zone = pa.timestamp("s", self._tz).tz
                try:
                    times = pc.assume_timezone(times, zone)
                except pa.ArrowInvalid:  # a time is repeated or skipped in the zone
                    times = localize_column(_cast_column(times, "time"), keys, zone, self.fold)
            elif times.type.tz is not None and self._is_daily and self._tz is None:
                times = pc.local_timestamp(times)
        elif pa.types.is_integer(times.type):
            times = times.cast(pa.int64())
        elif len(times):
            raise TypeError(f"time must hold timestamps, dates or integers, got {times.type}")
        return _cast_column(times, "time")


def as_ticks(data: Any, every: int | None = None, fields: Sequence[str] = ()) -> Any:
    """Convert anything tabular to ticks, for use outside a graph."""
    return TickConverter(every=every).convert(data, None, fields)


def _select_ticks(table: Any, fields: Sequence[str]) -> Any:
    """Return the columns of ticks if `table` has all of them in the right types, or else None."""
    schema, table_schema = build_tick_schema(tuple(fields)), table.schema
    if schema.equals(table_schema):
        return table
    # A live source's batches only have further columns, such as the receipt time.
    names, expected_names = set(table_schema.names), ("time", "key", "value", *fields)
    if len(expected_names) < len(names) == table.num_columns and names.issuperset(expected_names):
        selected = table.select(expected_names)
        return selected if schema.equals(selected.schema) else None
    return None


def _read_field(table: Any, name: str) -> Any:
    """Return a column as floats. The words "buy" and "sell" are +1 and -1."""
    column = table[name]
    if column.type == FLOAT_TYPE:
        return column
    if name == "side" and pa.types.is_boolean(column.type):  # true means a sale on some venues
        raise TypeError('side must hold +1 and -1, or "buy" and "sell", got booleans')
    if pa.types.is_dictionary(column.type) or "string" in str(column.type):
        column = _decode_dictionary(column).cast(pa.string())
        words = column.unique()
        numbers = [SIDES.get(word and word.lower(), word) for word in words.to_pylist()]
        texts = pa.array(
            [None if number is None else str(number) for number in numbers], pa.string()
        )
        return _cast_column(texts, name).take(pc.index_in(column, words))
    return _cast_column(column, name)


def _decode_dictionary(column: Any) -> Any:
    """Decode it in two casts: Arrow can't take from the string views of polars' categories."""
    if not pa.types.is_dictionary(column.type):
        return column
    return column.cast(pa.dictionary(column.type.index_type, pa.string())).cast(pa.string())


@functools.cache
def _get_cast(name: str) -> tuple[pa.DataType, pc.CastOptions]:
    """Large integer values may round, but a time out of range must not wrap."""
    target = TICK_SCHEMA.field(name).type
    return target, (pc.CastOptions.unsafe if name == "value" else pc.CastOptions.safe)(target)


def _cast_column(column: Any, name: str) -> Any:
    expected_type, options = _get_cast(name if name in ("time", "key") else "value")
    if column.type == expected_type:
        return column
    try:
        return pc.call_function("cast", [column], options)
    except pa.ArrowException as error:
        raise ValueError(
            f"the ticks' {name} column can't be read as {expected_type}: {error}"
        ) from None
