"""Write the file sinks' fixture: `python -m tests.files.sink_cases OUTPUT_DIRECTORY`.

Version 1 was written by the released code. Never regenerate the fixture of a released format.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa

import streamts as st
from streamts.connectors import ArrowSink, CSVSink, JSONLinesSink, ParquetSink

TICK_COUNT = 12
TICKS_AT_CHECKPOINT, TICKS_AT_KILL = 5, 9


class SquareSource(st.Source):
    """A resumable source of the value `i**2` at second `i`. It pauses after `limit` ticks."""

    def __init__(self, limit=TICK_COUNT):
        super().__init__("squares")
        self.limit, self.offset = limit, 0

    async def __aiter__(self):
        while (second := self.offset) < TICK_COUNT:
            if second == self.limit:
                await asyncio.sleep(0.01)
                continue
            self.offset += 1
            yield pa.record_batch([[second * 10**9], ["a"], [second**2]], schema=st.TICK_SCHEMA)

    def position(self):
        return self.offset

    def resume(self, position):
        self.offset = position


class ProgressSink(st.Sink):
    """Signals the first checkpoint, and the last row before the simulated kill."""

    def __init__(self):
        self.checkpointed, self.written = asyncio.Event(), asyncio.Event()
        self.row_count = 0

    async def write(self, batch):
        self.row_count += len(batch)
        if self.row_count == TICKS_AT_KILL - 1:  # the last tick's bar is still open
            self.written.set()

    async def confirm(self):
        if self.row_count:
            self.checkpointed.set()


def build_graph():
    graph = st.Graph(every="1s", lateness=0)
    graph.output(square=graph.input("a"))
    return graph


def create_sinks(directory):
    return [
        ArrowSink(directory / "rows.arrows"),
        CSVSink(directory / "rows.csv"),
        JSONLinesSink(directory / "rows.jsonl"),
        ParquetSink(directory / "parts", max_rows=3),
    ]


async def write_fixture(working_directory, output_directory):
    """Copy a run's files as a kill would leave them, with rows written after the checkpoint."""
    source, progress = SquareSource(TICKS_AT_CHECKPOINT), ProgressSink()
    sinks = [*create_sinks(working_directory), progress]
    options = {"checkpoint": working_directory / "state", "checkpoint_every": "5s"}
    async with build_graph().stream(source, sinks=sinks, **options):
        await progress.checkpointed.wait()
        source.limit = TICKS_AT_KILL
        await progress.written.wait()
        await asyncio.sleep(1)  # the first Parquet part is converted in a thread
        shutil.copytree(working_directory, output_directory, ignore=shutil.ignore_patterns(".lock"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(write_fixture(Path(directory), sys.argv[1]))
