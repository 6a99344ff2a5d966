"""Refuses a graph whose state can't fit in memory, before that state is allocated."""

import functools
import os
import sys


def require_memory(subject: str, size: int) -> None:
    """Raise `ValueError` if the `size` bytes that `subject` needs exceed the machine's memory."""
    if size > (limit := get_physical_memory()):
        raise ValueError(
            f"{subject} need {size / 2**30:.1f} GiB of state, over the limit of "
            f"{limit / 2**30:.1f} GiB, this machine's memory: use fewer, or smaller windows "
            "and lags"
        )


@functools.cache
def get_physical_memory() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
