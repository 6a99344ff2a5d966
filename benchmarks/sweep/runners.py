"""The ways to run a graph on a table of ticks. Each function does the set-up and returns a call.

`create_graph` takes no arguments. For a command, it must be picklable.
"""

import asyncio
import contextlib
import functools
import io
import pickle
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import typer.main

from streamts.app.cli.commands import app

APP_SOURCE = """
import pathlib, pickle
graph = pickle.loads(pathlib.Path(__file__).with_name("create_graph").read_bytes())()
"""


def prepare_run(create_graph, ticks):
    graph = compile_graph(create_graph)
    return lambda: graph.run(ticks)


def prepare_push_many(create_graph, batches):
    graph = compile_graph(create_graph)

    def push_batches():
        for batch in batches:
            graph.push_many(batch)
            graph.drain()

    return push_batches


def prepare_stream(create_graph, batches):
    graph = compile_graph(create_graph)

    async def generate_batches():
        for batch in batches:
            yield batch

    async def consume_stream():
        async with graph.stream(generate_batches()) as run:
            async for _ in run:
                pass

    return lambda: asyncio.run(consume_stream())


def prepare_command(create_graph, ticks):
    """Call `streamts run` from a Parquet file to an Arrow file in-process, excluding start-up."""
    directory = tempfile.TemporaryDirectory()
    arguments = write_command_inputs(Path(directory.name), create_graph, ticks)

    def run_command():  # the reference to `directory` defers its deletion
        with contextlib.redirect_stderr(io.StringIO()) as stderr:
            status = get_command()(arguments, standalone_mode=False)
        if status or not Path(directory.name, "rows.arrows").stat().st_size:
            raise RuntimeError(f"streamts run exited with status {status}:\n{stderr.getvalue()}")

    return run_command


@functools.cache
def get_command():
    """Return the `streamts` command. Building its parser is part of the start-up."""
    return typer.main.get_command(app)


def write_command_inputs(directory, create_graph, ticks):
    """Write an app and its input file to `directory`, and return the arguments of `streamts`."""
    app_path, ticks_path = directory / "app.py", directory / "ticks.parquet"
    app_path.write_text(APP_SOURCE)
    (directory / "create_graph").write_bytes(pickle.dumps(create_graph))
    pq.write_table(ticks, ticks_path)
    return ["run", str(app_path), str(ticks_path), "-o", str(directory / "rows.arrows"), "--quiet"]


def compile_graph(create_graph):
    graph = create_graph()
    graph.compile()
    return graph
