"""Detection of numba compilation, which occurs only on a miss in the disk cache."""

import contextlib
from collections.abc import Iterator

from numba.core import event

from streamts.app.cli.messages import print_stderr
from streamts.operators.parallel_compile import COMPILE_EVENT

COMPILATION_NOTICE = "Compiling for this machine. This takes up to a minute, on the first run only."


class NoticeListener(event.Listener):
    """Prints `COMPILATION_NOTICE` at the first event."""

    has_printed = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_printed:
            self.has_printed = True
            print_stderr(COMPILATION_NOTICE)

    def on_end(self, _: event.Event) -> None:
        pass


@contextlib.contextmanager
def announce_compilation() -> Iterator[None]:
    """Print `COMPILATION_NOTICE` if the decorated function compiles, itself or in workers."""
    listener = NoticeListener()
    with (
        event.install_listener("numba:run_pass", listener),
        event.install_listener(COMPILE_EVENT, listener),
    ):
        yield
