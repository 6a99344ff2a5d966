"""A real Spark cluster of two executor processes on loopback, compared with `graph.run`."""

import asyncio
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import cloudpickle
from pyspark.sql import Observation, SparkSession

import streamts as st
from benchmarks.spark import LOOPBACK_CONFIG
from streamts.graph.base import get_executor
from streamts.graph.keyed.definition import PARTITION_INPUTS
from streamts.integrations import spark as spark_integration
from streamts.runtime.storage.segments import FILE_NAME
from tests.graph.keyed_cases import PAIRS, simulate_many_keys

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.timeout(600)]
ROOT = Path(__file__).parents[2]


def sum_fields(ticks):
    flow = ticks["size"] * ticks["side"]
    return {"flow": flow.sum(), "delay": ticks["delay"].max(), "unit": ticks["unit"].last()}


def add_fields(ticks):
    """Add simulated fields, some of them null. One is named like an internal column."""
    rng, count = np.random.default_rng(0), len(ticks)
    received = ticks["time"].cast("int64").to_numpy() + rng.integers(1, 10**5, count)
    columns = {
        "size": rng.exponential(size=count),
        "side": rng.choice(["buy", "Sell"], count),
        "unit": rng.integers(0, 9, count),
        "received": received,
    }
    for name, values in columns.items():
        column = pa.array(values, mask=rng.random(count) < 0.1)
        ticks = ticks.append_column(
            name, column.cast(ticks["time"].type) if name == "received" else column
        )
    return ticks


def define_single(x):
    return {
        "ar": st.AR(2)(x.log_return()),
        "adf.a `test`": st.ADF(20)(x),
        "up": x.diff() > 0,
    } | sum_fields(x.ticks)


def define_pair(a, b):
    return {
        "corr": st.RollingCorr(20)(*st.returns(a, b)),
        "acf": st.ACF(3, 30)(a.hold(2) - b),
    } | sum_fields(b.ticks)


def build_pair_graph():
    return st.KeyedGraph(define_pair, every="1s", pairs=PAIRS)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        pytest.skip("java is not on PATH")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    settings = {
        **LOOPBACK_CONFIG,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "150",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(ROOT))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        session = (
            SparkSession.builder.master("local-cluster[2,1,1024]")
            .config(map=settings)
            .getOrCreate()
        )
        yield session
        session.stop()


def normalize_rows(rows, schema):
    """Return the rows of Spark or of `graph.run` as dicts, sorted by key and time."""
    if "time_ns" in rows.column_names:
        assert rows["time"].cast(pa.timestamp("ns")).cast("int64") == rows["time_ns"]
    rows = rows.select(schema.names).sort_by([("key", "ascending"), ("time", "ascending")])
    return rows.set_column(
        0, "time", rows["time"].cast(pa.timestamp("ns")).cast("int64")
    ).to_pylist()


