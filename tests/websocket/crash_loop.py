"""Kills a checkpointed websocket run at random moments, and then lets it finish.

The server and each run are forked from this warm process, which has no threads when it forks.
"""

import asyncio
import contextlib
import json
import os
import random
import select
import signal
import socket
import sys
import time
import traceback
from pathlib import Path

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

import streamts as st
from streamts.connectors import Binance, CSVSink, JSONLinesSink
from tests.websocket.servers import START_MS

KILL_COUNT = 15
TRADES_PER_CONNECTION = 120  # the maximum number of new trades for a run that will be killed
TRADE_COUNT = (KILL_COUNT + 1) * TRADES_PER_CONNECTION
RESENT_COUNT = 600


def build_trade(index):
    """Return a simulated trade. A symbol has a trade every 250 ms, and its price is unique."""
    symbol, id = "AB"[index % 2], index // 2
    return {"e": "trade", "s": symbol, "t": id, "p": str(index + 1), "T": START_MS + 250 * id}


def build_graph():
    """Return a graph with one bar per trade of each symbol."""
    graph = st.Graph(every="250ms", lateness="1s")
    a, b = graph.input("A"), graph.input("B")
    graph.output(a=a, b=b, mean=st.RollingMean(window=8)(a))
    return graph


async def serve_trades(listener, progress_pipe, resent_count):
    """Continue the feed on each connection, after the last `resent_count` trades."""

    async def send_trades(connection):
        nonlocal next_index
        is_final = connection.request.path == "/final"
        is_warmup = connection.request.path == "/warmup"
        start = 0 if is_warmup else max(next_index - resent_count, 0)
        stop = TRADE_COUNT if is_final else next_index + TRADES_PER_CONNECTION
        with contextlib.suppress(ConnectionClosed):
            await connection.recv()
            for index in range(start, stop):
                await connection.send(json.dumps(build_trade(index)))
                if index >= next_index and not is_warmup:
                    next_index = index + 1
                    os.write(progress_pipe, b".")
                    await asyncio.sleep(0.001 * (index % 3 == 0))
            if not (is_final or is_warmup):
                await connection.wait_closed()

    next_index = 0
    async with serve(send_trades, sock=listener, compression=None) as server:
        await server.serve_forever()


async def run_graph(directory, url):
    directory.mkdir(exist_ok=True)
    async with build_graph().stream(
        Binance(["A", "B"], url, reconnect=False),
        sinks=[CSVSink(directory / "rows.csv"), JSONLinesSink(directory / "rows.jsonl")],
        checkpoint=directory / "state",
        checkpoint_every="5ms",
        record=directory / "ticks",
    ) as run:
        await run.wait()


def fork_process(function, *arguments):
    if pid := os.fork():
        return pid
    try:
        asyncio.run(function(*arguments))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def kill_process(pid):
    os.kill(pid, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


def main(directory, resent_count):
    listener, (read_pipe, write_pipe) = socket.create_server(("127.0.0.1", 0)), os.pipe()
    url, rng = f"ws://127.0.0.1:{listener.getsockname()[1]}", random.Random(0)
    server_pid = fork_process(serve_trades, listener, write_pipe, resent_count)
    try:
        asyncio.run(run_graph(directory.with_name("warmup"), f"{url}/warmup"))
        for _ in range(KILL_COUNT):
            pid, is_during_recovery = fork_process(run_graph, directory, url), rng.random() < 0.25
            for _ in range(0 if is_during_recovery else rng.randrange(20, TRADES_PER_CONNECTION)):
                os.read(read_pipe, 1)
            time.sleep(rng.uniform(0, 0.05 if is_during_recovery else 0.02))
            kill_process(pid)
            while select.select([read_pipe], [], [], 0.02)[0]:
                os.read(read_pipe, 4096)
        assert os.waitpid(fork_process(run_graph, directory, f"{url}/final"), 0)[1] == 0
    finally:
        kill_process(server_pid)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
