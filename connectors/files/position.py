"""The position of a file source in its sorted ticks, which a checkpoint stores."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from streamts.connectors.files.errors import ReadError
from streamts.runtime.columns import get_times

type Position = dict[str, Any]
"""The number of "ticks" that were yielded, and the "time" of the last one."""

INITIAL_POSITION: Position = {"ticks": 0, "time": None}


def skip_to_position(
    batches: Iterable[pa.RecordBatch], start: Position
) -> Iterator[tuple[pa.RecordBatch, Position]]:
    """Yield the ticks of `batches` that follow `start`, and the position after each batch."""
    tick_count = 0
    for ticks in batches:
        times, skip_count = get_times(ticks), max(start["ticks"] - tick_count, 0)
        tick_count += len(ticks)
        if 0 < skip_count <= len(ticks) and times[skip_count - 1] != start["time"]:
            raise ReadError("the file has changed since the checkpoint")
        if skip_count < len(ticks):
            yield ticks.slice(skip_count), {"ticks": tick_count, "time": int(times[-1])}
    if tick_count < start["ticks"]:
        raise ReadError(
            f"the file has been truncated since the checkpoint: it has {tick_count:,} ticks, "
            f"expected at least {start['ticks']:,}"
        )
