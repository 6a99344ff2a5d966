"""The Arrow, CSV, JSON Lines and Parquet sinks."""

import asyncio
import csv
import json

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamts as st
from streamts.connectors import ArrowSink, CSVSink, JSONLinesSink, ParquetSink
from tests.runtime.helpers import (
    ChunkedSource,
    ManualSource,
    ResumableSource,
    build_analysis_graph,
    build_identity_graph,
    make_ticks,
    run_in_loop,
    simulate_market,
    wait_until,
)


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def test_each_format_round_trips(tmp_path):
    sinks = [
        ArrowSink(tmp_path / "new" / "rows.arrows"),
        CSVSink(tmp_path / "rows.csv"),
        JSONLinesSink(tmp_path / "rows.jsonl"),
        ParquetSink(tmp_path / "rows", max_rows=100),
    ]
    rows = build_analysis_graph().run(ChunkedSource(simulate_market(1000), 300), sinks=sinks)
    assert pa.ipc.open_stream(sinks[0].path).read_all().equals(rows, check_metadata=True)
    assert pq.read_table(sinks[3].path).to_pylist() == rows.to_pylist()
    row_counts = [
        pq.read_metadata(path).num_rows for path in sorted(sinks[3].path.glob("*.parquet"))
    ]
    assert row_counts == [100, 100, len(rows) - 200]
    lines = [json.loads(line) for line in sinks[2].path.read_text().splitlines()]
    assert [pd.Timestamp(line.pop("time")) for line in lines] == rows["time"].to_pylist()
    assert lines == rows.drop_columns("time").to_pylist()
    text = pl.read_csv(sinks[1].path, try_parse_dates=True, infer_schema_length=None)
    assert text["corr"].to_list() == rows["corr"].to_pylist()
    assert text["acf_acf_2"].to_list() == [acf and acf[2] for acf in rows["acf_acf"].to_pylist()]
    assert text["time"].to_list() == rows["time"].to_pylist()


def test_null_vectors_round_trip_through_parquet(tmp_path):
    rows = build_analysis_graph().run(
        simulate_market(300), sinks=ParquetSink(tmp_path, max_rows=10)
    )
    null_count = rows["acf_acf"].null_count
    assert 10 < null_count < len(rows)
    assert pa.types.is_list(pq.read_table(tmp_path)["acf_acf"].type)
    assert pq.read_table(tmp_path)["acf_acf"].null_count == null_count
    assert pd.read_parquet(tmp_path)["acf_acf"].isna().sum() == null_count
    assert pl.read_parquet(tmp_path)["acf_acf"].null_count() == null_count
    query = f"select count(*) from '{tmp_path}/*.parquet' where acf_acf is null"
    assert duckdb.sql(query).fetchall() == [(null_count,)]


def test_csv_escapes_formulas(tmp_path):
    keys = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'plain, "quoted"\n=1']
    graph = st.KeyedGraph(lambda x: {"=2+2": -x}, every="1s")
    graph.run(make_ticks(*[(key, 0, 1.5) for key in keys]), sinks=CSVSink(tmp_path / "rows.csv"))
    header, *cells = read_csv(tmp_path / "rows.csv")
    assert header[-1] == "'=2+2"
    assert {row[header.index("key")] for row in cells} == {f"'{k}" for k in keys[:-1]} | {keys[-1]}
    assert {row[-1] for row in cells} == {"-1.5"}


def test_existing_file_is_renamed_unless_overwrite(tmp_path):
    for value, overwrite in (1, False), (2, False), (3, False), (4, True):
        build_identity_graph("a").run(
            make_ticks(("a", 0, value)), sinks=CSVSink(tmp_path / "rows.csv", overwrite)
        )
    first_values = {path.name: read_csv(path)[1][1] for path in tmp_path.iterdir()}
    assert first_values == {"rows.1.csv": "1", "rows.2.csv": "2", "rows.csv": "4"}


