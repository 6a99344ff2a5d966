"""A keyed graph on Spark, which shards the keys, stores their state, checkpoints and recovers.

The state of a key or pair is the snapshot of its plain graph.
"""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamts.extras import import_optional
from streamts.graph.arrow.ticks import RECEIVED
from streamts.graph.base import SingleSource, get_executor
from streamts.graph.executor import GraphExecutor
from streamts.graph.keyed.definition import PARTITION_INPUTS, KeyedDefinition
from streamts.graph.keyed.executor import KeyedExecutor
from streamts.runtime.graphs import KeyedGraph
from streamts.runtime.storage.segments import STORED_SCHEMA, list_segments
from streamts.runtime.tick_fields import require_fields

functions = import_optional("pyspark.sql.functions", "spark")
arrow_types = import_optional("pyspark.sql.pandas.types", "spark")

STATE_SCHEMA = "snapshot binary, idle boolean"
TIME_NS, LATE_TICKS = "time_ns", "late_ticks"
MILLISECOND = 10**6
RECORDED_FIELDS = "size", "side", "bid", "ask", "bid_size", "ask_size", RECEIVED
FIELD_TYPES = pa.float64(), pa.float32(), pa.int64(), pa.int32(), pa.int8(), pa.bool_(), pa.string()
MAX_MICROS = 92 * 10**14  # within the range of nanosecond timestamps, in any time zone
NO_TIME = -1  # replaces a null receive time, because pandas would make the column float
# `timestampdiff` would convert through the session's time zone, and move the hour that it skips.
WALL_CLOCK_MICROS = (
    "1000000 * cast(cast({} as timestamp_ntz) - timestamp_ntz '1970-01-01' as decimal(18, 6))"
)
# For each type of time: the SQL that converts it to an integer, and that integer's Arrow type.
TIME_CONVERSIONS = {
    "int": ("{}", pa.int64()),
    "bigint": ("{}", pa.int64()),
    "timestamp": ("unix_micros({})", pa.timestamp("us", "UTC")),
    "timestamp_ntz": (WALL_CLOCK_MICROS, pa.timestamp("us")),
    "date": (WALL_CLOCK_MICROS, pa.timestamp("us")),
}


def run(
    graph: KeyedGraph, ticks: Any, close_idle: bool = False, observation: Any = "streamts"
) -> Any:
    """Return a keyed graph's rows for a Spark DataFrame of ticks, streaming or not.

    Parameters
    ----------
    graph : KeyedGraph
        The definition to apply. Its own state is not used.
    ticks : pyspark.sql.DataFrame
        The columns `time`, `key` and `value`, and any fields, which are read as by `graph.run`. An
        optional `arrival` column orders ticks with equal times. Rows with no time or key, as
        `from_json` returns for a malformed message, are skipped and counted. So are timestamps
        outside mid-1678 to mid-2261.
    close_idle : bool, default False
        On a stream, whether to close a key's bars after `idle_after` with no tick, and evict it
        after `evict_after`, by the cluster's clock. Otherwise its last bars wait for its next tick.
    observation : str or pyspark.sql.Observation, default "streamts"
        Receives the count of skipped rows, as `invalid_ticks`. For a stream, it is a name in each
        progress report's `observedMetrics`. For a batch, pass an `Observation`, and read its `get`.

    Returns
    -------
    pyspark.sql.DataFrame
        The graph's columns, `time_ns`, and `late_ticks`: the key's late and wild ticks so far.

    Notes
    -----
    `timestamp_ntz` and `date` columns are read in the graph's `tz`, not the session's. A time that
    occurs twice or does not exist in `tz` fails the query, so such data needs a `timestamp` column.

    Only the fields that the graph reads are shuffled; one that `ticks` lacks is an error. Without
    `arrival`, ticks with equal times are ordered by value. Each micro-batch is sorted by time, so a
    tick is late only if it arrives in a later one. With `close_idle`, a replay may differ from the
    live run.

    Examples
    --------
    With a Spark session::

        rows = run(graph, read_recording(spark.read, "ticks/"))
    """
    executor = cast(KeyedExecutor, get_executor(graph))
    require_fields(executor, [dict(ticks.dtypes)])
    ticks, column_types = _select_columns(ticks, executor.builder.fields)
    groups = _route_ticks(executor.definition, ticks, observation).groupBy("unit")
    task = PartitionTask(executor.definition, column_types, close_idle)
    result_type = arrow_types.from_arrow_schema(_build_spark_schema(graph.schema))
    if ticks.isStreaming:
        timeout = "ProcessingTimeTimeout" if close_idle else "NoTimeout"
        arguments = result_type, STATE_SCHEMA, "append", timeout
        rows = groups.applyInPandasWithState(task.process_micro_batch, *arguments)
    else:
        # Spark counts the function's parameters, and would count a bound method's `self`.
        rows = groups.applyInArrow(lambda group, table: task.process_all(group, table), result_type)
    time = functions.expr(f"timestamp_micros(({TIME_NS} - pmod({TIME_NS}, 1000)) div 1000)")
    names = [*graph.schema.names, TIME_NS, LATE_TICKS]
    return rows.withColumn("time", time).select(*map(_quote_identifier, names))


