import contextlib
import functools
import http.server
import json
import threading
import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamts import simulate
from streamts.runtime.threads import start_loop_thread
from tests.mqtt.mosquitto import Mosquitto


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        assert self.status == 0, self.stderr
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def error(self):
        """The error message, which must be the last line of stderr and the only error."""
        assert self.status != 0
        assert "Traceback" not in self.stderr
        assert self.stderr.count("error: ") == 1, self.stderr
        last = self.stderr.splitlines()[-1]
        assert last.startswith("error: "), self.stderr
        return last


@functools.cache
def simulate_market(keys=("x", "y"), rows=1500):
    """Return one tick per second. The lead of `keys[0]` changes from 3 s to 7 s at row 1,000."""
    return simulate.market(rows, {0: 3, 1000: 7}, 0.8, seed=1).ticks("1s", keys)


def simulate_lead_chain():
    """Return ticks where `fast` leads `middle` by 2 s and `slow` by 5 s. `noise` is unrelated."""
    rng = np.random.default_rng(3)
    common = rng.normal(size=1510)
    returns = {name: common[10 - lag :][:1500] for name, lag in CHAIN_LAGS.items()}
    returns["noise"] = rng.normal(size=1500)
    noisy = {name: values + rng.normal(0, 0.5, 1500) for name, values in returns.items()}
    return simulate.ticks({name: np.exp(values.cumsum() / 1000) for name, values in noisy.items()})


CHAIN_LAGS = {"slow": 5, "fast": 0, "middle": 2}


def write_csv(path, ticks):
    pyarrow.csv.write_csv(ticks, path)
    return path


def write_csv_per_key(ticks):
    """Write the `ticks` of values key to `<key>.csv`, and return the paths."""
    return [
        write_csv(f"{key}.csv", ticks.filter(pa.compute.field("key") == key).drop_columns("key"))
        for key in ticks["key"].unique().to_pylist()
    ]


def encode_frames(ticks):
    timed = ticks.set_column(0, "time", ticks["time"].cast(pa.int64()))
    return [json.dumps(tick) for tick in timed.to_pylist()]


def read_arrow_stream(path):
    with pa.ipc.open_stream(pa.OSFile(str(path))) as stream:
        return stream.read_all()


def get_column(rows, name):
    return [row[name] for row in rows]


@contextlib.contextmanager
def serve_in_thread(server):
    """Enter the async context `server` in another thread, because the command blocks this one."""
    with start_loop_thread() as call:
        entered = call(server.__aenter__())
        try:
            yield entered
        finally:
            call(server.__aexit__(None, None, None))


@contextlib.contextmanager
def start_webhook_receiver():
    """Yield a loopback URL and the list of JSON bodies posted to it."""
    posts = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", posts
        finally:
            server.shutdown()


@contextlib.contextmanager
def start_watch_on_broker(cli_process, directory, *options):
    """Yield a `watch` process that has subscribed to the topics x and y, and its broker."""
    broker = Mosquitto(directory, "log_type all").start()
    try:
        fields = "--time", "time", "--value", "value", "--wait", 0
        process = cli_process("watch", broker.url, "x", "y", *fields, *options)
        while "SUBACK" not in broker.log.read_text():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        yield process, broker
    finally:
        broker.stop()


def read_until_line(text, stream):
    """Read `stream` up to the first line that contains `text`, and return that line."""
    seen = []
    for line in stream:
        if text in line:
            return line
        seen.append(line)
    raise AssertionError(f"no {text!r} in {seen}")
