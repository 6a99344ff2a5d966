"""The proxy variables. Every address that is connected to is a loopback server of the test."""

import os

import httpx
import pytest

from streamts.connectors import Webhook
from streamts.connectors.proxies import find_proxy
from tests.alerts.helpers import (
    FAST_BACKOFF,
    SCHEMA,
    MockHTTPServer,
    build_rows,
    open_sink,
    reserve_closed_port,
    run_async,
    wait_until,
    write_rows,
)


@pytest.fixture(autouse=True)
def clear_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


class MockSocksProxy(MockHTTPServer):
    """Performs a SOCKS5 handshake, records the requested port, and responds as the target."""

    is_available = True

    async def _negotiate(self, reader, writer):
        _, method_count = await reader.readexactly(2)
        await reader.readexactly(method_count)
        if not self.is_available:
            raise EOFError
        writer.write(b"\5\0")
        self.target_port = int.from_bytes((await reader.readexactly(10))[-2:])
        writer.write(b"\5\0\0\1" + bytes(6))


async def send_alert(url):
    async with open_sink(Webhook(url)) as webhook:
        await write_rows(webhook, build_rows([1]))


@pytest.mark.parametrize(
    ("no_proxy", "is_proxied"),
    [("[::1]", True), ("fd00::/8", True), ("[::1]:80, fd00::/8, 127.0.0.0/8", False)],
)
@run_async
async def test_no_proxy_accepts_ipv6_entries(no_proxy, is_proxied, monkeypatch):
    async with MockHTTPServer() as proxy, MockHTTPServer() as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        await send_alert(server.url)
    assert (len(proxy.accepted), len(server.accepted)) == (is_proxied, not is_proxied)


@pytest.mark.parametrize(
    ("no_proxy", "excluded_url", "proxied_url"),
    [
        ("[::1]", "http://[::1]:9093", "http://[::2]"),
        ("::1", "http://[0::1]", "http://127.0.0.1"),
        ("[::1]:80", "http://[::1]", "http://[::1]:81"),
        ("fd00::/8", "https://[fd12::1]", "https://[fe80::1]"),
        ("10.0.0.0/8", "http://10.1.2.3", "http://11.0.0.0"),
        (".Example.test", "http://a.example.test", "http://anexample.test"),
        ("*.a.test b.test:443", "https://b.test", "http://b.test"),
        ("https://a.test", "https://a.test", "http://a.test"),
    ],
)
def test_no_proxy_matches_hosts_and_networks(no_proxy, excluded_url, proxied_url, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert find_proxy(httpx.URL(excluded_url)) is None
    assert find_proxy(httpx.URL(proxied_url)).url == "http://proxy.test:3128"


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
@run_async
async def test_posts_through_socks_proxy_after_failed_handshake(scheme, monkeypatch):
    with reserve_closed_port() as url:
        async with MockSocksProxy() as proxy:
            monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.port}")
            proxy.is_available = False
            async with open_sink(Webhook(url, backoff=FAST_BACKOFF)) as webhook:
                await write_rows(webhook, build_rows([1]))
                await wait_until(lambda: webhook.stats.failures)
                proxy.is_available = True
    assert [alert["name"] for alert in proxy.accepted] == ["jump"]
    assert proxy.target_port == httpx.URL(url).port


@pytest.mark.parametrize("variable", ["ALL_PROXY", "http_proxy"])
@pytest.mark.parametrize("address", ["socks4://me:secret@127.0.0.1:1", "http://127.0.0.1:secret"])
@run_async
async def test_unusable_proxy_fails_at_start_unless_excluded(variable, address, monkeypatch):
    monkeypatch.setenv(variable, address)
    async with MockHTTPServer() as server:
        with pytest.raises(ValueError, match=f"^{variable} must be") as raised:
            await Webhook(server.url).open(SCHEMA)
        assert "secret" not in str(raised.value)
        monkeypatch.setenv("NO_PROXY", "*")
        await send_alert(server.url)
    assert len(server.accepted) == 1
