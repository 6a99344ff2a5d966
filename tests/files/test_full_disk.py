"""A checkpointed and recorded run on a small tmpfs that fills up. Mounting it requires root."""

import asyncio
import contextlib
import errno
import json
import subprocess

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from streamts.connectors import ArrowSink, CSVSink, JSONLinesSink, ParquetSink
from tests.runtime.helpers import (
    ResumableSource,
    assert_same_rows,
    build_analysis_graph,
    simulate_market,
)

PAGE_BYTES = 4096
TICKS = simulate_market(6000)


@pytest.fixture
def small_disk(tmp_path):
    (mount_point := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", mount_point]
    if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
        pytest.skip(f"cannot mount a tmpfs: {result.stderr.strip()}")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)


@pytest.fixture(scope="module")
def expected_tables(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    run_graph(directory, directory)
    return read_tables(directory, directory)


def fill_disk(mount_point, free_pages):
    """Use up all but `free_pages`. The run writes meanwhile, so the free space changes."""
    with (mount_point / "ballast").open("wb", buffering=0) as file:
        with contextlib.suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        file.truncate(file.tell() - free_pages * PAGE_BYTES)


class DiskFillingSource(ResumableSource):
    """Yields `TICKS` slowly enough for many checkpoints, and calls `fill` after `fill_at` ticks."""

    def __init__(self, fill_at=None, fill=None):
        super().__init__(TICKS, size=100)
        self._fill_at, self._fill = fill_at, fill

    async def __aiter__(self):
        async for batch in super().__aiter__():
            await asyncio.sleep(0.002)
            if self.position() == self._fill_at:
                self._fill()
            yield batch


def run_graph(state_directory, output_directory, source=None):
    sinks = [
        ArrowSink(output_directory / "rows.arrows"),
        CSVSink(output_directory / "rows.csv"),
        JSONLinesSink(output_directory / "rows.jsonl"),
        ParquetSink(output_directory / "parts", max_rows=200),
    ]

    async def run_to_end():
        async with build_analysis_graph().stream(
            source or DiskFillingSource(),
            sinks=sinks,
            checkpoint=state_directory / "state",
            record=state_directory / "recording",
            checkpoint_every="20ms",
        ) as run:
            await run.wait()

    asyncio.run(run_to_end())


def read_tables(state_directory, output_directory):
    lines = (output_directory / "rows.jsonl").read_text().splitlines()
    json_rows = [json.loads(line) for line in lines]
    tables = [
        pa.ipc.open_stream((output_directory / "rows.arrows").read_bytes()).read_all(),
        pyarrow.csv.read_csv(output_directory / "rows.csv"),
        pa.Table.from_pylist(json_rows),
        pq.read_table(output_directory / "parts"),
        build_analysis_graph().run(state_directory / "recording"),
    ]
    return [convert_to_fixed_size_vectors(table) for table in tables]


def convert_to_fixed_size_vectors(table):
    """Convert the list column, if there is one, so that it is compared with a tolerance."""
    if (index := table.schema.get_field_index("acf_acf")) < 0:
        return table
    vectors = pa.array(table[index].to_pylist(), pa.list_(pa.float64(), 3))
    return table.set_column(index, "acf_acf", vectors)


@pytest.mark.parametrize("contents", ["state and output", "state", "output"])
@pytest.mark.parametrize(
    ("fill_at", "free_pages"),
    [(0, 0), (0, 1), (0, 3), (0, 7), (100, 0), (800, 2), (1700, 0), (1700, 5), (2000, 11)],
)
def test_run_fails_on_full_disk_and_restart_equals_uninterrupted_run(
    small_disk, tmp_path, expected_tables, contents, fill_at, free_pages
):
    directories = [small_disk if name in contents else tmp_path for name in ("state", "output")]
    if fill_at == 0:
        fill_disk(small_disk, free_pages)
    source = DiskFillingSource(fill_at, lambda: fill_disk(small_disk, free_pages))
    for first_source in source, None:  # a supervisor restarts it while the disk is still full
        with pytest.raises(OSError, match="No space left on device") as raised:
            run_graph(*directories, first_source)
        assert raised.value.errno == errno.ENOSPC

    (small_disk / "ballast").unlink()
    run_graph(*directories)
    for table, expected in zip(read_tables(*directories), expected_tables, strict=True):
        assert len(expected) > 1000
        assert_same_rows(table, expected)
    assert not list(directories[1].glob("parts/.part-*"))
