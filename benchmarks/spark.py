"""Measure Spark's latency with two executors on loopback: `python -m benchmarks.spark`.

Requires Java.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import streamts as st
from benchmarks.data import build_ticks, simulate_prices
from streamts.integrations import spark as streamts_spark

MICRO_BATCH_COUNT, MICRO_BATCH_SECONDS = 8, 100
LOOPBACK_CONFIG = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
}


def main():
    os.environ.update(
        PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost"
    )
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=LOOPBACK_CONFIG)
    with builder.getOrCreate() as spark:
        print("| Pairs | From a file of ticks to its rows |\n|---|---|")
        for pair_count in 2, 50:
            with tempfile.TemporaryDirectory() as directory:
                latency = measure_latency(spark, pair_count, Path(directory))
                print(f"| {pair_count} | {latency:.1f} s |", flush=True)


def measure_latency(spark, pair_count, directory):
    """Return the median seconds from a tick file's arrival in `directory` to its output rows."""
    keys = [f"S{i}" for i in range(2 * pair_count)]
    table = build_ticks(keys, simulate_prices(MICRO_BATCH_COUNT * MICRO_BATCH_SECONDS, len(keys)))
    table = table.set_column(0, "time", table["time"].cast(pa.int64()))
    pairs = zip(keys[::2], keys[1::2], strict=True)
    graph = st.KeyedGraph(st.pair_outputs, every="1s", pairs=pairs)
    (directory / "ticks").mkdir()
    ticks = streamts_spark.read_recording(spark.readStream, directory / "ticks")
    rows = streamts_spark.run(graph, ticks)
    query = rows.writeStream.start(format="noop", checkpointLocation=str(directory / "state"))
    latencies = []
    for index, batch in enumerate(table.to_batches(MICRO_BATCH_SECONDS * len(keys))):
        pq.write_table(pa.table(batch), directory / "next")
        start = time.perf_counter()
        (directory / "next").rename(directory / f"ticks/{index}.parquet")
        query.processAllAvailable()
        latencies.append(time.perf_counter() - start)
    query.stop()
    # The first micro-batches include worker start-up and compilation.
    return statistics.median(latencies[MICRO_BATCH_COUNT // 2 :])


if __name__ == "__main__":
    main()
