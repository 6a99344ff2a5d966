"""Signal handling and the standard streams."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
EXIT_INTERRUPTED = 130
SHOW_CURSOR = b"\x1b[?25h\n"


@contextlib.contextmanager
def handle_signals(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` on SIGINT and SIGTERM within the `with` block."""
    previous = {number: signal.signal(number, lambda *_: callback()) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def exit_immediately(status: int) -> NoReturn:
    """Exit with `status` without unwinding the stack, because numba can suppress an exception."""
    if terminal := next(filter(os.isatty, (1, 2)), None):
        os.write(terminal, SHOW_CURSOR)
    os._exit(status)


def write_stdout(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def write_or_stop(data: bytes, stop_run: Callable[[], object]) -> None:
    """Write `data` to stdout. On a broken pipe, call `stop_run` so that the sinks are closed."""
    try:
        write_stdout(data)
    except BrokenPipeError:
        discard_stdout()
        stop_run()


def discard_stdout() -> None:
    """Redirect stdout to the null device, so that writes after a broken pipe do not fail."""
    with open(os.devnull, "wb") as devnull:
        os.dup2(devnull.fileno(), 1)
