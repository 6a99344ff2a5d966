"""Runs csp, which has no build for Python 3.15, in a subprocess with its own interpreter."""

import contextlib
import pickle
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.timing import SelfTimed


class CspClient(SelfTimed):
    """A proxy for `csp_worker`. Requests and responses are pickles on its stdin and stdout."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def __call__(self) -> list[np.ndarray]:
        """Run the graph and return the correlations of each pair."""
        return self.send_request("compute")

    def measure_time(self) -> float:
        """Run the graph and return the seconds that the worker measured, which exclude IPC."""
        return self.send_request("measure")

    def send_request(self, request: Any) -> Any:
        """Send `request` to the worker and wait for its response."""
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError) as error:
            interpreter, status = self._process.args[0], self._process.wait()
            raise RuntimeError(
                f"the csp worker under {interpreter} exited with status {status}"
            ) from error


@contextlib.contextmanager
def start_csp_worker(
    interpreter: Path, ticks: pa.Table, pairs: list[tuple[str, str]], window: int
) -> Iterator[CspClient]:
    """Start a worker under `interpreter`, send it the input, and yield its client."""
    # csp requires an older pyarrow. The IPC format is stable across versions, unlike a pickle.
    buffer = pa.BufferOutputStream()
    with pa.ipc.new_stream(buffer, ticks.schema) as writer:
        writer.write_table(ticks)
    process = subprocess.Popen(
        [interpreter.absolute(), "-m", "benchmarks.peers.csp_worker"],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    try:
        client = CspClient(process)
        client.send_request((buffer.getvalue().to_pybytes(), pairs, window))
        yield client
    finally:
        process.communicate()  # closes stdin, which stops the worker
