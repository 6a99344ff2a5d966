"""A first pass over finite input, in bounded memory, that finds each series and its time range."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamts.app.bad_prints import find_nonpositive_prints
from streamts.app.cli.files import read_batches_by_key
from streamts.durations import SECOND
from streamts.operators.transforms.levels import Levels
from streamts.runtime.columns import get_times
from streamts.runtime.protocols import FiniteSource
from streamts.time_format import format_bar_timestamp

SAMPLE_SIZE = 100_000  # ticks retained per series
MAX_SYMBOLS = 64


@dataclass
class SeriesSummary:
    first_timestamp: int
    last_timestamp: int = 0
    tick_count: int = 0
    needs_differences: bool = False
    starts_with_bad_print: bool = False
    levels: Levels = field(default_factory=Levels)
    sample: list[pa.RecordBatch] = field(default_factory=list)

    def add_ticks(self, ticks: pa.RecordBatch) -> None:
        if self.tick_count < SAMPLE_SIZE:
            # Copy the rows, because a slice would keep the entire batch in memory.
            self.sample.append(pa.concat_batches([ticks.slice(0, SAMPLE_SIZE - self.tick_count)]))
        self.last_timestamp = int(get_times(ticks)[-1])
        self.tick_count += len(ticks)
        values = ticks["value"].to_numpy(zero_copy_only=False)
        if self.tick_count == len(ticks) and find_nonpositive_prints(values)[0]:
            # Without the later values, `Levels` must take a negative first one for a reading.
            self.starts_with_bad_print, values = bool(values[0] < 0), values[1:]
        result = self.levels.update_many(values, np.full_like(values, np.nan))
        self.needs_differences |= bool(result.differences.any())

    @property
    def mean_spacing(self) -> int:
        return (self.last_timestamp - self.first_timestamp) // max(self.tick_count - 1, 1)

    def has_overlap(self, other: SeriesSummary) -> bool:
        return (
            self.first_timestamp <= other.last_timestamp
            and other.first_timestamp <= self.last_timestamp
        )

    def __str__(self) -> str:
        bounds = self.first_timestamp, self.last_timestamp
        return " to ".join(format_bar_timestamp(timestamp, SECOND) for timestamp in bounds)


def scan_sources(
    sources: Sequence[FiniteSource], symbols: Sequence[str]
) -> dict[str, SeriesSummary]:
    """Summarize each of `symbols`, or every series if it is empty. Each must overlap another."""
    summaries: dict[str, SeriesSummary] = {}
    for key, ticks in read_batches_by_key(sources, symbols, MAX_SYMBOLS):
        summaries.setdefault(key, SeriesSummary(int(get_times(ticks)[0]))).add_ticks(ticks)
    selected = {name: summaries[name] for name in symbols or summaries}
    for name, summary in selected.items():
        others = [(key, other) for key, other in selected.items() if key != name]
        if others and not any(summary.has_overlap(other) for _, other in others):
            key, other = others[0]
            raise ValueError(f"{name!r} ({summary}) and {key!r} ({other}) don't overlap in time")
    return selected
