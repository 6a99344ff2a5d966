"""Compiles entry points into the disk cache in subprocesses, as numba holds a global lock.

A worker is a new interpreter that never imports the user's program. It reads a request from each
line of its stdin, writes a line when that is done, and exits as soon as its stdin is closed.
"""

import contextlib
import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
lazy import subprocess
lazy from concurrent.futures import ThreadPoolExecutor

from numba.core import config, event

from streamts.kernels.compiler.cache import find_writable_directory
from streamts.kernels.compiler.targets import Target, get_native_target, list_usable_targets
from streamts.kernels.jit import EntryPoint
from streamts.operators.entry_points import find_entry_points

COMPILE_EVENT = "streamts:compile"  # a numba event that spans the lifetime of the workers
MIN_ENTRY_POINTS = 8  # for fewer, starting the workers takes about as long as they save
MAX_IMPLICIT_WORKERS = 4
WORKER_MEMORY_BYTES = 1 << 30  # about twice the peak of a worker
MAX_UNCOLLECTED_OBJECTS = 2_000_000  # about 250 MB; most workers finish before they collect
CGROUP_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
WORKER_SCRIPT = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.run_worker()"


def prefill_cache(entry_points: Iterable[EntryPoint]) -> None:
    """Compile those `entry_points` that are not cached, if doing so in parallel saves time.

    Any that remain are compiled on first use as usual, which also reports their errors.
    """
    missing = [entry_point for entry_point in entry_points if not entry_point.is_loaded]
    if len(missing) >= MIN_ENTRY_POINTS:
        missing = select_uncached(missing, list_usable_targets())
    if len(missing) < MIN_ENTRY_POINTS:
        return
    worker_count = min(get_worker_limit(), MAX_IMPLICIT_WORKERS)
    # In an embedded or frozen interpreter, `sys.executable` is the application.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    if worker_count > 1 and is_python and find_writable_directory():
        with contextlib.suppress(OSError):
            compile_in_workers(missing, get_native_target(), worker_count, subprocess.DEVNULL)


def select_uncached(
    entry_points: Iterable[EntryPoint], targets: Sequence[Target]
) -> list[EntryPoint]:
    """Return the cacheable `entry_points` that have no file for any of `targets`."""
    return [point for point in entry_points if point.cache and not point.cache.read_file(targets)]


def get_worker_limit() -> int:
    """Return the number of usable cores, or fewer if a container's memory limit requires it."""
    limit = os.process_cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # there is no such file, or it says "max"
        limit = min(limit, int(CGROUP_MEMORY_LIMIT.read_text()) // WORKER_MEMORY_BYTES)
    return max(limit, 1)


def compile_in_workers(
    entry_points: Iterable[EntryPoint], target: Target, worker_count: int, stderr: int | None = None
) -> None:
    """Compile `entry_points` for `target`. One that fails is left out of the cache."""
    # Adjacent modules share functions, so each worker starts with a contiguous range of them.
    requests = sorted({f"{point.module} {point.name}" for point in entry_points})
    count = min(worker_count, len(requests))
    queues = [
        deque(requests[i * len(requests) // count : (i + 1) * len(requests) // count])
        for i in range(count)
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(event.trigger_event(COMPILE_EVENT))
        threads = stack.enter_context(ThreadPoolExecutor(worker_count))
        workers = [stack.enter_context(_start_worker(target, stderr)) for _ in queues]
        list(threads.map(_send_requests, workers, queues, [queues] * count))


@contextlib.contextmanager
def _start_worker(target: Target, stderr: int | None) -> Iterator[subprocess.Popen[bytes]]:
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(config.CACHE_DIR),
        "NUMBA_CPU_NAME": target.cpu_name,
        "NUMBA_CPU_FEATURES": target.cpu_features,
        "OPENBLAS_NUM_THREADS": "1",
    }
    command, pipe = [sys.executable, "-c", WORKER_SCRIPT, *map(str, sys.path)], subprocess.PIPE
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, stderr=stderr, env=environment
    ) as worker:
        try:
            yield worker
        finally:
            worker.kill()


def _send_requests(
    worker: subprocess.Popen[bytes], queue: deque[str], all_queues: list[deque[str]]
) -> None:
    """Send `queue` to `worker`, and then the ends of other queues, until the worker exits."""
    assert worker.stdin
    assert worker.stdout
    with contextlib.suppress(IndexError, BrokenPipeError):  # all queues are empty, or it exited
        while True:
            request = queue.popleft() if queue else max(all_queues, key=len).pop()
            worker.stdin.write(f"{request}\n".encode())
            if not worker.stdout.readline():
                return


def _compile_entry_point(module: str, name: str) -> None:
    try:
        {point.name: point for point in find_entry_points(module)}[name].entry  # noqa: B018
    except Exception:
        sys.excepthook(*sys.exc_info())
    if gc.get_count()[0] > MAX_UNCOLLECTED_OBJECTS:
        gc.collect()
        gc.freeze()  # so that the collector traverses what the compiler retains only once
    print(flush=True)


def run_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C prints no traceback
    gc.disable()
    for line in sys.stdin:
        threading.Thread(target=_compile_entry_point, args=line.split()).start()
    os._exit(0)  # the parent has exited, so don't wait for the thread
