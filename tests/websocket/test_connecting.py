"""Handshake failures, backoff, TLS and proxies."""

import asyncio
import itertools
import logging
import socket
import ssl
import time

import pytest
import trustme

from streamts.connectors.backoff import Backoff
from streamts.connectors.websocket import FeedError, endpoint
from tests.websocket.servers import (
    build_frame,
    collect_values,
    create_send_script,
    replay_and_collect,
    run_async,
    serve_raw_tcp,
    serve_scripts,
    wait_until,
)


@pytest.mark.parametrize("status", [429, 503])
@run_async
async def test_retries_repeated_http_errors(source_factory, status):
    def process_request(connection, request):
        return connection.respond(status, "") if 1 <= next(attempts) <= 15 else None

    attempts = itertools.count()
    async with serve_scripts(
        create_send_script(build_frame(1), then=1001),
        create_send_script(build_frame(2)),
        process_request=process_request,
    ) as url:
        source = source_factory(url)
        assert await collect_values(source, 2) == [1, 2]
    assert source.stats.reconnects == 16


@run_async
async def test_honors_retry_after(source_factory):
    def process_request(connection, request):
        attempt_times.append(time.monotonic())
        response = connection.respond(429, "")
        response.headers["Retry-After"] = "1"
        return response if len(attempt_times) == 1 else None

    attempt_times = []
    async with serve_scripts(
        create_send_script(build_frame(1)), process_request=process_request
    ) as url:
        await collect_values(source_factory(url), 1)
    assert attempt_times[1] - attempt_times[0] >= 1


@run_async
async def test_immediate_close_backs_off_until_retry_limit(source_factory):
    class RecordingBackoff(Backoff):
        def compute_delay(self, failures):
            failure_counts.append(failures)
            return 0.01

    async def close_immediately(connection):
        attempt_times.append(time.monotonic())
        await create_send_script('{"hello": 1}', then=1000)(connection)

    attempt_times, failure_counts = [], []
    async with serve_scripts(close_immediately) as url:
        with pytest.raises(FeedError, match=r"retry limit reached after 5 attempts.*code 1000"):
            await collect_values(
                source_factory(url, backoff=RecordingBackoff(longest="1h", retries=4))
            )
    assert failure_counts == [1, 2, 3, 4]
    assert min(b - a for a, b in itertools.pairwise(attempt_times)) >= 0.01


@run_async
async def test_stable_connection_resets_backoff(source_factory):
    async def close_after_delay(connection):
        await asyncio.sleep(0.02)
        await create_send_script(build_frame(1), then=1001)(connection)

    async with serve_scripts(close_after_delay) as url:
        assert (
            await collect_values(source_factory(url, backoff=Backoff(0.001, 0.01, retries=1)), 4)
            == [1] * 4
        )


@pytest.mark.parametrize("response", [b"", b"garbage\r\n\r\n", b"HTTP/1.1 520 Odd\r\n\r\n", None])
@run_async
async def test_retries_failed_handshake(source_factory, response, monkeypatch):
    async def send_response(reader, writer):
        await reader.read() if response is None else writer.write(response)

    monkeypatch.setattr(endpoint, "OPEN_TIMEOUT", 0.05 if response is None else 10)
    async with serve_raw_tcp(send_response) as (url, connected):
        with pytest.raises(FeedError, match="retry limit reached after 3 attempts"):
            await collect_values(source_factory(url, backoff=Backoff(0.001, retries=2)))
        await wait_until(lambda: not connected)


@run_async
async def test_retries_refused_connection(source_factory):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"ws://127.0.0.1:{closed_port.getsockname()[1]}"
        with pytest.raises(
            FeedError, match="retry limit reached after 2 attempts: ConnectionRefusedError"
        ):
            await collect_values(source_factory(url, backoff=Backoff(0.001, retries=1)))


@pytest.mark.parametrize("status", [200, 302, 401, 404])
@run_async
async def test_non_retryable_status_raises_without_leaking_secrets(source_factory, status, caplog):
    def process_request(connection, request):
        requests.append(request)
        response = connection.respond(status, "")
        response.headers["Location"] = "/elsewhere"
        return response

    requests = []
    caplog.set_level(logging.DEBUG)
    server_log = logging.Logger("server", logging.ERROR)
    async with serve_scripts(
        create_send_script(), process_request=process_request, logger=server_log
    ) as url:
        secret_url = url.replace("//", "//me:secret@") + "/secret?token=secret"
        with pytest.raises(FeedError, match=f"HTTP {status}") as caught:
            await collect_values(source_factory(secret_url, headers={"X-Key": "secret"}))
    [request] = requests
    assert (request.path, request.headers["X-Key"]) == ("/secret?token=secret", "secret")
    assert request.headers["Authorization"] == "Basic bWU6c2VjcmV0"
    assert "secret" not in caplog.text + str(caught.value)


@run_async
async def test_policy_violation_before_first_tick_raises(source_factory):
    async with serve_scripts(lambda connection: connection.close(1008, "bad token")) as url:
        with pytest.raises(FeedError, match="code 1008 'bad token'"):
            await collect_values(source_factory(url))


@pytest.mark.parametrize(
    ("trusted", "host", "message"),
    [(True, "127.0.0.1", None), (False, "127.0.0.1", "issuer"), (True, "other.test", "mismatch")],
)
@run_async
async def test_verifies_certificates(source_factory, trusted, host, message):
    authority, client_context = trustme.CA(), ssl.create_default_context()
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(server_context)
    authority.configure_trust(client_context)
    async with serve_scripts(create_send_script(build_frame(1)), ssl=server_context) as url:
        source = source_factory(url, ssl=client_context if trusted else None)
        if message is None:
            assert await collect_values(source, 1) == [1]
        else:
            with pytest.raises(FeedError, match=f"certificate verification failed.*{message}"):
                await collect_values(source)
    assert source.stats.reconnects == 0


@run_async
async def test_bypasses_proxy_only_for_loopback(source_factory, monkeypatch):
    async def reject_request(reader, writer):
        writer.write(b"HTTP/1.1 407 Who\r\n\r\n")

    async with serve_raw_tcp(reject_request) as (proxy, _):
        for scheme in ("ws", "wss", "http", "https", "all"):
            monkeypatch.setenv(f"{scheme}_proxy", proxy.replace("ws:", "http:"))
        monkeypatch.setenv("no_proxy", "")
        ticks, _ = await replay_and_collect([build_frame(1)], source_factory)
        assert len(ticks) == 1
        async with serve_scripts(create_send_script(build_frame(1))) as url:
            monkeypatch.setattr(endpoint, "_is_loopback", lambda host: False)
            with pytest.raises(FeedError, match="HTTP 407"):
                await collect_values(source_factory(url))


@pytest.mark.parametrize(("status", "expected_attempts"), [(499, 1), (522, 2)])
@run_async
async def test_nonstandard_status_is_reported(source_factory, status, expected_attempts):
    async def send_status(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 %d Unknown\r\nContent-Length: 0\r\n\r\n" % status)
        writer.close()

    requests = []
    async with await asyncio.start_server(send_status, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(FeedError, match=f"HTTP {status}"):
            await collect_values(source_factory(url, backoff=Backoff(0.001, retries=1)))
    assert len(requests) == expected_attempts
