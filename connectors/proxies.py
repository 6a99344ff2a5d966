"""Selection of a URL's proxy from the environment.

httpx's own selection raises for a `NO_PROXY` entry such as `[::1]` or `fd00::/8`, and for an
unusable proxy that does not apply to the URL.
"""

import ipaddress
import os
import re
import urllib.request

import httpx

from streamts.connectors.redact import redact_url
from streamts.errors import ArgumentError

DEFAULT_PORTS = {"http": 80, "https": 443}


def find_proxy(url: httpx.URL) -> httpx.Proxy | None:
    """Return the proxy for `url`. Raise `ArgumentError`, naming the variable, if it is unusable."""
    proxies = urllib.request.getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    exclusions = re.findall(r"[^,\s]+", proxies.get("no", "").lower())
    if scheme not in proxies or any(matches_exclusion(url, entry) for entry in exclusions):
        return None
    address = proxies[scheme] if "://" in proxies[scheme] else f"http://{proxies[scheme]}"
    try:
        proxy = httpx.Proxy(address)
    except ValueError, httpx.InvalidURL:
        proxy = None
    if not (proxy and proxy.url.host and (proxy.url.port or 0) <= 65_535):
        variable = f"{scheme}_proxy"
        raise ArgumentError(
            variable if variable in os.environ else variable.upper(),
            "an http://, https://, socks5:// or socks5h:// URL",
            redact_url(address),
        )
    return proxy


def matches_exclusion(url: httpx.URL, entry: str) -> bool:
    """Return whether `url` matches the `NO_PROXY` entry: `*`, a domain, an address or a network.

    >>> [matches_exclusion(httpx.URL("http://[fd00::1]"), e) for e in ("fd00::/8", "[::1]")]
    [True, False]
    """
    scheme, _, host = entry.rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    if match := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", host):
        host = match[1]
        if int(match[2]) != (url.port or DEFAULT_PORTS[url.scheme]):
            return False
    host = re.sub(r"[\[\]]", "", host)
    try:
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(host, strict=False)
    except ValueError:
        return host == "*" or f".{url.host}".endswith(f".{host.lstrip('*.')}")