def read_recording(
    reader: Any, folder: str | os.PathLike[str], fields: Iterable[str] | None = None
) -> Any:
    """Return a recording's ticks as a Spark DataFrame, with their order in the column `arrival`.

    Parameters
    ----------
    reader : ``spark.read`` or ``spark.readStream``
        Whether to read it once or as a stream.
    folder : path
        The directory that ``graph.stream(..., record=)`` writes.
    fields : iterable of str, optional
        The further columns to read. By default they are those of the existing segments or, if
        `folder` has none on the local file system, the standard fields and `received`.

    Examples
    --------
    With a Spark session::

        ticks = read_recording(spark.readStream, "ticks/")
    """
    segment = "cast(regexp_extract(_metadata.file_name, '[0-9]+', 0) as bigint)"
    types = _read_field_types(Path(folder))
    if fields is None:
        fields = RECORDED_FIELDS if types is None else types
    schema = [*STORED_SCHEMA][:3] + [
        (name, (types or {}).get(name, pa.int64() if name == RECEIVED else pa.float64()))
        for name in fields
    ]
    spark_schema = arrow_types.from_arrow_schema(pa.schema(schema))
    ticks = reader.schema(spark_schema).parquet(os.fspath(folder))
    return ticks.selectExpr("*", f"shiftleft({segment}, 32) + _metadata.row_index as arrival")


