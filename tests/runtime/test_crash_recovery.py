"""Recovery from crashes, corrupt files and failed writes."""

import errno
import random
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

import streamts as st
from streamts.connectors import ArrowSink
from streamts.runtime.storage import checkpoint_store, write_ahead_log
from tests.runtime import crash_loop
from tests.runtime.helpers import (
    ManualSource,
    ResumableSource,
    assert_same_rows,
    build_analysis_graph,
    build_identity_graph,
    collect_rows,
    compute_expected_rows,
    make_ticks,
    run_in_loop,
    simulate_market,
    wait_until,
)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.name != ".lock"}


async def simulate_crash(graph, source, directory, **options):
    """Copy the checkpoint files to `directory` once `source` pauses, as if the run had crashed."""
    working_directory = directory.with_name("working")
    async with graph.stream(source, checkpoint=working_directory, checkpoint_every="1h", **options):
        await wait_until(
            lambda: source.is_paused and len(write_ahead_log.list_logs(working_directory)) == 1
        )
        shutil.copytree(working_directory, directory)
    shutil.rmtree(working_directory)


@pytest.mark.parametrize(("name", "count"), [("plain", 50), ("recorded", 20)])
def test_output_after_kills_equals_uninterrupted_run(tmp_path, name, count):
    directory = tmp_path / name
    subprocess.run([sys.executable, "-m", crash_loop.__name__, directory, str(count)], check=True)
    expected = compute_expected_rows(crash_loop.TICKS)
    assert_same_rows(pa.ipc.open_stream(directory / "rows.arrows").read_all(), expected)
    assert_same_rows(pq.read_table(directory / "rows"), expected)
    scalar_columns = ["corr", "jump_fired"]
    for rows in (
        pa.csv.read_csv(directory / "rows.csv"),
        pa.json.read_json(directory / "rows.jsonl"),
    ):
        assert rows["time"].cast(expected["time"].type).equals(expected["time"])
        assert_same_rows(rows.select(scalar_columns), expected.select(scalar_columns))
    assert not write_ahead_log.list_logs(directory / "state")
    if name == "recorded":
        assert_same_rows(build_analysis_graph().run(directory / "ticks"), expected)
        assert pq.read_table(directory / "ticks")["value"].equals(
            pa.chunked_array([crash_loop.TICKS[2]])
        )


@run_in_loop
async def test_restart_delivers_unread_rows_after_crash(tmp_path):
    source, options = (
        ManualSource(),
        {"checkpoint": tmp_path / "working", "checkpoint_every": "5ms"},
    )
    async with build_identity_graph("a").stream(source, **options) as run:
        for second in range(5):
            await source.send(("a", second, second))
        batches = aiter(run)
        await anext(batches), await anext(batches)
        target_count = run.stats.checkpoints + 2
        await wait_until(lambda: run.stats.checkpoints >= target_count)
        await wait_until(lambda: len(write_ahead_log.list_logs(tmp_path / "working")) == 1)
        paths = [
            tmp_path / "working" / "state",
            *write_ahead_log.list_logs(tmp_path / "working").values(),
        ]
        crash_files = {path: path.read_bytes() for path in paths}
    for path, data in crash_files.items():
        path.write_bytes(data)
    async with build_identity_graph("a").stream(make_ticks(("a", 5, 5)), **options) as run:
        assert (await collect_rows(run))["a"].to_pylist() == [1, 2, 3, 4, 5]


@run_in_loop
async def test_restart_replays_log_for_source_without_position(tmp_path):
    ticks = simulate_market(600)
    await simulate_crash(
        build_analysis_graph(), ResumableSource(ticks, 10, 300, "before"), tmp_path / "state"
    )
    rest = ResumableSource(ticks[300:], name="after")
    async with build_analysis_graph().stream(rest, checkpoint=tmp_path / "state") as run:
        assert_same_rows(await collect_rows(run), compute_expected_rows(ticks))


@run_in_loop
async def test_old_logs_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint_store, "SEGMENT_BYTES", 2000)
    source = ResumableSource(simulate_market(2000), pause_at=1900)
    async with build_identity_graph("a").stream(
        source, checkpoint=tmp_path, checkpoint_every="1h"
    ) as run:
        await wait_until(lambda: source.is_paused and len(write_ahead_log.list_logs(tmp_path)) == 1)
        assert run.stats.checkpoints > 1
    assert {path.name for path in read_files(tmp_path)} == {"state"}


@run_in_loop
async def test_rejects_corrupt_checkpoint_without_modifying_it(tmp_path):
    directory, rng = tmp_path / "state", random.Random(0)
    await simulate_crash(
        build_identity_graph("a"), ResumableSource(simulate_market(99), 10, 50), directory
    )
    [log_path] = write_ahead_log.list_logs(directory).values()
    original_files = read_files(directory)
    for trial in range(60):
        path = directory / "state" if trial % 2 else log_path
        data = bytearray(original_files[path])
        data[rng.randrange(len(data) - (0 if trial % 2 else 600))] ^= 1 << rng.randrange(8)
        path.write_bytes(data[: rng.randrange(len(data))] if trial % 4 == 1 else data)
        before = read_files(directory)
        with pytest.raises(st.SnapshotError, match=f"{directory / 'state'} can't be used"):
            await (
                build_identity_graph("a").stream(ManualSource(), checkpoint=directory).__aenter__()
            )
        assert read_files(directory) == before
        path.write_bytes(original_files[path])
    with pytest.raises(st.SnapshotError, match="another graph"):
        await build_identity_graph("b").stream(ManualSource(), checkpoint=directory).__aenter__()
    log_path.unlink()
    with pytest.raises(st.SnapshotError, match="is missing"):
        await build_identity_graph("a").stream(ManualSource(), checkpoint=directory).__aenter__()


@run_in_loop
async def test_truncated_log_yields_complete_frames(tmp_path):
    await simulate_crash(
        build_identity_graph("a"), ResumableSource(simulate_market(99), 10, 30), tmp_path / "state"
    )
    [path] = write_ahead_log.list_logs(tmp_path / "state").values()
    data, counts = path.read_bytes(), []
    for size in [*range(40), *range(40, len(data) - 1, 13), len(data) - 1, len(data)]:
        path.write_bytes(data[:size])
        counts.append(len(list(write_ahead_log.read_log(path))))
    assert counts == sorted(counts)
    assert counts[-2:] == [2, 3]
    path.write_bytes(data + bytes(100))
    assert len(list(write_ahead_log.read_log(path))) == 3


@pytest.mark.parametrize("limit", [700, 5_000, 20_000, 50_000])
@run_in_loop
async def test_write_failure_raises_and_loses_no_row(tmp_path, limit):
    """RLIMIT_FSIZE simulates a full disk: one write is partial, and the next fails."""
    resource = pytest.importorskip("resource")
    ticks = simulate_market(3000)

    async def run_graph():
        source, sink = ResumableSource(ticks, 20), ArrowSink(tmp_path / "rows.arrows")
        async with build_analysis_graph().stream(
            source, sinks=sink, checkpoint=tmp_path / "state"
        ) as run:
            await run.wait()

    build_analysis_graph().compile()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(OSError, match=f"Errno {errno.EFBIG}"):
            await run_graph()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    await run_graph()
    rows = pa.ipc.open_stream(tmp_path / "rows.arrows").read_all()
    assert_same_rows(rows, compute_expected_rows(ticks))
