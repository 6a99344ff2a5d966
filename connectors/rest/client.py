"""Requests for pages of trades, with retries, within a rate limit and a deadline."""

import asyncio
import functools
import math
import time
from http import HTTPStatus

import msgspec

from streamts.connectors.backoff import Backoff
from streamts.connectors.rate_limiter import RateLimit, RateLimiter
from streamts.connectors.reconnect import TransientError
from streamts.connectors.rest.trade_api import ErrorKind, FetchError, Trade, TradeAPI
from streamts.errors import ArgumentError
lazy from streamts.connectors.http_endpoint import HTTPEndpoint, Response

REQUEST_TIMEOUT = 10.0
MAX_ATTEMPTS = 5  # of one request
# The pause in seconds if a response has no Retry-After. Binance bans with 418, and Bybit with 403.
BAN_SECONDS: dict[int, float] = {HTTPStatus.IM_A_TEAPOT: 120.0, HTTPStatus.FORBIDDEN: 600.0}
RATE_LIMIT_STATUSES = {HTTPStatus.TOO_MANY_REQUESTS, *BAN_SECONDS}


@functools.lru_cache(256)
def get_shared_limiter(url: str, limit: RateLimit) -> RateLimiter:
    """Return the limiter of all sources that use `url`. Venues count requests by IP address."""
    return RateLimiter(limit)


class RestClient:
    """A client of `api` at `url`. It can be opened again after it has been closed."""

    def __init__(self, api: TradeAPI, url: str, backoff: Backoff) -> None:
        self.api, self._url, self.backoff = api, url.rstrip("/"), backoff
        self._limiter = get_shared_limiter(self._url, api.rate_limit)
        self._endpoint: HTTPEndpoint | None = None
        self._lock = asyncio.Lock()
        self._retry_time, self._last_failure = -math.inf, ""
        self.deadline = math.inf
        """The monotonic time after which no request is sent."""

    async def open(self) -> None:
        async with self._lock:
            if self._endpoint is not None:
                return
            # The first call imports httpx, which would block the event loop.
            endpoint = await asyncio.to_thread(
                lambda: HTTPEndpoint(self._url, "/", {}, None, REQUEST_TIMEOUT)
            )
            endpoint.body_timeout = REQUEST_TIMEOUT
            try:
                await endpoint.open()
            except ArgumentError as error:  # an invalid proxy must not end the live feed
                raise FetchError(str(error)) from None
            self._endpoint = endpoint

    async def close(self) -> None:
        endpoint, self._endpoint, self._lock = self._endpoint, None, asyncio.Lock()
        if endpoint is not None:
            await endpoint.close()

    def count_remaining_requests(self) -> float:
        """Return an upper bound of the requests that the rate limit allows before the deadline."""
        limit = self.api.rate_limit
        return limit.request_count * (1 + (self.deadline - time.monotonic()) / limit.seconds)

    async def fetch_page(self, symbol: str, bound: Trade | None) -> list[Trade]:
        """Return the page next to `bound`, oldest first, or raise `FetchError`."""
        reason = ""
        for attempt in range(1, MAX_ATTEMPTS + 1):
            if time.monotonic() < self._retry_time:
                raise FetchError(self._last_failure)
            if not await self._limiter.acquire_slot(self.deadline):
                cause = f", after {reason}" if reason else ""
                raise FetchError(f"backfill_timeout ends before the next permitted request{cause}")
            try:
                return await self._request_page(symbol, bound)
            except TransientError as error:
                reason = error.reason
                delay = max(error.retry_after, self.backoff.compute_delay(attempt))
                self._limiter.pause_requests(delay)
        # While the API is down, further symbols and gaps must not delay the live ticks again.
        self._retry_time = time.monotonic() + self.backoff.longest
        self._last_failure = f"{MAX_ATTEMPTS} requests failed: {reason}"
        raise FetchError(self._last_failure)

    async def _request_page(self, symbol: str, bound: Trade | None) -> list[Trade]:
        endpoint = self._endpoint
        assert endpoint is not None
        path, query = self.api.build_request(symbol, bound)
        url = endpoint.url.copy_with(path=endpoint.url.path.rstrip("/") + path).copy_merge_params(
            {name: value for name, value in query.items() if value is not None}
        )
        try:
            async with asyncio.timeout(self.deadline - time.monotonic()):
                response = await endpoint.send_request("GET", url)
        except TimeoutError:
            raise FetchError("no response arrived within backfill_timeout") from None
        try:
            if response.is_success:
                body = msgspec.json.decode(response.body)
                if (kind := self.api.classify_error(body)) is None:
                    return self.api.parse_page(body)
            else:
                kind = _classify_status(response)
        except ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError:
            reason = f"the response is invalid: {endpoint.describe_response(response)}"
            raise TransientError(reason) from None
        reason = endpoint.describe_response(response)
        if kind is ErrorKind.PERMANENT:
            raise FetchError(reason)
        default_delay = 0.0
        if kind is ErrorKind.RATE_LIMIT:
            default_delay = BAN_SECONDS.get(response.status, self.api.rate_limit.seconds)
        raise TransientError(reason, response.retry_after or default_delay)


def _classify_status(response: Response) -> ErrorKind:
    if response.status in RATE_LIMIT_STATUSES:
        return ErrorKind.RATE_LIMIT
    is_transient = response.status >= 500 or response.status == HTTPStatus.REQUEST_TIMEOUT
    return ErrorKind.TRANSIENT if is_transient else ErrorKind.PERMANENT
