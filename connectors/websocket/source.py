"""The websocket source: its arguments, and the conversion of queued ticks to Arrow."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from datetime import tzinfo
from ssl import SSLContext
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from streamts.connectors.backoff import Backoff, parse_seconds
from streamts.connectors.clocks import Clock, should_use_receipt_time
from streamts.connectors.fields import LocalTimeResolver, TimeUnit, validate_time_unit
from streamts.connectors.tick_queue import (
    DEFAULT_CAPACITY,
    MAX_BATCH_SIZE,
    Overflow,
    TickQueue,
    validate_queue_limits,
)
from streamts.connectors.websocket.backfill import Backfiller
from streamts.connectors.websocket.batches import BatchBuilder, TickWriter
from streamts.connectors.websocket.control import ControlKind, ControlMessage
from streamts.connectors.websocket.decoder import Channel, FrameDecoder, FrameParser
from streamts.connectors.websocket.deduplicator import (
    Deduplicator,
    IdKind,
    find_duplicates,
    trim_position,
)
from streamts.connectors.websocket.endpoint import WebSocketEndpoint
from streamts.connectors.websocket.fast_path.decoder import load_kernels
from streamts.connectors.websocket.keys import (
    Symbols,
    SymbolTable,
    normalize_symbols,
)
from streamts.connectors.websocket.layout import MessageLayout, select_value_paths
from streamts.connectors.websocket.reader import FeedReader, ReaderOptions
from streamts.connectors.websocket.rows import RowOptions
from streamts.connectors.websocket.session import Message, Messages, SessionOptions, encode_messages
from streamts.connectors.websocket.tick_matrix import transpose_ticks
from streamts.durations import Duration
from streamts.errors import ArgumentError
from streamts.graph.arrow.ticks import RECEIVED
from streamts.kernels.arrays import IntMatrix
from streamts.operators.arguments import validate_choice
from streamts.runtime.protocols import Source


class WebSocket(Source):
    """A source of ticks from a websocket that carries JSON, or any format that `parse` decodes.

    Parameters
    ----------
    url : str
        The ws:// or wss:// URL. Credentials in it are sent as basic authentication.
    time, key : str or None, default "time" and "key"
        The dotted paths of the timestamp and the key. None selects the receive time, and `name`.
    value : str or list of str, optional
        The dotted path of the value, by default "value". A list gives a series for each path.
    subscribe : message, list of messages or callable, optional
        The messages (str, bytes, or a dict to send as JSON) to send on every connection.
    idle_timeout : float, duration or None, default 60.0
        Reconnect after this many seconds without a message or ping. None disables the timeout.
    fields : mapping of str to str, optional
        The dotted path of each further number, such as "size". "buy" and "sell" become 1 and -1.
    bid, ask : str, optional
        The dotted paths of a quote, in place of `value`. The tick's value is their mid.
    id : str, optional
        The dotted path of an ID that is unique per key. It enables deduplication.
    consecutive : bool, default False
        Whether each key's IDs increase by one, so that a jump counts as a gap.
    where : mapping, optional
        For each path, the value or list of values that a tick must have. None matches absence.
    unit : {"s", "ms", "us", "ns"}, optional
        The unit of epoch timestamps. By default it is inferred from their magnitude.
    clock : {"exchange", "receipt"}, optional
        Whether event time is a message's timestamp or its receive time. By default it is the
        timestamp, unless a live source of the run has none.
    parse : callable, optional
        Replaces the paths. Maps a frame to None, `(time, key, value[, id])` or a list of those.
    keys : str, iterable of str or mapping, optional
        The symbols to keep, or a mapping from key to symbol. By default all are kept.
    name : str, optional
        The name in logs, metrics and checkpoints. The default is the scheme, host and port.
    refusal : callable, optional
        Called with each message that has no tick. Returns a reason if it rejects the subscription.
    reply : callable, optional
        Called with each message that has no tick. Returns None, or the messages to send back.
    subscribe_every : float or duration, optional
        The interval between the messages of `subscribe`, in seconds. By default there is none.
    ping : message, optional
        An application-level ping, to send in place of protocol pings.
    ping_every : float or duration, default 20.0
        The interval between pings, in seconds.
    reconnect : bool, default True
        If False, a normal close ends the source, and any other disconnect raises `FeedError`.
    backoff : Backoff, optional
        The retry policy. The default is `Backoff()`.
    capacity : int, default 65,536
        The maximum number of queued ticks.
    overflow : {"block", "drop_oldest"}, default "block"
        Whether a full queue pauses reading or drops its oldest ticks.
    max_size, max_keys : int, default 4 MiB and 100,000
        The maximum size of a message in bytes, and the maximum number of distinct keys.
    headers : mapping of str to str, optional
        Additional handshake headers.
    ssl : ssl.SSLContext, optional
        The TLS context. By default the system's certificate authorities are trusted.
    client : {"auto", "websockets", "picows"}, default "auto"
        It has no effect: the client is always picows.

    Attributes
    ----------
    stats : SourceStats
        Counters of messages, ticks, errors, duplicates, gaps, dropped ticks and reconnects.

    Notes
    -----
    The module `streamts.connectors.websocket` documents paths, failures and deduplication.

    Examples
    --------
    >>> from streamts.connectors.replay import replay
    >>> async def main():
    ...     async with replay(['{"time": 1700000000, "key": "a", "p": "1.5"}']) as server:
    ...         async for ticks in WebSocket(server.url, value="p", reconnect=False):
    ...             print(ticks.select(["key", "value"]).to_pylist())
    >>> asyncio.run(main())
    [{'key': 'a', 'value': 1.5}]
    """

    lower_bound = -math.inf
    """The exclusive lower bound of valid values."""
    id_kinds: Sequence[IdKind] = (IdKind.UNIQUE,)
    """The kind of ID in each channel."""
    max_connection_age = math.inf
    """The number of seconds after which a connection is replaced."""
    is_pong_activity = False
    """Whether a protocol pong resets `idle_timeout`."""
    _backfiller: Backfiller | None = None

    def __init__(
        self,
        url: str,
        time: str | None = "time",
        key: str | None = "key",
        value: str | Sequence[str] | None = None,
        subscribe: Messages | Callable[[], Messages] | None = None,
        idle_timeout: float | Duration | None = 60.0,
        *,
        fields: Mapping[str, str] | None = None,
        bid: str | None = None,
        ask: str | None = None,
        id: str | None = None,
        consecutive: bool = False,
        where: Mapping[str, Any] | None = None,
        unit: TimeUnit | None = None,
        clock: Clock | None = None,
        parse: FrameParser | None = None,
        keys: Symbols | None = None,
        name: str | None = None,
        refusal: Callable[[Any], Any] | None = None,
        reply: Callable[[Any], Messages | None] | None = None,
        subscribe_every: float | Duration | None = None,
        ping: Message | None = None,
        ping_every: float | Duration = 20.0,
        reconnect: bool = True,
        backoff: Backoff | None = None,
        capacity: int = DEFAULT_CAPACITY,
        overflow: Overflow = "block",
        max_size: int = 4 * 2**20,
        max_keys: int = 100_000,
        headers: Mapping[str, str] | None = None,
        ssl: SSLContext | None = None,
        client: Literal["auto", "websockets", "picows"] = "auto",
    ) -> None:
        validate_choice("client", client, ("auto", "websockets", "picows"))
        self._endpoint = WebSocketEndpoint(url, headers, ssl, max_size)
        super().__init__(name or self._endpoint.name)
        if key is None and parse is None:
            if name is None:
                raise ArgumentError("name", "the ticks' key when key=None", name)
            keys = name
        if parse is not None and fields:
            raise ArgumentError("fields", "omitted when parse is set", fields)
        channels = self._build_channels() if parse is None else []
        if parse is None and not channels:
            paths = select_value_paths(value, bid, ask, fields)
            channels = [[MessageLayout(time, key, id=id, where=where, **paths)]]
        symbols = None if keys is None else normalize_symbols("keys", keys)
        table = SymbolTable(symbols, max_keys, channels[0][0].key_suffixes if channels else [""])
        self._symbol_table, self.keys = table, None if keys is None else tuple(table.key_names)
        self._endpoint.public_strings = {*table}
        unit = validate_time_unit("unit", unit)
        row_options = RowOptions(table, unit, consecutive, self.lower_bound)
        self._decoder = FrameDecoder(channels, parse, row_options)
        self.uses_receipt_time = should_use_receipt_time(clock, self._decoder.has_timestamps)
        self._is_clock_fixed = clock is not None
        # Explicit fields decide which messages are ticks, so they are always decoded.
        self._has_explicit_fields = bool(fields)
        self._selected_fields: Collection[str] = self._decoder.all_field_names
        self._deduplicator, self._refusal = Deduplicator(self.id_kinds), refusal
        session_options = SessionOptions(
            [],
            0.0 if subscribe_every is None else parse_seconds("subscribe_every", subscribe_every),
            encode_messages(ping),
            parse_seconds("ping_every", ping_every),
            math.inf if idle_timeout is None else parse_seconds("idle_timeout", idle_timeout),
            self.is_pong_activity,
            as_bytes=parse is None,
        )
        options = ReaderOptions(
            session_options,
            subscribe if callable(subscribe) else encode_messages(subscribe).copy,
            reply,
            self._classify_message,
            reconnect,
            backoff or Backoff(),
            self.max_connection_age,
        )
        self._reader = FeedReader(self, self._endpoint, self._decoder, options)
        self._queue_limits = validate_queue_limits(capacity, overflow)
        self._queue = TickQueue[IntMatrix](self._queue_limits, is_sliceable=True)

    def _build_channels(self) -> Sequence[Channel]:
        """Return a preset's channels, which replace the path arguments."""
        return []

    def _classify_message(self, message: Any) -> ControlMessage | None:
        """Return what `message`, which has no tick, reports about the connection."""
        reason = self._refusal(message) if self._refusal else None
        return ControlMessage(ControlKind.REJECTION, str(reason)) if reason else None

    @property
    def is_current(self) -> bool:
        # Without a backfill, a disconnected feed has no backlog, and must not delay other sources.
        if self._backfiller and self._backfiller.is_backfill_expected:
            return False
        return not (self._reader.has_backlog or self._queue.is_blocked or len(self._queue))

    def assume_zone(self, tz: tzinfo | None) -> None:
        self._decoder.options.localize = None if tz is None else LocalTimeResolver(tz).localize_time

    def select_fields(self, names: Collection[str], is_recorded: bool) -> Collection[str]:
        all_names = self._decoder.all_field_names
        self._selected_fields = all_names if is_recorded or self._has_explicit_fields else names
        return [*all_names, RECEIVED]

    def prefer_receipt_time(self) -> None:
        self.uses_receipt_time |= not self._is_clock_fixed

    def position(self) -> Any:
        return self._deduplicator.get_position(self._symbol_table.key_names)

    def resume(self, position: Any) -> None:
        if position is not None:
            self._deduplicator.restore_position(position, self._symbol_table.resolve_key)

    def prepare(self) -> None:
        self._endpoint.load_certificates()
        load_kernels()
        TickWriter(self._symbol_table, [])  # compiles the export to Arrow
        for kernel in (find_duplicates, transpose_ticks, trim_position):
            kernel.entry  # noqa: B018 (the attribute access compiles the kernel)

    async def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        await asyncio.to_thread(self.prepare)  # slow, unless a run has already called it
        self._decoder.select_fields(self._selected_fields)
        self._selected_fields = self._decoder.all_field_names  # a selection applies to one run
        builder = BatchBuilder(self, self._decoder, self._deduplicator, self._is_clock_fixed)
        self._queue = queue = TickQueue[IntMatrix](self._queue_limits, is_sliceable=True)
        backfiller = self._backfiller
        queue.start_producer(self._reader.produce_ticks(queue, backfiller is not None), self.name)
        try:
            async for chunks in queue:
                rows = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
                while True:
                    head = rows if len(rows) <= MAX_BATCH_SIZE else rows[:MAX_BATCH_SIZE]
                    # A fetched trade has no receive time that could serve as its event time.
                    can_fill = backfiller is not None and not self.uses_receipt_time
                    # Deduplicate after the queue, so that `position` covers only yielded ticks.
                    batch, row_count = builder.build_batch(head, stops_at_gap=can_fill)
                    if batch is not None:
                        yield batch
                    if row_count == len(rows):
                        break
                    rows = rows[row_count:]
                    if backfiller and row_count < len(head):
                        rows = await backfiller.fill_gaps(rows, queue)
        finally:
            await queue.stop_producer()
            if backfiller:
                await backfiller.client.close()
