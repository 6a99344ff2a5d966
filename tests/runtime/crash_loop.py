"""Kills a run repeatedly, at random times, and then lets it finish.

Each run is forked from this process, which has compiled the graph and has no threads when it forks.
"""

import asyncio
import os
import random
import signal
import sys
import time
import traceback
from pathlib import Path

from streamts.connectors import ArrowSink, CSVSink, JSONLinesSink, ParquetSink
from streamts.runtime.storage import checkpoint_store
from tests.runtime.helpers import ResumableSource, build_analysis_graph, simulate_market

MAX_KILLS, BATCH_SIZE, MAX_BATCHES = 50, 5, 24
TICKS = simulate_market(MAX_KILLS * MAX_BATCHES * BATCH_SIZE + 500, disorder=2.0)


class ProgressSource(ResumableSource):
    """Writes a byte to a pipe for each batch."""

    def __init__(self, pipe, may_finish):
        super().__init__(TICKS, BATCH_SIZE)
        self.pipe, self.may_finish = pipe, may_finish

    async def __aiter__(self):
        self.pause_at = None if self.may_finish else self.offset + MAX_BATCHES * BATCH_SIZE
        async for batch in super().__aiter__():
            os.write(self.pipe, b".")
            yield batch
            await asyncio.sleep(0)


async def run_graph(directory, source):
    sinks = [
        ArrowSink(directory / "rows.arrows"),
        CSVSink(directory / "rows.csv"),
        JSONLinesSink(directory / "rows.jsonl"),
        ParquetSink(directory / "rows", max_rows=60),
    ]
    async with build_analysis_graph().stream(
        source,
        sinks=sinks,
        checkpoint=directory / "state",
        checkpoint_every="3ms",
        record=directory / "ticks" if directory.name == "recorded" else None,
    ) as run:
        await run.wait()


def fork_run(directory, may_finish):
    read_end, write_end = os.pipe()
    if child_pid := os.fork():
        os.close(write_end)
        return child_pid, read_end
    try:
        asyncio.run(run_graph(directory, ProgressSource(write_end, may_finish)))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main(directory, kill_count):
    checkpoint_store.SEGMENT_BYTES = 8 << 10
    warm_up_source = ResumableSource(TICKS[:500], 100)
    asyncio.run(run_graph(directory.with_name("warm-up") / "recorded", warm_up_source))
    rng = random.Random(0)
    for _ in range(kill_count):
        child_pid, read_end = fork_run(directory, may_finish=False)
        is_starting = rng.random() < 0.3  # so that some kills interrupt recovery
        for _ in range(0 if is_starting else rng.randrange(1, MAX_BATCHES)):
            os.read(read_end, 1)
        time.sleep(rng.uniform(0, 0.04 if is_starting else 0.004))
        os.kill(child_pid, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]) == -signal.SIGKILL
        os.close(read_end)
    child_pid, _ = fork_run(directory, may_finish=True)
    assert os.waitpid(child_pid, 0)[1] == 0


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
