"""The `replay` command: serve a recording on a loopback websocket."""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from streamts.app.cli.files import open_path
from streamts.app.cli.messages import print_stderr, translate_bind_error
from streamts.app.cli.options import ReadFlags
from streamts.app.cli.process import write_stdout
from streamts.connectors.replay import TimedFrame, read_frames, replay
from streamts.durations import SECOND
from streamts.graph.arrow.conversion import as_ticks
from streamts.graph.arrow.ticks import STANDARD_FIELDS
from streamts.runtime.columns import get_times
from streamts.runtime.protocols import FiniteSource


def serve_recording(path: Path, speed: float | None, port: int) -> None:
    if not path.is_dir() and next(read_frames(path), None) is None:
        raise ValueError(f"{path} has no frames")
    frames = _encode_frames(open_path(path, ReadFlags())) if path.is_dir() else read_frames(path)
    asyncio.run(_serve_frames(frames, speed, port))


def _encode_frames(source: FiniteSource) -> Iterator[TimedFrame]:
    """Encode each tick in the default JSON format of `WebSocket`, at its time of receipt."""
    source.select_fields(STANDARD_FIELDS, is_recorded=False)
    for batch in source.batches():
        ticks = as_ticks(batch, fields=STANDARD_FIELDS).drop_columns("time").to_pylist()
        for time, tick in zip(get_times(batch).tolist(), ticks, strict=True):
            received = time / SECOND + (tick.pop("delay") or 0.0)
            present = {name: x for name, x in tick.items() if x is not None or name == "value"}
            yield received, msgspec.json.encode({"time": time, **present}).decode()


async def _serve_frames(frames: Iterator[TimedFrame], speed: float | None, port: int) -> None:
    async with contextlib.AsyncExitStack() as stack:
        with translate_bind_error("--port", port):
            server = await stack.enter_async_context(replay(frames, speed, port))
        initial_tasks = asyncio.all_tasks()
        write_stdout(f"{server.url}\n".encode())
        rate = "unthrottled" if speed is None else f"at {speed:g} times the recorded speed"
        print_stderr(f"Waiting for a client at {server.url}, to replay {rate}. Ctrl-C stops.")
        await server.finished.wait()
        # New tasks are connection handlers, which end when the client has read every frame.
        if connections := asyncio.all_tasks() - initial_tasks:
            await asyncio.wait(connections)
    print_stderr(f"Done: {server.sent:,} frames.")
