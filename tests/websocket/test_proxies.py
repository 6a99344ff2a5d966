"""The environment's proxy. Every address that is connected to is a loopback server of the test."""

import asyncio
import contextlib
import os
import ssl

import pytest
import trustme

from streamts.connectors.backoff import Backoff
from streamts.connectors.websocket import FeedError, endpoint
from tests.websocket.servers import (
    build_frame,
    collect_values,
    create_send_script,
    run_async,
    serve_scripts,
)


@pytest.fixture(autouse=True)
def use_proxy_for_loopback(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(endpoint, "_is_loopback", lambda host: False)


@pytest.fixture
def server_context(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


async def negotiate_http(reader, writer):
    request = await reader.readuntil(b"\r\n\r\n")
    assert b"Proxy-Authorization: Basic bWU6c2VjcmV0" in request
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return int(request.split()[1].rpartition(b":")[2])


async def negotiate_socks(reader, writer):
    _, method_count = await reader.readexactly(2)
    await reader.readexactly(method_count)
    writer.write(b"\5\2")
    assert await reader.readexactly(11) == b"\1\2me\6secret"
    writer.write(b"\1\0")
    request = await reader.readexactly(10)
    writer.write(b"\5\0\0\1" + bytes(6))
    return int.from_bytes(request[-2:])


@contextlib.asynccontextmanager
async def serve_proxy(scheme, negotiate, context=None):
    """Yield the URL of a proxy to loopback ports, and the ports that were requested."""

    async def copy_stream(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65_536):
                writer.write(data)

    async def handle_connection(reader, writer):
        with contextlib.closing(writer):
            if port := await negotiate(reader, writer):
                ports.append(port)
                upstream = await asyncio.open_connection("127.0.0.1", port)
                await asyncio.gather(
                    copy_stream(reader, upstream[1]), copy_stream(upstream[0], writer)
                )

    ports = []
    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0, ssl=context) as server:
        yield f"{scheme}://me:secret@127.0.0.1:{server.sockets[0].getsockname()[1]}", ports


@pytest.mark.parametrize("is_secure", [False, True])
@pytest.mark.parametrize("scheme", ["http", "https", "socks5", "socks5h"])
@run_async
async def test_connects_through_proxy(
    source_factory, scheme, is_secure, server_context, monkeypatch, caplog
):
    negotiate = negotiate_http if scheme.startswith("http") else negotiate_socks
    options = {"ssl": server_context} if is_secure else {}
    async with (
        serve_scripts(create_send_script(build_frame(1)), **options) as url,
        serve_proxy(scheme, negotiate, server_context if scheme == "https" else None) as proxy,
    ):
        proxy_url, ports = proxy
        monkeypatch.setenv("https_proxy", proxy_url)
        assert await collect_values(source_factory(url), 1) == [1]
    assert ports == [int(url.rpartition(":")[2])]
    assert "secret" not in caplog.text


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks4a"])
@run_async
async def test_retries_proxy_that_disconnects(source_factory, scheme, monkeypatch):
    async def read_request(reader, writer):
        await reader.read(1_000)

    async with serve_scripts() as url, serve_proxy(scheme, read_request) as (proxy_url, _):
        monkeypatch.setenv("https_proxy", proxy_url)
        with pytest.raises(FeedError, match="retry limit reached after 2 attempts"):
            await collect_values(source_factory(url, backoff=Backoff(0.001, retries=1)))


@run_async
async def test_unusable_proxy_raises(source_factory, monkeypatch):
    monkeypatch.setenv("https_proxy", "ftp://me:secret@127.0.0.1:1")
    async with serve_scripts() as url:
        with pytest.raises(FeedError, match=r"cannot use the proxy.*scheme ftp isn't supported$"):
            await collect_values(source_factory(url))


@run_async
async def test_socks4a_proxy_resolves_the_host_name(source_factory, monkeypatch):
    async def negotiate_socks4a(reader, writer):
        request = await reader.readexactly(8)
        await reader.readuntil(b"\0")  # the user
        hosts.append(await reader.readuntil(b"\0"))
        writer.write(b"\0\x5a" + bytes(6))
        return int.from_bytes(request[2:4])

    hosts = []
    async with (
        serve_scripts(create_send_script(build_frame(1))) as url,
        serve_proxy("socks4a", negotiate_socks4a) as (proxy_url, _),
    ):
        monkeypatch.setenv("https_proxy", proxy_url)
        assert await collect_values(source_factory(url.replace("127.0.0.1", "localhost")), 1) == [1]
    assert hosts == [b"localhost\0"]
