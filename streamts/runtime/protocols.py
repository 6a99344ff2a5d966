"""The interfaces between a run and its sources and sinks. The base classes supply defaults."""

import abc
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import pyarrow as pa

from streamts.runtime.alerts.event import AlertEvent
from streamts.runtime.alerts.feed_alert import FeedAlert
from streamts.runtime.threads import iterate_in_thread


@dataclass
class SourceStats:
    """A source's counters.

    Attributes
    ----------
    messages, ticks, duplicates, reconnects : int
    errors : int
        The messages that could not be decoded, and were skipped.
    gaps : int
        The intervals in which the feed is known, or likely, to have lost ticks.
    dropped, backfilled : int
        The ticks that a full queue discarded, and the missed ticks that were fetched later.
    lag : float or None
        The seconds from the latest tick's timestamp to its receipt.
    """

    messages: int = 0
    ticks: int = 0
    errors: int = 0
    duplicates: int = 0
    gaps: int = 0
    dropped: int = 0
    reconnects: int = 0
    lag: float | None = None
    backfilled: int = 0

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Source(abc.ABC):
    """An async iterable of tick batches: `time`, `key` and `value`, and any further columns.

    Iterating opens it, and closing the iterator releases its resources.

    Parameters
    ----------
    name : str
        Identifies it in logs, metrics and checkpoints, so it must hold no secret.

    Attributes
    ----------
    stats : SourceStats
        Its counters. A run raises a feed alert while `gaps` or `dropped` increase.
    keys : sequence of str, or None
        The keys that it yields, if they are known in advance.
    clock_per_key : bool
        Whether each key's timestamps come from a clock of its own.
    uses_receipt_time : bool
        Whether its timestamps are times of receipt, by the local clock.
    failure : str or None
        The error after which it is retrying. A run raises a feed alert while this is set.

    Examples
    --------
    >>> import streamts as st
    >>> class Constant(st.Source):
    ...     async def __aiter__(self):
    ...         yield {"time": [0], "key": ["a"], "value": [1.0]}
    >>> Constant("constant").stats.ticks
    0
    """

    keys: Sequence[str] | None = None
    clock_per_key = False
    uses_receipt_time = False
    failure: str | None = None
    is_only_source = False  # set by a run, in which its backlog then delays no other source

    def __init__(self, name: str) -> None:
        self.name = name
        self.stats = SourceStats()

    @abc.abstractmethod
    def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        """Open the source, and yield its batches."""

    def prepare(self) -> None:
        """Do slow initialization, such as imports. A run calls it in a thread when it starts."""

    def assume_zone(self, tz: tzinfo | None) -> None:
        """Receive the graph's time zone, for timestamps that have none.

        Parameters
        ----------
        tz : tzinfo or None
            It applies unless the source has a time zone of its own.
        """

    def select_fields(self, names: Collection[str], is_recorded: bool) -> Collection[str] | None:
        """Receive the fields that a run reads, and return all those that this source can have.

        A run calls it before iterating, after `assume_zone`. It may block.

        Parameters
        ----------
        names : collection of str
            The further columns that its batches must hold, if it has them.
        is_recorded : bool
            Whether its batches are recorded. If not, it may omit the columns that it has by
            default and that are not in `names`.

        Returns
        -------
        collection of str, or None
            None if they are not known in advance.
        """
        return None

    def prefer_receipt_time(self) -> None:
        """Use times of receipt if possible, because another source of the run has no others."""

    @property
    def is_current(self) -> bool:
        """False while it has a backlog, or expects one after reconnecting. It is then not idle."""
        return True

    async def fetch_history(self, end: int) -> pa.RecordBatch | None:
        """Return past ticks in order of time, if it has any. A cold run calls it before iterating.

        Parameters
        ----------
        end : int
            The exclusive end of the ticks, in nanoseconds since 1970.
        """
        return None

    def hold_acknowledgements(self) -> None:
        """From now on, confirm a batch to the sender only when `acknowledge` is called."""

    def acknowledge(self) -> None:
        """Confirm the oldest unacknowledged batch, which is now on disk."""

    def position(self) -> Any:
        """Return the position after the last batch yielded, as plain data for a checkpoint."""
        return None

    def resume(self, position: Any) -> None:
        """Before iterating, skip what was yielded before a restart.

        Parameters
        ----------
        position : object
            An earlier result of `position`.
        """


class FiniteSource(Source):
    """A source that ends, such as a file. Its ticks are sorted, and it is never idle.

    Parameters
    ----------
    name : str
        As for `Source`.

    Examples
    --------
    >>> import streamts as st
    >>> class Squares(st.FiniteSource):
    ...     def batches(self):
    ...         yield {"time": [1, 2], "key": ["a", "a"], "value": [1, 4]}
    >>> graph = st.Graph()
    >>> graph.output(a=graph.input("a"))
    >>> graph.run(Squares("squares"))["a"].to_pylist()
    [1.0, 4.0]
    """

    @abc.abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield all its ticks, stably sorted by time, in batches of bounded size. It may block."""

    def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        return iterate_in_thread(self.batches())


class Sink(abc.ABC):
    """Receives a run's batches in order. An async function of a batch serves as a sink too.

    Attributes
    ----------
    writes_before_confirm : bool
        Whether its `confirm` is correct when batches were written after the `commit`. If not, ticks
        wait between the two calls.

    Examples
    --------
    >>> import streamts as st
    >>> class Printer(st.Sink):
    ...     async def write(self, batch):
    ...         print(batch["a"].to_pylist())
    >>> graph = st.Graph()
    >>> graph.output(a=graph.input("a"))
    >>> _ = graph.run({"time": [1], "key": ["a"], "value": [2]}, sinks=Printer())
    [2.0]
    """

    writes_before_confirm = False

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        """Prepare to write.

        Parameters
        ----------
        schema : pyarrow.Schema
            The schema of every batch.
        position : object, optional
            After a restart, what `commit` last returned for a checkpoint.
        """

    @abc.abstractmethod
    async def write(self, batch: pa.RecordBatch) -> None:
        """Write rows.

        Parameters
        ----------
        batch : pyarrow.RecordBatch
            The rows that have closed.
        """

    async def alert(self, alert: FeedAlert) -> None:
        """Handle a feed alert.

        Parameters
        ----------
        alert : FeedAlert
            A fault of a feed, or its end.
        """

    async def write_alert(self, alert: AlertEvent) -> None:
        """Handle an alert of an operator or a feed. If it has a row, `write` follows with that.

        Parameters
        ----------
        alert : AlertEvent
            An alert that has fired, or has been resolved.
        """

    async def commit(self) -> Any:
        """Make the written rows durable, and return the position as plain data for a checkpoint."""
        return None

    async def confirm(self) -> None:
        """Handle the end of a checkpoint: no restart goes back beyond the last `commit`."""

    def release(self) -> None:
        """Stop blocking in `write` on an unavailable service, because the run is stopping."""

    async def close(self) -> None:
        """Finish writing, and release its resources."""
