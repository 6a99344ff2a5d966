"""The file sinks continue from the positions that version 1 stored in a checkpoint."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from tests.files.sink_cases import TICK_COUNT, SquareSource, build_graph, create_sinks
from tests.runtime.helpers import run_in_loop

FIXTURE = Path(__file__).parents[1] / "fixtures/v1/sinks"


@run_in_loop
async def test_sinks_resume_from_version_1_positions_exactly_once(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    arrow, csv, json_lines, parquet = sinks = create_sinks(tmp_path)
    graph = build_graph()
    async with graph.stream(SquareSource(), sinks=sinks, checkpoint=tmp_path / "state") as run:
        await run.wait()

    expected = [second**2 for second in range(TICK_COUNT)]
    assert pa.ipc.open_stream(arrow.path.read_bytes()).read_all()["square"].to_pylist() == expected
    assert pyarrow.csv.read_csv(csv.path)["square"].to_pylist() == expected
    lines = json_lines.path.read_text().splitlines()
    assert [json.loads(line)["square"] for line in lines] == expected
    assert pq.read_table(parquet.path)["square"].to_pylist() == expected
    # A sink that ignored its position would have renamed its file to `rows.1.*`.
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in FIXTURE.iterdir()}
    assert not list(parquet.path.glob(".part-*"))
