"""Makes the subscriptions of a run's sources follow the members of its keyed graph."""

import asyncio
import contextlib
import logging
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streamts.graph.keyed.executor import KeyedExecutor
from streamts.runtime.live.pipeline import Pipeline
from streamts.runtime.protocols import FiniteSource, Source
from streamts.runtime.routing.log_entries import KeyAssignment, SourcePosition
from streamts.runtime.routing.router import get_declared_owners
from streamts.runtime.sources import describe_sources
from streamts.runtime.subscribable_source import SubscribableSource
from streamts.runtime.threads import wait_uncancellable

logger = logging.getLogger("streamts")

type Members = Sequence[tuple[str, ...]]


class SubscriptionSync:
    """Also logs each change of a source's subscriptions, whatever its cause."""

    def __init__(
        self, pipeline: Pipeline, sources: Sequence[Source], has_batch: Sequence[bool]
    ) -> None:
        """`has_batch` tells for each source whether it has yielded a batch that is not logged."""
        self._pipeline, self._sources, self._has_batch = pipeline, sources, has_batch
        self._subscribable = {
            index: source
            for index, source in enumerate(sources)
            if isinstance(source, SubscribableSource)
        }
        self._changes: deque[tuple[Members, Members]] = deque()  # any thread appends to it
        self._wakeup = asyncio.Event()
        self.is_source_changed = False
        self.removed_keys: frozenset[str] = frozenset()
        """Keys that are about to be unsubscribed. Their ticks would add them to the graph again."""

    @contextlib.contextmanager
    def listen_to_changes(self) -> Iterator[None]:
        loop, executor = asyncio.get_running_loop(), self._pipeline.executor

        def record_members(added: Members, removed: Members) -> None:
            keys = {key for key, *others in removed if not others and self._find_owners(key)}
            self.removed_keys = self.removed_keys - {keys[0] for keys in added} | keys
            self._changes.append((added, removed))
            loop.call_soon_threadsafe(self._wakeup.set)

        def record_source() -> None:
            self.is_source_changed = True
            self._wakeup.set()

        executor.membership_observer = record_members if self._subscribable else None
        for source in self._subscribable.values():
            source.change_listener = record_source
        try:
            yield
        finally:
            executor.membership_observer = None
            for source in self._subscribable.values():
                source.change_listener = None

    def filter_ticks(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return `batch` without the ticks of `removed_keys`."""
        return batch.filter(pc.invert(pc.is_in(batch["key"], pa.array([*self.removed_keys]))))

    async def follow_changes(self) -> None:
        """Run until cancelled. A request that waits for its server delays no other."""
        requests: set[asyncio.Task[None]] = set()
        try:
            while True:
                await self._wakeup.wait()
                self._wakeup.clear()
                for method, keys in self._plan_requests():
                    requests.add(task := asyncio.create_task(self._send_request(method, keys)))
                    task.add_done_callback(requests.discard)
                if self.is_source_changed:
                    async with self._pipeline:
                        await self.log_subscriptions()
        finally:
            await asyncio.sleep(0)  # each request has then changed its source's set
            for task in requests:
                task.cancel()
            await wait_uncancellable([*requests])

    async def flush_changes(self) -> None:
        """Apply and log the last changes. The sources are closed, and the pipeline is held."""
        for method, keys in self._plan_requests():
            await self._send_request(method, keys)
        if self.is_source_changed:
            await self.log_subscriptions()

    def _plan_requests(self) -> list[tuple[Callable[[list[str]], Awaitable[None]], list[str]]]:
        is_read: dict[str, bool] = {}
        has_pairs = False
        while self._changes:
            added, removed = self._changes.popleft()
            is_read |= {key: True for keys in added for key in keys}
            is_read |= {key: False for keys in removed for key in keys}
            has_pairs |= any(len(keys) > 1 for keys in removed)
        if has_pairs and isinstance(executor := self._pipeline.executor, KeyedExecutor):
            read_keys = {key for keys in executor.get_members().values() for key in keys}
            is_read = {key: key in read_keys for key in is_read}
        additions, removals = defaultdict(list), defaultdict(list)
        for key, is_needed in is_read.items():
            if not is_needed:
                for source in self._find_owners(key):
                    removals[source.unsubscribe].append(key)
            elif target := self._select_source(key):
                additions[target.subscribe].append(key)
        return [*removals.items(), *additions.items()]  # removals first, for the venues' limits

    def _find_owners(self, key: str) -> list[SubscribableSource]:
        return [source for source in self._subscribable.values() if source.has_subscription(key)]

    def _select_source(self, key: str) -> SubscribableSource | None:
        """Return the source to subscribe to `key`, or None if there is no need or no single one."""
        if self._find_owners(key):
            return None
        candidates: dict[int, Source] = {
            index: source
            for index, source in enumerate(self._sources)
            if self._may_yield(index, key)
        }
        if (previous := self._pipeline.router.state.owners.get(key)) is not None:
            candidates = {
                index: source for index, source in candidates.items() if index == previous
            }
        elif len(candidates) != 1:
            logger.warning(
                "no subscription is sent for the key %r, because %s; "
                "call subscribe on its source before add",
                key,
                f"it may belong to any of {[source.name for source in candidates.values()]}"
                if candidates
                else "it is no symbol or topic of any source",
            )
        targets = [
            source
            for index, source in self._subscribable.items()
            if [index] == [*candidates] and source.can_subscribe(key)
        ]
        return targets[0] if targets else None

    def _may_yield(self, index: int, key: str) -> bool:
        source = self._sources[index]
        if isinstance(source, SubscribableSource):
            return source.can_subscribe(key) or source.has_unknown_keys
        return not isinstance(source, FiniteSource) if source.keys is None else key in source.keys

    async def _send_request(
        self, method: Callable[[list[str]], Awaitable[None]], keys: list[str]
    ) -> None:
        try:
            await method(keys)
        except Exception as error:  # the other keys continue, and this one is reported as silent
            logger.error("cannot %s: %s", method.__name__, error)
        finally:
            if method.__name__ == "unsubscribe":
                self.removed_keys -= {*keys}

    async def log_subscriptions(self, logged_source: int | None = None) -> None:
        """Log the sources' keys and positions. The calling task must hold the pipeline.

        `logged_source` is the index of a source whose batch that task has just logged.
        """
        pipeline, origins = self._pipeline, describe_sources(self._sources)
        self.is_source_changed = False
        get_declared_owners(origins)  # raises if two sources now yield one key
        for index, source in self._subscribable.items():
            owners = pipeline.router.state.owners
            if keys := [key for key in source.keys or () if owners.get(key) != index]:
                await pipeline.submit(KeyAssignment(index, keys))
            if not (pipeline.store and pipeline.store.checkpoint_directory):
                continue
            if self._has_batch[index] and index != logged_source:
                self.is_source_changed = True  # its position is ahead of the log
            else:
                await pipeline.submit(SourcePosition(index, source.position()))
