"""Write a checkpoint and a recording: `python -m tests.formats.run_cases DIRECTORY`.

The fixtures of a released format are never rewritten.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import streamts as st
from tests.runtime.helpers import ResumableSource, make_ticks, wait_until

SQUARES = [("a", second, second**2) for second in range(1, 8)]


def build_diff_graph():
    graph = st.Graph(every="1s", lateness=0)
    graph.output(change=graph.input("a").diff())
    return graph


async def write_fixtures(working_directory, output_directory):
    """Stop one run after three ticks, and copy the files of the next as if killed after six."""
    directories = {"checkpoint": working_directory / "state", "record": working_directory / "ticks"}
    for tick_count in 3, 6:
        source = ResumableSource(make_ticks(*SQUARES), size=3, pause_at=tick_count)
        async with build_diff_graph().stream(source, checkpoint_every="1h", **directories):
            await wait_until(lambda source=source: source.is_paused)
            if tick_count == 6:
                shutil.copytree(
                    working_directory, output_directory, ignore=shutil.ignore_patterns(".lock")
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(write_fixtures(Path(directory), sys.argv[1]))
