"""The public graph classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import Any

from streamts.durations import MAX_TIMESTAMP, MIN_TIMESTAMP, Duration
from streamts.graph.base import Fields, validate_tick
from streamts.graph.builder import GraphBuilder
from streamts.graph.engine.state import UNKNOWN
from streamts.graph.engine.tick_loop import PushResult
from streamts.graph.executor import GraphExecutor
from streamts.graph.guards import Lifecycle
from streamts.graph.keyed.definition import KeyedDefinition, Member
from streamts.graph.keyed.executor import KeyedExecutor
from streamts.graph.node import Node
from streamts.graph.streams import Stream
from streamts.runtime.runnable_graph import RunnableGraph

MAX_QUEUED_TICKS = 4096


class Graph(RunnableGraph):
    """A dataflow graph that turns ticks into Arrow record batches.

    Parameters
    ----------
    every : duration, optional
        The length of a bar: a row is [time, time + every). "1mo", "3mo" and "1y" follow the
        calendar. By default, each distinct time is a row.
    lateness : duration, default "1s"
        How long a bar waits for ticks that are out of order.
    idle_after : duration, optional
        How long a silent feed holds the others back: by default 30 s or three bars.
    tz : str or tzinfo, optional
        The time zone in which days begin, and of timestamps that have none. By default, UTC.
    offset : duration, optional
        Bars begin this long after midnight, by the wall clock in `tz`.
    calendar : str or ExchangeCalendar, optional
        The trading sessions of exchange_calendars, such as "XNYS". Bars restart at each open,
        ticks outside a session are counted and left out, and durations count session time.

    Notes
    -----
    Days begin at midnight in `tz`, weeks on Monday, and months are counted from January 1970.
    Without `tz`, daily bars keep each timestamp's own calendar date. `offset` must be less than a
    day, or than the bar if that is longer. Bars that are longer than a daylight saving change
    absorb it, and shorter bars are skipped or repeated. A window over monthly bars is a number of
    bars, months or years. Elsewhere, as in `every`, a month is 30.436875 days.

    With `calendar`, bars under a day restart at each open and after a lunch break, and longer bars
    are labeled by their first open. A session includes its open but not its close, so daily values
    stamped at midnight or at the close need a graph without a calendar. A window is its duration
    divided by `every`, so "1d" is 24 hourly bars. Timestamps without a zone are in `tz`, not in the
    exchange's zone. Sessions are known from 1970 to 2069 at most.

    In a live run, no feed becomes idle while the market is closed, and a session's last bar closes
    once every active source has passed the close by `lateness`. With `push`, that bar closes with
    the next session's ticks or with `close`.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> graph.output(change=graph.input("a").diff())
    >>> ticks = {"time": [0, 10**9, 10**9 + 1], "key": ["a"] * 3, "value": [1.0, 2.0, 4.0]}
    >>> graph.run(ticks)["change"].to_pylist()
    [None, 3.0]
    >>> graph
    <Graph every='1s' inputs=['a'] outputs=['change'], closed>
    """

    _executor: GraphExecutor

    def __init__(
        self,
        every: Duration | None = None,
        lateness: Duration = "1s",
        idle_after: Duration | None = None,
        tz: str | tzinfo | None = None,
        *,
        offset: Duration | None = None,
        calendar: Any = None,
    ) -> None:
        builder = GraphBuilder(every, lateness, idle_after, tz, offset, calendar)
        self._executor = GraphExecutor(builder)

    def input(self, key: str) -> Stream:
        """Return the stream of a key's last value in each bar, missing where it did not tick.

        Parameters
        ----------
        key : str
            The key of its ticks.
        """
        return self._executor.builder.add_input(key)

    def input_ticks(self, key: str) -> Stream:
        """Return the stream of every tick of a key, in order of event time and then of arrival.

        Parameters
        ----------
        key : str
            The key of its ticks.
        """
        return self.input(key).ticks

    def output(self, /, **named: Stream | Node) -> None:
        """Add output columns.

        Parameters
        ----------
        **named : Stream or Node
            A stream becomes the column `name`, and each field of a node the column `name_field`.
        """
        self._executor.builder.add_outputs(named)

    def push(self, key: str, time_ns: int, value: float, fields: Fields | None = None) -> None:
        if fields is not None:
            self._push_with_fields(key, time_ns, value, fields)
            return
        executor = self._executor
        # In this order, because another thread may start the graph, which sets both.
        compiled_push, index = executor.compiled_push, executor.input_indices.get(key, UNKNOWN)
        if index == UNKNOWN or type(time_ns) is not int or type(value) is not float:
            key, time_ns, value = validate_tick(key, time_ns, value)
        if result := compiled_push(
            executor.context_address, executor.state_address, time_ns, index, value, False
        ):
            if result == PushResult.LOCKED:
                executor.push_with_lock(key, time_ns, value)
            else:
                executor.process_deferred()

    def __repr__(self) -> str:
        return self._describe(inputs=list(self._executor.input_keys))


class KeyedGraph(RunnableGraph):
    """One definition applied to many keys or pairs. Its rows have a `key` column.

    Parameters
    ----------
    define : callable
        Takes a key's stream, or the two of a pair, and returns a dict of outputs by name. The
        attribute `ticks` of each is its tick stream.
    every, lateness, idle_after, tz, offset, calendar
        As for `Graph`.
    keys : iterable of str, optional
        A fixed list of keys. Without `keys` or `pairs`, a key is added by its first tick.
    pairs : iterable of (str, str), optional
        A fixed list of pairs.
    threads : int, default 1
        Up to 64. The rows and their order are the same for any number.
    evict_after : duration, optional
        A key that was added by its first tick is removed once its source has continued without it
        for this long: by default 30 days or 1,000 bars.
    max_keys : int, default 100,000
        The limit of keys or pairs.
    max_open_bars : int, optional
        The limit for each key or pair, beyond which its oldest bar closes early. By default, as in
        a `Graph`.

    Notes
    -----
    Time toward `evict_after` is measured by the progress of the source's other keys, so an outage
    or a wrong timestamp evicts no key. Finite input evicts none either. At `max_keys`, a key that
    has been silent for a day is evicted to admit a new one. `stats.evicted` counts evictions.

    During a run, any thread may call `add` and `remove`. The changes are logged like ticks, so a
    restart or a replay applies them at the same tick. They also update the subscription of the one
    source that can yield the key, without waiting for the server. If several sources can, or none,
    a warning is logged; call that source's `subscribe` first. A key of `keys` that was removed
    stays removed after a restart.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.KeyedGraph(lambda x: {"change": x.diff()}, every="1s")
    >>> ticks = {"time": [0, 0, 10**9, 10**9], "key": ["a", "b"] * 2, "value": [1, 10, 3, 5]}
    >>> graph.run(ticks).drop_null().select(["key", "change"]).sort_by("key").to_pylist()
    [{'key': 'a', 'change': 2.0}, {'key': 'b', 'change': -5.0}]
    """

    _executor: KeyedExecutor

    def __init__(
        self,
        define: Callable[..., Mapping[str, Any]],
        every: Duration | None = None,
        lateness: Duration = "1s",
        idle_after: Duration | None = None,
        tz: str | tzinfo | None = None,
        *,
        offset: Duration | None = None,
        calendar: Any = None,
        keys: Iterable[str] | None = None,
        pairs: Iterable[Sequence[str]] | None = None,
        threads: int = 1,
        evict_after: Duration | None = None,
        max_keys: int = 100_000,
        max_open_bars: int | None = None,
    ) -> None:
        settings = every, lateness, idle_after, tz, offset, calendar
        limits = threads, evict_after, max_keys, max_open_bars
        self._executor = KeyedExecutor(KeyedDefinition(define, settings, keys, pairs, *limits))

    @property
    def members(self) -> dict[str, tuple[str, ...]]:
        """The keys of each member, by its value in the `key` column: "a", or "a|b" for a pair."""
        return self._executor.get_members()

    def add(self, *members: Member) -> None:
        """Add keys or pairs, unless they are present. They are never evicted.

        Parameters
        ----------
        *members : str or (str, str)
            Keys, or pairs of keys.
        """
        self._executor.request_change(self._executor.definition.parse_members(members), {})

    def remove(self, *members: Member) -> None:
        """Close the bars of keys or pairs, flush their events, and discard their state.

        Parameters
        ----------
        *members : str or (str, str)
            Keys, or pairs of keys.
        """
        self._executor.request_change({}, self._executor.definition.parse_members(members))

    def push(self, key: str, time_ns: int, value: float, fields: Fields | None = None) -> None:
        if fields is not None:
            self._push_with_fields(key, time_ns, value, fields)
            return
        # Ticks are queued and processed together, at the latest by the next other call.
        executor = self._executor
        is_plain = type(key) is str and type(time_ns) is int and type(value) is float
        if not (is_plain and MIN_TIMESTAMP < time_ns < MAX_TIMESTAMP):
            key, time_ns, value = validate_tick(key, time_ns, value)
        is_new = executor.definition.admits_keys and key not in executor.known_labels
        # No call comes between this test and `append`, so no other thread can close the graph.
        if is_new or executor.active_threads or executor.lifecycle is not Lifecycle.OPEN:
            executor.push_with_lock(key, time_ns, value)
        else:
            executor.queued_ticks.append((key, time_ns, value))
        if len(executor.queued_ticks) >= MAX_QUEUED_TICKS:
            executor.process_deferred()

    def __repr__(self) -> str:
        executor = self._executor
        members = executor.known_labels if executor.runners else executor.definition.initial_members
        return self._describe(members=list(members))
