"""Converts the user's source arguments to `Source` objects."""

from collections import Counter
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Sequence
from typing import Any

import pyarrow as pa

from streamts.graph.engine.watermark import MAX_SOURCES
from streamts.graph.lifecycle import Executor
from streamts.runtime.merged_source import MergedSource, is_finite
from streamts.runtime.protocols import FiniteSource, Source
from streamts.runtime.routing.log_entries import Origin


class IterableSource(Source):
    def __init__(self, batches: AsyncIterable[Any]) -> None:
        super().__init__(getattr(batches, "__name__", type(batches).__name__))
        self._batches = batches

    def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        return aiter(self._batches)


def as_sources(executor: Executor, arguments: Sequence[Any]) -> list[Source]:
    """Return the live sources in their order, and then all the finite ones merged into one."""
    sources = [
        s if isinstance(s, Source) else IterableSource(s) for s in arguments if not is_finite(s)
    ]
    if finite := [source for source in arguments if is_finite(source)]:
        sources.append(MergedSource(executor, finite))
    if not 1 <= len(sources) <= MAX_SOURCES:
        raise ValueError(f"a run takes from 1 to {MAX_SOURCES} sources, got {len(sources)}")
    return sources


def describe_sources(sources: Sequence[Source]) -> list[Origin]:
    return [
        Origin(
            name,
            None if source.keys is None else list(source.keys),
            isinstance(source, FiniteSource),
            source.clock_per_key,
        )
        for name, source in zip(make_names_unique(s.name for s in sources), sources, strict=True)
    ]


def as_list(value: Any) -> list[Any]:
    """Convert an argument that may be None, one item, or a list or tuple of items."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Append a number to each repeated name.

    >>> make_names_unique(["a", "b", "a"])
    ['a', 'b', 'a#2']
    """
    counts: Counter[str] = Counter()
    numbered = []
    for name in names:
        counts[name] += 1
        numbered.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
    return numbered