class PartitionTask:
    """Runs on a Spark executor, where one graph serves all the keys or pairs of a task in turn."""

    def __init__(
        self, definition: KeyedDefinition, column_types: Mapping[str, pa.DataType], close_idle: bool
    ) -> None:
        self._definition, self._column_types = definition, column_types
        self._close_idle = close_idle

    def process_all(self, group: tuple[pa.Scalar, ...], ticks: pa.Table) -> pa.Table:
        executor = self._restore_executor(None, is_ordered=True)
        self._push_table(executor, ticks)
        executor.finish()
        return _drain_with_label(executor, group[0].as_py())

    def process_micro_batch(
        self, group: tuple[str, ...], frames: Iterable[Any], state: Any
    ) -> Iterator[Any]:
        snapshot, was_idle = state.get if state.exists else (None, False)
        executor = self._restore_executor(snapshot, is_ordered=False)
        idle_after = executor.builder.idle_after
        if not state.hasTimedOut:
            # Spark passes a key's ticks in several frames, in no particular order.
            tables = [pa.Table.from_pandas(frame, preserve_index=False) for frame in frames]
            self._push_table(executor, pa.concat_tables(tables))
        elif not was_idle:
            executor.mark_source_idle(0, idle_after)
        if state.hasTimedOut and was_idle:
            executor.finish()
            state.remove()
        else:
            state.update((executor.capture_snapshot()(), state.hasTimedOut))
            if self._close_idle:
                timeout = self._definition.evict_after if state.hasTimedOut else idle_after
                state.setTimeoutDuration(max(timeout // MILLISECOND, 1))
        if rows := _drain_with_label(executor, group[0]):
            yield rows.to_pandas(integer_object_nulls=True)

    @functools.cached_property
    def _executor_and_initial_state(self) -> tuple[GraphExecutor, bytes]:
        executor = GraphExecutor(self._definition.create_builder())
        executor.tick_converter.fold = "raise"  # a shuffle loses the order that would resolve it
        return executor, executor.capture_snapshot()()

    def _restore_executor(self, snapshot: bytes | None, is_ordered: bool) -> GraphExecutor:
        executor, initial_state = self._executor_and_initial_state
        executor.restore(bytes(snapshot or initial_state))
        executor.set_sources([SingleSource(is_ordered)], only_if_changed=True)
        return executor

    def _push_table(self, executor: GraphExecutor, ticks: pa.Table) -> None:
        # Values order the ticks that nothing else does, so that a retry gives the same rows.
        aliases = [f"column_{index}" for index in range(len(self._column_types))]
        order = [aliases[0], "arrival", *aliases[1:], "key"]
        ticks = ticks.sort_by([(name, "ascending") for name in order])
        columns = {"key": ticks["key"]}
        for alias, (name, arrow_type) in zip(aliases, self._column_types.items(), strict=True):
            column = ticks[alias]
            if name == RECEIVED:
                column = pc.if_else(pc.equal(column, NO_TIME), None, column)
            columns[name] = column.cast(arrow_type)
        executor.push_data(columns)


def _read_field_types(directory: Path) -> dict[str, pa.DataType] | None:
    """Return the columns that can be fields in the segments in `directory`, if there are any."""
    segments = list_segments(directory) if directory.is_dir() else {}
    types = {
        field.name: field.type
        for path in segments.values()
        for field in pq.read_schema(path)
        if field.name not in (*STORED_SCHEMA.names, "arrival") and field.type in FIELD_TYPES
    }
    return types if segments else None


def _select_columns(ticks: Any, fields: Iterable[str]) -> tuple[Any, dict[str, pa.DataType]]:
    """Return the columns of `ticks` that a graph with `fields` reads, and their Arrow types.

    The result has `name` (the key), `arrival`, and `column_0` and so on in the order of the types.
    """
    types = dict(ticks.dtypes)
    is_mid = "value" not in types and {"bid", "ask"} <= types.keys()
    value_names = ("bid", "ask") if is_mid else ("value",)
    if missing := [name for name in ("time", "key", *value_names) if name not in types]:
        raise ValueError(f"ticks need the columns time, key and value; {missing[0]} is missing")
    columns = {"time": _build_time_sql("time", types["time"])}
    for name in [*value_names, *fields]:
        if name in types:
            columns[name] = _build_number_sql(name, types[name]), pa.float64()
        elif name == "delay" and RECEIVED in types:
            sql, arrow_type = _build_time_sql(RECEIVED, types[RECEIVED])
            columns[RECEIVED] = f"coalesce({sql}, {NO_TIME})", arrow_type
    ticks = ticks.selectExpr(
        *(f"{sql} as column_{index}" for index, (sql, _) in enumerate(columns.values())),
        "cast(key as string) as name",
        "arrival" if "arrival" in types else "0 as arrival",
    )
    return ticks, {name: arrow_type for name, (_, arrow_type) in columns.items()}


def _build_time_sql(name: str, spark_type: str) -> tuple[str, pa.DataType]:
    if spark_type not in TIME_CONVERSIONS:
        raise TypeError(f"{name} must hold timestamps, dates or integers, got {spark_type}")
    template, arrow_type = TIME_CONVERSIONS[spark_type]
    sql = f"cast({template.format(name)} as bigint)"
    if pa.types.is_timestamp(arrow_type):
        sql = f"case when abs({sql}) <= {MAX_MICROS} then {sql} end"
    return sql, arrow_type


def _build_number_sql(name: str, spark_type: str) -> str:
    column = _quote_identifier(name)
    number = f"try_cast({column} as double)"
    if spark_type != "string":
        return number
    return f"case lower({column}) when 'buy' then 1 when 'sell' then -1 else {number} end"


def _route_ticks(definition: KeyedDefinition, ticks: Any, observation: Any) -> Any:
    """Return a row for each tick and each partition that reads it, with that input as its key."""
    is_valid = "column_0 is not null and name is not null"
    invalid_count = functions.expr(f"count_if(not ({is_valid})) as invalid_ticks")
    ticks = ticks.observe(observation, invalid_count).where(is_valid)
    if definition.admits_keys:
        only_input = functions.lit(PARTITION_INPUTS[0])
        return ticks.withColumnRenamed("name", "unit").withColumn("key", only_input)
    routes = [
        (key, label, input_name)
        for label, keys in definition.initial_members.items()
        for key, input_name in zip(keys, PARTITION_INPUTS, strict=False)
    ]
    table = ticks.sparkSession.createDataFrame(routes, "name string, unit string, key string")
    return ticks.join(functions.broadcast(table), "name")


def _build_spark_schema(schema: pa.Schema) -> pa.Schema:
    """Convert `schema` for Spark, which has no nanosecond timestamps or fixed-size lists."""
    columns = [
        (f.name, pa.list_(pa.float64()) if pa.types.is_fixed_size_list(f.type) else f.type)
        for f in schema
    ]
    return pa.schema([(TIME_NS, pa.int64()), *columns[1:], (LATE_TICKS, pa.int64())])


def _drain_with_label(executor: GraphExecutor, label: str) -> pa.Table:
    rows, stats = pa.Table.from_batches(executor.drain(), executor.schema), executor.get_stats()
    rows = rows.add_column(1, "key", pa.repeat(label, len(rows)))
    schema = _build_spark_schema(rows.schema)
    columns = [*rows.columns, pa.repeat(stats.late + stats.wild, len(rows))]
    arrays = [pc.cast(*pair) for pair in zip(columns, schema.types, strict=True)]
    return pa.table(arrays, schema=schema)


def _quote_identifier(name: str) -> str:
    return f"`{name.replace('`', '``')}`"
