"""The base class of the exchange presets."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from streamts.connectors.backoff import Backoff
from streamts.connectors.polling import wait_until
from streamts.connectors.rate_limiter import RateLimit
from streamts.connectors.rest.client import RestClient
from streamts.connectors.rest.trade_api import TradeAPI
from streamts.connectors.subscription_set import CONFIRMATION_TIMEOUT, SubscriptionSet
from streamts.connectors.websocket.backfill import Backfiller
from streamts.connectors.websocket.backfill_options import validate_backfill_options
from streamts.connectors.websocket.control import ControlKind, ControlMessage
from streamts.connectors.websocket.decoder import Channel
from streamts.connectors.websocket.deduplicator import EMPTY_POSITION, IdKind
from streamts.connectors.websocket.errors import FeedError
from streamts.connectors.websocket.history import load_history
from streamts.connectors.websocket.keys import Symbols, normalize_symbols
from streamts.connectors.websocket.source import WebSocket
from streamts.connectors.websocket.subscriber import RequestFormat, Subscriber
from streamts.durations import Duration
from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_integer
from streamts.runtime.subscribable_source import SubscribableSource

FORMAT_PARAMETERS = {"time", "key", "value", "fields", "bid", "ask", "id", "where", "keys"}
# The wording of errors that concern load or availability, rather than the subscription.
TRANSIENT_ERROR_PATTERN = re.compile(
    "slow|too (big|many|frequent)|rate limit|msg rate|try again|busy|unavailable|internal error",
    re.IGNORECASE,
)


class Exchange(WebSocket, SubscribableSource, ABC):
    """A `WebSocket` whose subclass declares one exchange's URL and message formats."""

    lower_bound = 0.0
    default_url: str
    trade_api: TradeAPI
    has_consecutive_trade_ids = True
    quote_id_kind = IdKind.UNIQUE
    application_ping: Any = None
    symbol_pattern: str
    """A regular expression for the spelling of its symbols."""
    max_streams = 1_000_000  # the number of symbols times the number of channels
    subscription_interval: float | None = None
    request_limit = RateLimit(8, 1.0)  # of a connection's changes of subscription
    request_id_field: str | None = None
    symbols_per_change = 100

    def __init__(
        self,
        symbols: Symbols,
        url: str | None = None,
        *,
        trades: bool | None = None,
        quotes: bool = False,
        backfill: bool = True,
        rest_url: str | None = None,
        history: Duration | None = None,
        backfill_timeout: float | Duration = 60.0,
        **options: Any,
    ) -> None:
        if reserved := options.keys() & FORMAT_PARAMETERS:
            raise TypeError(
                f"{type(self).__name__} does not accept {min(reserved)}; use WebSocket to set it"
            )
        keys = {
            key: self._normalize_case(symbol)
            for key, symbol in normalize_symbols("symbols", symbols).items()
        }
        self._subscriptions = SubscriptionSet(
            normalize_symbols("symbols", keys), self._apply_change
        )
        self._former_symbols: dict[str, str] = {}  # by key, so that an alias can be added again
        self.trades, self.quotes = not quotes if trades is None else trades, quotes
        if not (self.trades or quotes):
            raise ArgumentError("trades", "True unless quotes=True", trades)
        self.id_kinds = self._select_by_channel(IdKind.UNIQUE, self.quote_id_kind)
        self._validate_symbol_count(len(keys))
        defaults = {
            "name": self._get_default_name(),
            "subscribe": self._build_subscriptions,
            "subscribe_every": self.subscription_interval,
            "refusal": lambda message: (
                isinstance(message, dict) and self._get_rejection_reason(message)
            ),
            "ping": self.application_ping,
            "consecutive": self.has_consecutive_trade_ids and self.trades,
        }
        super().__init__(self.default_url if url is None else url, keys=keys, **defaults | options)
        request_format = RequestFormat(
            self._build_requests,
            self._get_acknowledged,
            self.request_id_field,
            self.symbols_per_change,
            self.subscription_interval or 0.0,
            self.request_limit,
        )
        self._subscriber = Subscriber(self.name, self._subscriptions, request_format)
        self._reader.subscriber = self._subscriber
        # A custom `url` may serve other trades than the exchange's REST API has.
        rest_url = self.trade_api.url if url is None and rest_url is None else rest_url
        backfill = backfill and (
            options.get("consecutive", True) or not self.has_consecutive_trade_ids
        )
        rest_options = validate_backfill_options(
            backfill, rest_url, history, backfill_timeout, has_trades=self.trades
        )
        self.rest_url, self._history_loader = rest_options.url, None
        if self.rest_url is not None:
            backfiller = Backfiller(
                self,
                self._reader,
                self._decoder,
                self._deduplicator,
                RestClient(self.trade_api, self.rest_url, options.get("backoff") or Backoff()),
                rest_options.timeout,
                lambda: bool(self._subscriptions.pending),
            )
            self._backfiller = backfiller if backfill else None
            if rest_options.history:
                self._history_loader = functools.partial(load_history, backfiller, rest_options)

    @property
    def symbols(self) -> list[str]:
        """The subscribed symbols, as the exchange spells them."""
        return [*self._subscriptions.symbols.values()]

    async def subscribe(self, symbols: Symbols) -> None:
        """Add symbols, unless they are present, and wait up to 10 s for the confirmation.

        Parameters
        ----------
        symbols : str, iterable of str or mapping
            As for the constructor.

        Raises
        ------
        FeedError
            If the exchange rejects a symbol. The others stay subscribed.
        """
        added, current = normalize_symbols("symbols", symbols), self._subscriptions.symbols
        if not isinstance(symbols, Mapping):
            added = {key: current.get(key) or self._former_symbols.get(key, key) for key in added}
        added = {key: self._normalize_case(symbol) for key, symbol in added.items()}
        merged = current | added
        if len({*merged.values()}) < len(merged) or not current.items() <= merged.items():
            raise ArgumentError("symbols", "keys and symbols that are not in use otherwise", added)
        self._validate_symbol_count(len(merged))
        self._symbol_table.require_capacity(added)
        self._subscriptions.add_symbols(added)
        rejections = await self._subscriptions.wait_for_response(
            added.values(), lambda: self._queue.has_producer
        )
        if rejections:
            raise FeedError("; ".join(rejections.values()), self.name)

    async def unsubscribe(self, symbols: Symbols) -> None:
        """Remove symbols, if they are present. No further tick of theirs is yielded.

        Parameters
        ----------
        symbols : str, iterable of str or mapping
            Keys, or the exchange's symbols.
        """
        current = self._subscriptions.symbols
        keys_by_symbol = {symbol: key for key, symbol in current.items()}
        keys = [
            name if name in current else keys_by_symbol.get(self._normalize_case(name), name)
            for name in normalize_symbols("symbols", symbols)
        ]
        removed = {key: current[key] for key in keys if key in current}
        self._former_symbols |= removed
        self._subscriptions.remove_keys(keys)
        await wait_until(
            lambda: self._subscriber.subscribed.isdisjoint(removed.values()), CONFIRMATION_TIMEOUT
        )

    async def fetch_history(self, end: int) -> pa.RecordBatch | None:
        return await self._history_loader(end) if self._history_loader else None

    def has_subscription(self, key: str) -> bool:
        return key in self._subscriptions.symbols

    def can_subscribe(self, key: str) -> bool:
        return key in self._former_symbols or re.fullmatch(self.symbol_pattern, key) is not None

    def position(self) -> Any:
        position, changes = super().position(), self._subscriptions.position
        return position if changes is None else (position or EMPTY_POSITION) | {"symbols": changes}

    def resume(self, position: Any) -> None:
        if isinstance(position, dict) and "symbols" in position:
            # An added symbol may have been delisted, which must not prevent the start.
            self._subscriptions.restore_position(position["symbols"], is_confirmed=False)
        super().resume(position)
        self._select_keys()

    def _apply_change(self) -> None:
        symbols = self._subscriptions.symbols
        if (*symbols,) != self.keys:
            self.keys = (*symbols,)
            self._symbol_table.select_symbols(symbols)
            self._endpoint.public_strings = {*symbols.values()}
            self._select_keys()
            if symbols:
                self._decoder.replace_channels(self._build_channels())
        self._subscriber.notify_change()
        self._notify_change()

    def _select_keys(self) -> None:
        table = self._symbol_table
        self._deduplicator.select_keys(table.values(), len(table.key_names))

    def _validate_symbol_count(self, count: int) -> None:
        maximum = self.max_streams // len(self.id_kinds)
        validate_integer("the number of symbols", count, maximum=maximum)

    def _build_subscriptions(self) -> list[dict[str, Any]]:
        return self._subscriber.build_initial_requests()

    def _get_acknowledged(self, message: dict[str, Any]) -> Iterable[Any]:
        """Return the request IDs that `message` confirms or, if requests have none, the symbols."""
        return [message.get(self.request_id_field or "")]

    def _select_by_channel[T](self, for_trades: T, for_quotes: T) -> list[T]:
        """Return the arguments that belong to the subscribed channels."""
        return [for_trades] * bool(self.trades) + [for_quotes] * bool(self.quotes)

    def _build_channels(self) -> Sequence[Channel]:
        return self._select_by_channel(self._build_trade_layouts(), self._build_quote_layouts())

    def _get_default_name(self) -> str:
        return type(self).__name__.lower()

    def _normalize_case(self, symbol: str) -> str:
        return symbol.upper()

    def _classify_message(self, message: Any) -> ControlMessage | None:
        if isinstance(message, dict) and self._is_shutdown_notice(message):
            return ControlMessage(ControlKind.SHUTDOWN_NOTICE)
        control = super()._classify_message(message)
        if control is not None and self._is_transient_error(control.text):
            return control._replace(kind=ControlKind.TRANSIENT_ERROR)
        return control

    def _is_shutdown_notice(self, message: dict[str, Any]) -> bool:
        return False

    def _is_transient_error(self, reason: str) -> bool:
        return TRANSIENT_ERROR_PATTERN.search(reason) is not None

    @abstractmethod
    def _build_trade_layouts(self) -> Channel:
        """Return the layouts of trades. The first filter's label must identify their frames."""

    @abstractmethod
    def _build_quote_layouts(self) -> Channel:
        """Return the layouts of quotes."""

    @abstractmethod
    def _build_requests(
        self, symbols: Sequence[str], is_subscription: bool
    ) -> list[dict[str, Any]]:
        """Return the messages that subscribe to `symbols`, or unsubscribe from them."""

    @abstractmethod
    def _get_rejection_reason(self, message: dict[str, Any]) -> Any:
        """Return the reason if `message` reports an error, and otherwise a false value."""
