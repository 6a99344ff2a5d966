"""A run's sinks, combined into one."""

import asyncio
import contextlib
import dataclasses
import inspect
import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamts.runtime.alerts.detector import AlertDetector
from streamts.runtime.alerts.event import AlertEvent
from streamts.runtime.alerts.feed_alert import FeedAlert
from streamts.runtime.protocols import Sink
from streamts.runtime.sources import as_list, make_names_unique

logger = logging.getLogger("streamts")

ALERTS_PER_TURN = 32  # after this many in one batch, the loop's other tasks run


class FunctionSink(Sink):
    def __init__(self, function: Callable[[pa.RecordBatch], Any]) -> None:
        if isinstance(function, type) or not callable(function):
            raise TypeError(
                f"a sink must be a Sink or an async function of a batch, got {function!r}"
            )
        self._function = function

    async def write(self, batch: pa.RecordBatch) -> None:
        if inspect.isawaitable(result := self._function(batch)):
            await result


class SinkGroup(Sink):
    """It finds the alerts in the rows, once for all of them.

    Its position has each sink's under that sink's `name`, or else the name of its class.
    """

    def __init__(self, argument: Any) -> None:
        sinks = [s if isinstance(s, Sink) else FunctionSink(s) for s in as_list(argument)]
        paths = [p.resolve() for s in sinks if isinstance(p := getattr(s, "path", None), Path)]
        if duplicates := [path for path in paths if paths.count(path) > 1]:
            raise ValueError(f"two sinks would write to {duplicates[0]}")
        names = make_names_unique(getattr(sink, "name", type(sink).__name__) for sink in sinks)
        self.by_name = dict(zip(names, sinks, strict=True))
        self.alert_detector = AlertDetector(pa.schema([]))
        self.alert_listener: Callable[[AlertEvent], None] | None = None
        self._alert_sinks = [s for s in sinks if type(s).write_alert is not Sink.write_alert]
        self._exit_stack = contextlib.AsyncExitStack()
        self.writes_before_confirm = all(
            sink.writes_before_confirm or type(sink).confirm is Sink.confirm for sink in sinks
        )

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        self.alert_detector = AlertDetector(schema)
        positions = match_positions(self.by_name, position or {})
        for name, sink in self.by_name.items():
            await sink.open(schema, positions.get(name))
            self._exit_stack.push_async_callback(sink.close)

    async def write(self, batch: pa.RecordBatch) -> None:
        if self.alert_detector.columns and (self.alert_listener or self._alert_sinks):
            for count, (row, alert) in enumerate(self.alert_detector.find_alerts(batch), 1):
                await self.write_alert(alert, batch.slice(row, 1) if self._alert_sinks else None)
                if count % ALERTS_PER_TURN == 0:
                    await asyncio.sleep(0)
        for sink in self.by_name.values():
            await sink.write(batch)

    async def write_alert(self, alert: AlertEvent, row: pa.RecordBatch | None = None) -> None:
        if self.alert_listener:
            self.alert_listener(alert)
        for sink in self._alert_sinks:
            await sink.write_alert(dataclasses.replace(alert, row=row))

    async def alert(self, alert: FeedAlert) -> None:
        for sink in self.by_name.values():
            await sink.alert(alert)
        for event in self.alert_detector.apply_feed_alert(alert):
            await self.write_alert(event)

    async def commit(self) -> Any:
        return {name: await sink.commit() for name, sink in self.by_name.items()}

    async def confirm(self) -> None:
        for sink in self.by_name.values():
            await sink.confirm()

    def release(self) -> None:
        for sink in self.by_name.values():
            sink.release()

    async def close(self) -> None:
        """Close each one that was opened, even if another fails to."""
        await self._exit_stack.aclose()


def match_positions(sinks: Mapping[str, Sink], positions: Mapping[str, Any]) -> dict[str, Any]:
    """Assign a checkpoint's `positions` to `sinks`. Both, and the result, are keyed by name.

    Equal names match, unless a sink defines `rank_position(position)`. That returns None for a
    position that cannot be the sink's, and otherwise 0 or more. Higher ranks match first, equal
    names break ties, and an ambiguous pair does not match. A pair with rank 0 and different names
    matches only if neither member has another candidate.
    """
    scores: dict[tuple[str, str], tuple[int, bool]] = {}
    for name, sink in sinks.items():
        rank_position = getattr(sink, "rank_position", None)
        for stored_name, position in positions.items():
            is_same_name = name == stored_name
            rank = rank_position(position) if rank_position else (0 if is_same_name else None)
            if rank is not None:
                scores[name, stored_name] = rank, is_same_name
    matches: dict[str, str] = {}
    for level in sorted(set(scores.values()), reverse=True):
        unmatched = [
            (name, stored_name)
            for (name, stored_name), score in scores.items()
            if score == level and name not in matches and stored_name not in matches.values()
        ]
        matches |= _select_unambiguous(unmatched, scores if level == (0, False) else unmatched)
    for stored_name, position in positions.items():
        if position and stored_name not in matches.values():
            logger.warning("the stored position of %s matches no sink; discarding it", stored_name)
    return {name: positions[stored_name] for name, stored_name in matches.items()}


def _select_unambiguous(
    pairs: list[tuple[str, str]], candidates: Collection[tuple[str, str]]
) -> dict[str, str]:
    """Return the `pairs` whose members each occur once in `candidates`."""
    left_counts = Counter(left for left, _ in candidates)
    right_counts = Counter(right for _, right in candidates)
    return {left: right for left, right in pairs if left_counts[left] == right_counts[right] == 1}
