"""A loopback exchange with a websocket and a REST API, and a simulated tape of trades."""

import asyncio
import contextlib
import json
import random
import time
from collections import defaultdict
from urllib.parse import parse_qsl, urlsplit

from websockets.asyncio.server import broadcast, serve
from websockets.exceptions import ConnectionClosed

from tests.websocket.servers import FAST_BACKOFF, START_MS, wait_until
from tests.websocket.venue_protocols import BinanceFutures, Fill


class MockVenue:
    def __init__(self, protocol, seed=0, start_ms=START_MS):
        self.protocol, self.symbols = protocol(), protocol.symbols
        self.orders, self.time_ms, self._random = defaultdict(list), start_ms, random.Random(seed)
        self.subscriptions = {}  # the symbols of each connection
        self.websocket_requests, self.rest_requests = [], []  # each with its time
        self.tape, self.is_available = [], True
        self.intercept_request = lambda symbol: None  # may return (status, body[, headers])
        self._next_ids, self._rest_tasks = defaultdict(lambda: 5_000), {}

    async def __aenter__(self):
        self._stack = contextlib.AsyncExitStack()
        enter = self._stack.enter_async_context
        servers = [
            await enter(serve(self._handle_websocket, "127.0.0.1", 0, close_timeout=1)),
            await enter(await asyncio.start_server(self._handle_http, "127.0.0.1", 0)),
        ]
        ports = [server.sockets[0].getsockname()[1] for server in servers]
        self.url, self.rest_url = f"ws://127.0.0.1:{ports[0]}", f"http://127.0.0.1:{ports[1]}"
        return self

    async def __aexit__(self, *error):
        for writer in self._rest_tasks.values():
            writer.close()
        await self._stack.aclose()
        await asyncio.gather(*self._rest_tasks)

    def create_source(self, symbols=None, **options):
        defaults = {"url": self.url, "backoff": FAST_BACKOFF} | self.protocol.options
        return self.protocol.preset(symbols or self.symbols, **defaults | options)

    def publish_orders(self, count, symbols=None, max_fills=3, max_step_ms=120, is_sent=True):
        """Simulate orders. By default the last symbol is rare, and some orders share a time."""
        choose = self._random.choice
        for _ in range(count):
            symbol = choose(symbols or self.symbols[:1] * 12 + self.symbols[1:2] * 6 + self.symbols)
            self.time_ms += choose([0, 1, self._random.randint(1, max_step_ms), max_step_ms])
            # A price differs from the symbol's previous one, so that orders are distinguishable.
            price = 100 + self._random.randrange(50) + len(self.orders[symbol]) % 2 / 2
            first_id, fill_count = self._next_ids[symbol], self._random.randint(1, max_fills)
            is_placeholder = type(self.protocol) is BinanceFutures and self._random.random() < 0.1
            fill = Fill(symbol, 0, self.time_ms, price, 0, choose([False, True]), is_placeholder)
            order = [
                fill._replace(id=first_id + index, size=choose([0.25, 1.0, 3.5]))
                for index in range(fill_count)
            ]
            self._next_ids[symbol] += fill_count
            self.orders[symbol].append(order)
            self.tape.append(order)
            if is_sent:
                self.send_order(order)

    def create_marker_fill(self, symbol):
        """Add a fill with a price that no other has, without sending it."""
        self.time_ms += 1
        fill = Fill(symbol, self._next_ids[symbol], self.time_ms, 999.0, 1.0, True)
        self._next_ids[symbol] += 1
        self.orders[symbol].append([fill])
        self.tape.append([fill])
        return fill

    def send_order(self, order):
        targets = [item for item, names in self.subscriptions.items() if order[0].symbol in names]
        for frame in self.protocol.build_frames(order) if targets else ():
            broadcast(targets, json.dumps(frame))

    def skip_ids(self, symbol, count):
        self._next_ids[symbol] += count

    def drop_connections(self):
        for connection in self.subscriptions:
            connection.transport.abort()
        self.subscriptions.clear()

    async def wait_for_subscriptions(self, symbols=None):
        expected = {*(self.symbols if symbols is None else symbols)}
        await wait_until(lambda: expected in self.subscriptions.values())

    async def _handle_websocket(self, connection):
        if not self.is_available:
            return
        subscribed = self.subscriptions[connection] = set()
        with contextlib.suppress(ConnectionClosed):
            async for text in connection:
                message = json.loads(text)
                is_subscription, symbols = self.protocol.parse_request(message)
                self.websocket_requests.append((time.monotonic(), is_subscription, symbols))
                invalid = [symbol for symbol in symbols if symbol.startswith("BAD")]
                if not is_subscription:
                    subscribed -= {*symbols}
                elif not invalid or hasattr(self.protocol, "accepts_part_of_request"):
                    subscribed |= {*symbols} - {*invalid}
                for item in self.protocol.build_responses(message, symbols, invalid, subscribed):
                    await connection.send(json.dumps(item))
        self.subscriptions.pop(connection, None)

    async def _handle_http(self, reader, writer):
        self._rest_tasks[asyncio.current_task()] = writer
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, EOFError):
            while True:
                url = urlsplit((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
                query = dict(parse_qsl(url.query))
                symbol = self.protocol.get_symbol(url.path, query)
                self.rest_requests.append((time.monotonic(), symbol, query))
                response = self.intercept_request(symbol)
                if response == "stall":
                    continue
                status, body, *headers = response or (
                    200,
                    self.protocol.build_page(self.orders[symbol], query),
                )
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]
                writer.write("\r\n".join(lines).encode() + body)