def test_parquet_continues_numbering_and_recovers_truncated_part(tmp_path):
    build_identity_graph("a").run(make_ticks(("a", 0, 1)), sinks=ParquetSink(tmp_path))
    truncated = tmp_path / ".part-000000002.arrows"
    build_identity_graph("a").run(make_ticks(("a", 1, 2), ("a", 2, 99)), sinks=ArrowSink(truncated))
    truncated.write_bytes(truncated.read_bytes()[:-12])
    build_identity_graph("a").run(make_ticks(("a", 3, 3)), sinks=ParquetSink(tmp_path))
    assert pq.read_table(tmp_path)["a"].to_pylist() == [1, 2, 3]
    assert not truncated.exists()


@run_in_loop
async def test_parquet_part_is_published_only_after_checkpoint(tmp_path):
    source, output_directory = ManualSource(), tmp_path / "rows"
    options = {"checkpoint": tmp_path / "state", "checkpoint_every": "1h"}
    async with build_identity_graph("a").stream(
        source, sinks=ParquetSink(output_directory, max_rows=1), **options
    ):
        await source.send(("a", 0, 1), ("a", 1, 2), ("a", 2, 3))
        await asyncio.sleep(0.05)
        assert not list(output_directory.glob("*.parquet"))
    assert pq.read_table(output_directory)["a"].to_pylist() == [1, 2]


@pytest.mark.parametrize("checkpointed", [False, True])
@run_in_loop
async def test_parquet_part_is_published_at_max_age_while_idle(tmp_path, checkpointed):
    source, sink = ManualSource(), ParquetSink(tmp_path / "rows", max_age="20ms")
    options = {"checkpoint": tmp_path / "state", "checkpoint_every": "10ms"}
    async with build_identity_graph("a").stream(
        source, sinks=sink, **options if checkpointed else {}
    ):
        await source.send(("a", 0, 1), ("a", 1, 2))
        await wait_until(lambda: list(sink.path.glob("*.parquet")))


@run_in_loop
async def test_new_columns_start_a_new_file_and_each_row_is_written_once(tmp_path):
    ticks = simulate_market(400)
    for tick_count, lags in (100, [1]), (200, [1, 2]), (300, [1, 2]):
        graph = st.Graph(every="1s")
        graph.output(**{f"d{lag}": graph.input("a").diff(lag) for lag in lags})
        sinks = [ArrowSink(tmp_path / "r.arrows"), CSVSink(tmp_path / "r.csv")]
        sinks += [JSONLinesSink(tmp_path / "r.jsonl"), ParquetSink(tmp_path / "parts")]
        source = ResumableSource(ticks, size=50, pause_at=tick_count)
        async with graph.stream(source, sinks=sinks, checkpoint=tmp_path / "state"):
            await wait_until(lambda source=source: source.is_paused)
    assert (tmp_path / "state/previous/state").exists()
    readers = {"arrows": pl.read_ipc_stream, "csv": pl.read_csv, "jsonl": pl.read_ndjson}
    outputs = [[read(tmp_path / f"r{n}.{x}") for n in (".1", "")] for x, read in readers.items()]
    outputs.append([*map(pl.read_parquet, sorted((tmp_path / "parts").glob("*.parquet")))])
    for old, *new in outputs:
        assert (old.columns, new[0].columns) == (["time", "d1"], ["time", "d1", "d2"])
        times = pl.concat([frame["time"] for frame in (old, *new)])
        assert times.n_unique() == len(times) == graph.stats.rows


@run_in_loop
async def test_rejects_file_that_mismatches_checkpoint(tmp_path):
    path = tmp_path / "rows.csv"

    async def run_graph(name):
        graph = st.Graph()
        graph.output(**{name: graph.input("a")})
        async with graph.stream(
            simulate_market(9), sinks=CSVSink(path), checkpoint=tmp_path / "s"
        ) as run:
            await run.wait()

    await run_graph("x")
    path.write_text("unrelated data\n" * 999)
    with pytest.raises(ValueError, match="does not match the checksum"):
        await run_graph("x")
    assert path.read_text() == "unrelated data\n" * 999
    path.write_text("time")
    with pytest.raises(ValueError, match="is shorter"):
        await run_graph("x")
    path.unlink()
    await run_graph("y")
    assert read_csv(path) == [["time", "y"]]
