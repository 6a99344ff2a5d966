"""Sends the requests that make an open connection's subscriptions equal a `SubscriptionSet`."""

import asyncio
import contextlib
import itertools
import logging
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamts.connectors.polling import wait_until
from streamts.connectors.rate_limiter import RateLimit, RateLimiter
from streamts.connectors.subscription_set import SubscriptionSet
from streamts.connectors.websocket.control import MAX_REASON_LENGTH, ControlKind, ControlMessage
from streamts.connectors.websocket.session import WebSocketSession, encode_messages

logger = logging.getLogger("streamts")

RESPONSE_TIMEOUT = 5.0  # seconds, after which a request without a response counts as accepted
REJECTION_WINDOW = 0.2  # seconds in which further responses to a rejected request are collected
FIRST_REQUEST_ID = 10_000  # above the IDs of a connection's initial requests
# Errors that report a state which the request was to produce.
REDUNDANT_REQUEST_PATTERN = re.compile("(already|not) subscribed|subscription not found", re.I)


class RequestFormat(NamedTuple):
    build_requests: Callable[[Sequence[str], bool], list[dict[str, Any]]]
    """Maps symbols, and whether to subscribe or to unsubscribe, to messages."""
    get_acknowledged: Callable[[dict[str, Any]], Iterable[Any]]
    """Maps a message to the request IDs that it confirms or, without `id_field`, the symbols."""
    id_field: str | None
    max_symbols: int  # in one call of `build_requests`
    interval: float  # seconds between requests
    limit: RateLimit  # for each connection


@dataclass
class _Request:
    symbols: Sequence[str]
    awaited: set[Any]
    errors: list[str] = field(default_factory=list)


class Subscriber:
    def __init__(self, name: str, symbols: SubscriptionSet, request_format: RequestFormat) -> None:
        self._name, self._set, self._format = name, symbols, request_format
        self._ids = itertools.count(FIRST_REQUEST_ID)
        self._initial_symbols: list[str] = []  # of the session that was opened last
        self._request: _Request | None = None
        self._has_changed = asyncio.Event()
        self.subscribed: set[str] = set()
        """The symbols of the open connection."""

    def notify_change(self) -> None:
        self._has_changed.set()

    def build_initial_requests(self) -> list[dict[str, Any]]:
        self._initial_symbols = symbols = self._set.get_confirmed()
        return self._format.build_requests(symbols, True) if symbols else []

    async def wait_for_symbols(self) -> None:
        """Wait until the set is not empty. A venue closes a connection without subscriptions."""
        while not self._set.symbols:
            self._has_changed = asyncio.Event()  # an event is bound to one event loop
            await self._has_changed.wait()

    def start_updates(self, session: WebSocketSession) -> asyncio.Task[None]:
        """Return a task that updates `session` until it is cancelled."""
        self.subscribed, self._request = {*self._initial_symbols}, None
        task = asyncio.create_task(self._update_session(session, self.subscribed))
        task.add_done_callback(lambda _, symbols=self.subscribed: symbols.clear())  # type: ignore[misc]
        return task

    def claim_message(self, message: Any, control: ControlMessage | None) -> bool:
        """Process a message without ticks. Return whether it is an error that is now handled."""
        if control is not None and REDUNDANT_REQUEST_PATTERN.search(control.text):
            return True
        if (request := self._request) is None or not isinstance(message, dict):
            return False
        if control is None:
            with contextlib.suppress(KeyError, TypeError):  # it is another kind of message
                request.awaited -= {*self._format.get_acknowledged(message)}
            return False
        is_about_others = not _find_named(request.symbols, control.text) and _find_named(
            self._set.get_confirmed(), control.text
        )
        if control.kind is not ControlKind.REJECTION or is_about_others:
            return False
        request.errors.append(control.text)
        return True

    async def _update_session(self, session: WebSocketSession, subscribed: set[str]) -> None:
        limiter, max_symbols = RateLimiter(self._format.limit), self._format.max_symbols
        await wait_until(lambda: session.is_subscribed, math.inf)
        for _ in range(session.subscription_count):
            limiter.record_request()
        limiter.pause_requests(self._format.interval)
        while True:
            await asyncio.sleep(limiter.get_delay())  # changes made meanwhile share a request
            self._has_changed = asyncio.Event()
            symbols = self._set.symbols.values()
            self._set.confirm_symbols(subscribed)
            if removed := sorted(subscribed.difference(symbols))[:max_symbols]:
                await self._send_requests(session, limiter, removed, is_subscription=False)
                subscribed.difference_update(removed)
            elif added := [symbol for symbol in symbols if symbol not in subscribed][:max_symbols]:
                request = await self._send_requests(session, limiter, added, is_subscription=True)
                subscribed.update(await self._receive_responses(request))
                self._set.confirm_symbols(subscribed)
            else:
                await self._has_changed.wait()

    async def _send_requests(
        self,
        session: WebSocketSession,
        limiter: RateLimiter,
        symbols: Sequence[str],
        is_subscription: bool,
    ) -> _Request:
        messages = self._format.build_requests(symbols, is_subscription)
        request = _Request(symbols, {*symbols})
        if id_field := self._format.id_field:
            ids = [*itertools.islice(self._ids, len(messages))]
            # Binance's "id" is an integer, and Bybit's "req_id" is a string.
            request.awaited = {id if id_field == "id" else str(id) for id in ids}
            messages = [
                message | {id_field: id}
                for message, id in zip(messages, sorted(request.awaited), strict=True)
            ]
        self._request = request if is_subscription else None
        for message in encode_messages(messages):
            await limiter.acquire_slot()
            await session.send_message(message)
            limiter.pause_requests(self._format.interval)
        return request

    async def _receive_responses(self, request: _Request) -> list[str]:
        """Return the accepted symbols, and remove the rejected ones. Any others are retried."""
        await wait_until(lambda: request.errors or not request.awaited, RESPONSE_TIMEOUT)
        if request.errors:
            await asyncio.sleep(REJECTION_WINDOW)
        self._request = None
        if not request.errors:
            return [*request.symbols]
        has_ids = self._format.id_field is not None
        accepted = [item for item in request.symbols if not (has_ids or item in request.awaited)]
        reasons = {
            symbol: text for text in request.errors for symbol in _find_named(request.symbols, text)
        } or {symbol: request.errors[0] for symbol in request.symbols if symbol not in accepted}
        for symbol, text in reasons.items():
            reason = f"the subscription to {symbol!r} was rejected: {text[:MAX_REASON_LENGTH]!r}"
            logger.warning("%s: %s", self._name, reason)
            self._set.reject_symbols([symbol], reason)
        return [symbol for symbol in accepted if symbol not in reasons]


def _find_named(symbols: Iterable[str], text: str) -> list[str]:
    words = {*re.findall(r"[\w/-]+", text.upper())}
    return [symbol for symbol in symbols if symbol.upper() in words]