def find_executor_pids(spark):
    """Return the process IDs of the executors that this session's driver has started."""
    driver = spark.sparkContext._gateway.proc.pid
    threads = Path(f"/proc/{driver}/task").iterdir()
    children = [int(pid) for thread in threads for pid in (thread / "children").read_text().split()]
    return [
        pid for pid in children if b"ExecutorBackend" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


def test_batch_query_equals_single_process(spark):
    ticks = simulate_many_keys(0, disorder=5.0)
    ticks = ticks.set_column(0, "time", ticks["time"].cast(pa.timestamp("us", "UTC"), safe=False))
    ticks = add_fields(ticks)
    graph = st.KeyedGraph(define_single, every="1s")
    actual = spark_integration.run(graph, spark.createDataFrame(ticks).repartition(3)).toArrow()
    assert normalize_rows(actual, graph.schema) == normalize_rows(graph.run(ticks), graph.schema)


def test_stream_equals_single_process_after_executor_kill_and_restart(spark, tmp_path):
    tick_directory, row_directory, live, expected = (
        tmp_path / "ticks",
        tmp_path / "rows",
        build_pair_graph(),
        [],
    )
    batches = iter(add_fields(simulate_many_keys(1)).to_batches(1500))

    def record_next_batch():
        async def generate_ticks():
            yield next(batches)
            run.stop()
            await asyncio.Event().wait()

        async def record_ticks():
            nonlocal run
            async with live.stream(generate_ticks(), record=tick_directory) as run:
                expected.extend([batch async for batch in run])

        run = None
        asyncio.run(record_ticks())

    def start_query():
        rows = spark_integration.run(
            build_pair_graph(), spark_integration.read_recording(spark.readStream, tick_directory)
        )
        writer = rows.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
        return writer.start(str(row_directory), format="parquet")

    record_next_batch()
    query = start_query()
    query.processAllAvailable()
    executors = find_executor_pids(spark)
    assert len(executors) == 2
    record_next_batch()
    os.kill(executors[0], signal.SIGKILL)
    query.processAllAvailable()
    query.stop()
    record_next_batch()
    record_next_batch()
    query = start_query()
    query.processAllAvailable()
    query.stop()
    actual = spark.read.parquet(str(row_directory)).toArrow()
    assert len(actual) > 2500
    assert normalize_rows(actual, live.schema) == normalize_rows(
        pa.Table.from_batches(expected), live.schema
    )
    assert set(actual["late_ticks"].to_pylist()) == {0}


def test_counts_late_tick_and_evicts_idle_key(spark, tmp_path):
    def write_segment(number, *seconds):
        ticks = {
            "time": [s * 10**9 for s in seconds],
            "key": ["a"] * len(seconds),
            "value": map(float, seconds),
        }
        pq.write_table(
            pa.table({name: list(column) for name, column in ticks.items()}),
            tmp_path / f"{number}.parquet",
        )
        os.utime(tmp_path / f"{number}.parquet", (number * 60, number * 60))

    write_segment(1, 0, 1, 2, 3, 4)
    write_segment(2, 1, 5)
    graph = st.KeyedGraph(lambda x: {"x": x}, every="1s", idle_after="20s", evict_after="1s")
    ticks = spark_integration.read_recording(
        spark.readStream.option("maxFilesPerTrigger", 1), tmp_path
    )
    query = (
        spark_integration.run(graph, ticks, close_idle=True)
        .writeStream.format("memory")
        .queryName("rows")
        .start()
    )
    deadline = time.monotonic() + 300
    while not any(
        p.stateOperators[0].numRowsRemoved for p in query.recentProgress if p.stateOperators
    ):
        assert not query.awaitTermination(1)
        assert time.monotonic() < deadline
    query.stop()
    rows = spark.table("rows").orderBy("time").select("x", "late_ticks").collect()
    assert list(map(tuple, rows)) == [(0, 0), (1, 0), (2, 0), (3, 1), (4, 1), (5, 1)]


def test_rejects_missing_column_before_query_starts(spark):
    ticks = spark.createDataFrame([], "time bigint, key string, bid double")
    with pytest.raises(ValueError, match="value is missing"):
        spark_integration.run(build_identity_graph(), ticks)
    with pytest.raises(ValueError, match=r"reads the field 'delay' .* only the fields bid"):
        spark_integration.run(build_pair_graph(), ticks.selectExpr("*", "bid as value"))


def test_recording_columns_are_its_fields(spark, tmp_path):
    def get_fields(**options):
        return spark_integration.read_recording(spark.read, tmp_path, **options).columns[3:-1]

    assert get_fields() == ["size", "side", "bid", "ask", "bid_size", "ask_size", "received"]
    ticks = pa.table({"time": [1], "key": ["a"], "value": [1.0], "source": [0], "celsius": [2.0]})
    pq.write_table(ticks, tmp_path / FILE_NAME.format(1))
    assert (get_fields(), get_fields(fields=["size"])) == (["celsius"], ["size"])


def test_rejects_interval_as_time(spark):
    ticks = spark.createDataFrame([], "time interval second, key string, value double")
    with pytest.raises(TypeError, match="got interval second"):
        spark_integration.run(build_identity_graph(), ticks)


def build_identity_graph(**settings):
    return st.KeyedGraph(lambda x: {"x": x}, **{"every": "1s", **settings})


def test_integer_times_have_same_unit_as_in_single_process(spark):
    seconds = range(1_700_000_001, 1_700_000_006)
    times = {unit: [s * 1000**i for s in seconds] for i, unit in enumerate(["s", "ms", "us", "ns"])}
    times["no epoch"] = [s * 10**9 for s in range(5)]
    times["sentinels"] = [-1, 0, *times["ms"]]
    rows = [(time, key, 1.0, 2.0) for key, column in times.items() for time in column]
    ticks = spark.createDataFrame(rows, "time bigint, key string, bid double, ask double")
    actual = spark_integration.run(build_identity_graph(), ticks).dropna().sort("time_ns").collect()
    assert {row.x for row in actual} == {1.5}  # without a value column, the value is the mid
    exceptions = {"no epoch": times["no epoch"], "sentinels": [-(10**9), 0, *times["ns"]]}
    for key in times:
        expected = exceptions.get(key, times["ns"])
        assert [row.time_ns for row in actual if row.key == key] == expected


@pytest.mark.parametrize("tz", [None, "Asia/Tokyo"])
def test_timestamp_without_zone_ignores_session_time_zone(spark, tz, tmp_path):
    """The times include an hour that New York skips."""
    micros = [(1_772_928_000 + 1800 * i) * 10**6 + i for i in range(20)]
    ticks = pa.table(
        {"time": pa.array(micros, pa.timestamp("us")), "key": ["a"] * 20, "value": range(20)}
    )
    pq.write_table(ticks, tmp_path / "ticks.parquet")
    graph = build_identity_graph(every=None, tz=tz)
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        frame = spark.read.parquet(str(tmp_path))
        assert dict(frame.dtypes)["time"] == "timestamp_ntz"
        actual = spark_integration.run(graph, frame).toArrow()
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert normalize_rows(actual, graph.schema) == normalize_rows(graph.run(ticks), graph.schema)


def test_repeated_local_hour_is_not_resolved_by_value():
    definition = get_executor(build_identity_graph(tz="Europe/Berlin")).definition
    column_types = {"time": pa.timestamp("us"), "value": pa.float64()}
    task = spark_integration.PartitionTask(definition, column_types, close_idle=False)
    times, keys = [1_761_444_000 * 10**6] * 2, [PARTITION_INPUTS[0]] * 2
    ticks = pa.table({"column_0": times, "column_1": [2.0, 1.0], "arrival": [0, 0], "key": keys})
    with pytest.raises(ValueError, match="2025-10-26 02:00:00 occurs twice in Europe/Berlin"):
        task.process_all((pa.scalar("a"),), ticks)


def test_counts_and_skips_timestamps_out_of_range(spark):
    dates = "values ('0001-01-01'), ('2024-01-01'), ('9999-12-31') as dates(text)"
    ticks = spark.sql(f"select timestamp(text) as time, 'a' as key, 1 as value from {dates}")
    observation = Observation()
    rows = spark_integration.run(build_identity_graph(), ticks, observation=observation)
    assert [row.time_ns for row in rows.collect()] == [1_704_067_200 * 10**9]
    assert observation.get == {"invalid_ticks": 2}


def test_counts_and_skips_malformed_messages(spark, tmp_path):
    def parse_messages(reader):
        tick = "from_json(value, 'time bigint, key string, value double') as tick"
        return reader.text(str(tmp_path)).selectExpr(tick).selectExpr("tick.*")

    messages = [json.dumps({"time": s * 10**9, "key": "a", "value": s}) for s in range(6)]
    messages[2:2] = ["no JSON", '{"time": "noon", "key": "a", "value": 9}', '{"time": 1}']
    (tmp_path / "messages.txt").write_text("\n".join(messages))
    graph, observation = build_identity_graph(), Observation()
    rows = spark_integration.run(graph, parse_messages(spark.read), observation=observation)
    assert sorted(row.x for row in rows.collect()) == [0, 1, 2, 3, 4, 5]
    assert observation.get == {"invalid_ticks": 3}
    rows = spark_integration.run(graph, parse_messages(spark.readStream))
    query = rows.writeStream.format("memory").queryName("parsed").start()
    query.processAllAvailable()
    query.stop()
    assert sorted(row.x for row in spark.table("parsed").collect()) == [0, 1, 2, 3]
    assert query.recentProgress[0].observedMetrics["streamts"]["invalid_ticks"] == 3
