"""A websocket server in another process, which sends simulated Binance trades.

The feed has two symbols and 10,000 trades per second of event time. The frames are encoded in
advance, so that a measurement reflects the client.
"""

import contextlib
import multiprocessing
import re
import socket
import time

import numpy as np
from websockets.frames import Close, Frame, Opcode
from websockets.utils import accept_key

from streamts import simulate

SYMBOLS = "BTCUSDT", "ETHUSDT"
MESSAGES_PER_SECOND = 10_000
BURST_MESSAGE_COUNT, PACED_MESSAGE_COUNT = 150_000, 40_000
START_MS = 1_700_000_000_000
TRADE_SIZE = 0.00317


def simulate_ticks():
    row_count = BURST_MESSAGE_COUNT // 2
    market = simulate.market(row_count, lag=150, prices=(63_000, 1_800), tick=0.01, seed=0)
    return {
        "time": (START_MS + np.arange(BURST_MESSAGE_COUNT) * 1000 // MESSAGES_PER_SECOND) * 10**6,
        "key": SYMBOLS * row_count,
        "value": np.column_stack([market.x, market.y]).ravel().round(2),
    }


@contextlib.contextmanager
def start_server(ticks):
    """Serve `ticks` from a subprocess, and yield its URL and the pipe that reports send times."""
    context = multiprocessing.get_context("spawn")
    parent_pipe, child_pipe = context.Pipe()
    process = context.Process(target=serve_ticks, args=(child_pipe, ticks), daemon=True)
    process.start()
    try:
        yield f"ws://127.0.0.1:{parent_pipe.recv()}", parent_pipe
    finally:
        process.kill()
        process.join()


def serve_ticks(pipe, ticks):
    rows = zip(*ticks.values(), strict=True)
    frames = [encode_trade_frame(index, *tick) for index, tick in enumerate(rows)]
    burst = b"".join(frames)
    close_frame = Frame(Opcode.CLOSE, Close(1000, "").serialize()).serialize(mask=False)
    listener = socket.create_server(("127.0.0.1", 0))
    pipe.send(listener.getsockname()[1])
    while True:
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            is_paced = "/paced" in accept_handshake(connection)
            if is_paced:
                send_times = send_paced_frames(connection, frames[:PACED_MESSAGE_COUNT])
            else:
                connection.sendall(burst)
            connection.sendall(close_frame)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(65_536):
                pass
        if is_paced:
            pipe.send(send_times)


def accept_handshake(connection):
    """Complete the websocket handshake on `connection` and return the HTTP request."""
    request = connection.recv(65_536).decode()
    accept = accept_key(re.search(r"(?i)Sec-WebSocket-Key: (\S+)", request)[1])
    headers = f"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {accept}"
    connection.sendall(f"HTTP/1.1 101 Switching Protocols\r\n{headers}\r\n\r\n".encode())
    return request


def send_paced_frames(connection, frames):
    """Send `frames` individually at `MESSAGES_PER_SECOND`, and return their send times."""
    start, send_times = time.monotonic(), np.empty(len(frames))
    for index, frame in enumerate(frames):
        if (delay := start + index / MESSAGES_PER_SECOND - time.monotonic()) > 0:
            time.sleep(delay)
        send_times[index] = time.monotonic()
        connection.sendall(frame)
    return send_times


def encode_trade_frame(index, time_ns, symbol, price):
    ms = time_ns // 10**6
    text = (
        f'{{"stream":"{symbol.lower()}@trade","data":{{"e":"trade","E":{ms},"s":"{symbol}",'
        f'"t":{6_000_000_000 + index // 2},"p":"{price:.8f}","q":"{TRADE_SIZE:.8f}","T":{ms},'
        '"m":true,"M":true}}'
    )
    return Frame(Opcode.TEXT, text.encode()).serialize(mask=False)
