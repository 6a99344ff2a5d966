"""Output files that another program changes, or another run opens, while a sink writes."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from streamts.connectors import ArrowSink, CSVSink, JSONLinesSink, ParquetSink
from tests.alerts.helpers import SCHEMA, build_rows, open_sink, run_async

SINK_TYPES = {".arrows": ArrowSink, ".csv": CSVSink, ".jsonl": JSONLinesSink}


@pytest.fixture(params=SINK_TYPES)
def path(request, tmp_path):
    return tmp_path / "output" / f"rows{request.param}"


def create_sink(path, **options):
    return SINK_TYPES[path.suffix](path, **options)


def read_sizes(path):
    if path.suffix == ".jsonl":
        return [json.loads(line)["size"] for line in path.read_text().splitlines()]
    if path.suffix == ".csv":
        return pyarrow.csv.read_csv(path)["size"].to_pylist()
    return pa.ipc.open_stream(path.read_bytes()).read_all()["size"].to_pylist()


async def write_rows(sink, first, count=2):
    await sink.write(build_rows([0] * count, first=first))


def move_and_create(path, archive):
    path.rename(archive)
    path.touch()


def copy_and_truncate(path, archive):
    shutil.copy(path, archive)
    os.truncate(path, 0)


def copy_and_delete_directory(path, archive):
    shutil.copy(path, archive)
    shutil.rmtree(path.parent)


ROTATIONS = [os.rename, move_and_create, copy_and_truncate, copy_and_delete_directory]


@pytest.mark.parametrize("rotate", ROTATIONS)
@run_async
async def test_rotation_starts_new_file_that_survives_restart(path, rotate, tmp_path, caplog):
    async with open_sink(create_sink(path)) as sink:
        await write_rows(sink, 0)
        rotate(path, archive := tmp_path / path.name)
        await write_rows(sink, 2)
        position = await sink.commit()
        await write_rows(sink, 99)
    async with open_sink(create_sink(path), position) as sink:
        await write_rows(sink, 4)
    assert (read_sizes(archive), read_sizes(path)) == ([0, 1], [2, 3, 4, 5])
    assert list(path.parent.iterdir()) == [path]
    assert caplog.text.count("starting a new file") == 1


@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("row_count", [0, 1, 50])
@run_async
async def test_restart_after_rotation_since_checkpoint(path, rotate, row_count, tmp_path):
    async with open_sink(create_sink(path)) as sink:
        await write_rows(sink, 0)
        position = await sink.commit()
        if row_count:
            rotate(path, tmp_path / path.name)
            await write_rows(sink, 2, row_count)
    if not row_count:
        rotate(path, tmp_path / path.name)
    async with open_sink(create_sink(path), position) as sink:
        await write_rows(sink, 2)
    assert read_sizes(path) == [2, 3]
    backups = [read_sizes(backup) for backup in path.parent.glob("rows.1.*")]
    assert backups == ([list(range(2, 2 + row_count))] if row_count else [])


@pytest.mark.parametrize("size_change", [-5, 5])
@run_async
async def test_modified_file_is_kept_as_backup(path, size_change):
    async with open_sink(create_sink(path, overwrite=True)) as sink:
        await write_rows(sink, 0)
        os.truncate(path, path.stat().st_size + size_change)
        modified_content = path.read_bytes()
        await write_rows(sink, 2)
    assert read_sizes(path) == [2, 3]
    assert path.with_stem("rows.1").read_bytes() == modified_content


@run_async
async def test_deletion_after_last_write_is_logged(path, caplog):
    async with open_sink(create_sink(path)) as sink:
        await write_rows(sink, 0)
        path.unlink()
    assert f"{path} was deleted" in caplog.text


@run_async
async def test_second_writer_is_refused(path):
    async with open_sink(create_sink(path)) as sink:
        await write_rows(sink, 0)
        position = await sink.commit()
        await write_rows(sink, 2)
        for overwrite, second_position in (False, None), (True, None), (False, position):
            with pytest.raises(RuntimeError, match=f"{path.name} is in use by another run"):
                await create_sink(path, overwrite=overwrite).open(SCHEMA, second_position)
        await write_rows(sink, 4)
    assert read_sizes(path) == list(range(6))
    assert list(path.parent.iterdir()) == [path]


@run_async
async def test_second_writer_in_another_process_is_refused(path):
    script = f"""
import asyncio, sys, pyarrow as pa
from streamts.connectors import {SINK_TYPES[path.suffix].__name__} as Sink
asyncio.run(Sink(sys.argv[1]).open(pa.schema([("time", pa.timestamp("ns"))])))
"""
    async with open_sink(create_sink(path)) as sink:
        await write_rows(sink, 0)
        command = [sys.executable, "-c", script, path]
        result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        await write_rows(sink, 2)
    assert "is in use by another run" in result.stderr
    assert read_sizes(path) == [0, 1, 2, 3]


def truncate_hidden_parts(directory):
    for part in directory.glob(".part-*"):
        os.truncate(part, part.stat().st_size - 20)


def replace_directory(directory):
    shutil.rmtree(directory)
    directory.mkdir()


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        replace_directory,
        lambda directory: directory.rename(directory.with_name("moved")),
        lambda directory: next(directory.glob(".part-*")).unlink(),
        truncate_hidden_parts,
    ],
)
@pytest.mark.parametrize("max_rows", [2, 100], ids=["finished_part", "active_part"])
@run_async
async def test_parquet_sink_fails_if_unpublished_rows_are_lost(tmp_path, damage, max_rows):
    async def write_around_damage():
        async with open_sink(ParquetSink(tmp_path / "parts", max_rows)) as sink:
            await sink.commit()
            await write_rows(sink, 0)
            damage(sink.path)
            await write_rows(sink, 2)
            await sink.commit()
            await sink.confirm()

    with pytest.raises(OSError, match=r"parts.* was .*(moved|deleted|truncated)"):
        await write_around_damage()


@run_async
async def test_published_parquet_parts_may_be_removed(tmp_path):
    async with open_sink(ParquetSink(tmp_path, max_rows=2)) as sink:
        await write_rows(sink, 0, count=5)
        (tmp_path / "part-000000001.parquet").unlink()
    assert pq.read_table(tmp_path)["size"].to_pylist() == [2, 3, 4]
