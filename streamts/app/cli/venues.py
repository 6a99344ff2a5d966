"""Exchange sources on the command line: `EXCHANGE A B`, or `VENUE:A VENUE:B` for several."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from streamts import connectors
from streamts.app.cli.options import FeedOptions
from streamts.connectors.redact import redact_path_or_url
from streamts.runtime.protocols import Source

EXCHANGES = {name.lower(): name for name in ("Binance", "Bybit", "Coinbase", "Kraken", "OKX")}
DEFAULT_MARKET = "spot"
MARKETS = {"binance": ("spot", "futures"), "bybit": ("spot", "linear", "inverse")}
VENUE_PREFIX = re.compile(r"([\w-]+)=(.*)", re.DOTALL)
ADDRESS_OPTIONS = "url", "rest_url"


class Venue(NamedTuple):
    """One market of an exchange, which is one connection."""

    exchange: str
    market: str | None

    def __str__(self) -> str:
        is_default = self.market in (None, DEFAULT_MARKET)
        return self.exchange if is_default else f"{self.exchange}-{self.market}"


VENUES = {name: Venue(name, DEFAULT_MARKET if name in MARKETS else None) for name in EXCHANGES} | {
    f"{name}-{market}": Venue(name, market) for name in MARKETS for market in MARKETS[name]
}
VENUE_NAMES = ", ".join(sorted({*map(str, VENUES.values())}))

type SymbolsByVenue = Mapping[Venue, Sequence[str] | Mapping[str, str]]


def is_venue(argument: str) -> bool:
    name = argument.lower()
    return name in EXCHANGES or (name in VENUES and not Path(argument).exists())


def is_qualified_symbol(argument: str) -> bool:
    """Return whether `argument` is `VENUE:SYMBOL`, rather than a file or a URL."""
    name, separator, _ = argument.partition(":")
    is_other = "://" in argument or not separator or name.lower() not in VENUES
    return not (is_other or Path(argument).exists())


def group_by_venue(keys: Sequence[str]) -> SymbolsByVenue:
    """Return each venue's mapping from key to symbol. The keys are `VENUE:SYMBOL` as written."""
    groups: dict[Venue, dict[str, str]] = {}
    for key in keys:
        name, _, symbol = key.partition(":")
        if name.lower() not in VENUES or not symbol or "://" in key:
            shown = redact_path_or_url(key) if "://" in key else key
            raise ValueError(
                f"expected VENUE:SYMBOL, with one of the venues {VENUE_NAMES}, got {shown!r}"
            )
        symbols = groups.setdefault(VENUES[name.lower()], {})
        if equal_keys := [other for other in symbols if symbols[other].upper() == symbol.upper()]:
            raise ValueError(f"{equal_keys[0]!r} and {key!r} are the same series")
        symbols[key] = symbol
    return groups


def select_venue(name: str, options: FeedOptions) -> tuple[Venue, FeedOptions]:
    """Return the venue `name`, and `options` without a `--market` that selected it."""
    if options.market is None or name not in MARKETS:
        return VENUES[name], options
    return Venue(name, options.market), replace(options, market=None)


def create_exchange_sources(groups: SymbolsByVenue, arguments: dict[str, Any]) -> list[Source]:
    """Create a source for each venue. `arguments` has the feed options that were specified."""
    shared = {name: value for name, value in arguments.items() if name not in ADDRESS_OPTIONS}
    addresses = {
        name: _assign_addresses(name, arguments.get(name, ()), groups) for name in ADDRESS_OPTIONS
    }
    sources = []
    for venue, symbols in groups.items():
        options = shared | {name: urls[venue] for name, urls in addresses.items() if venue in urls}
        options |= {"market": venue.market} if venue.market else {}
        sources.append(getattr(connectors, EXCHANGES[venue.exchange])(symbols, **options))
    return sources


def _assign_addresses(
    option: str, entries: Sequence[str], venues: Collection[Venue]
) -> dict[Venue, str]:
    """Parse `entries`, each `VENUE=URL`, or just `URL` if there is one venue."""
    flag, addresses = f"--{option.replace('_', '-')}", {}
    for entry in entries:
        if match := VENUE_PREFIX.fullmatch(entry):
            if (venue := VENUES.get(match[1].lower())) is None or venue not in venues:
                names = ", ".join(map(str, venues))
                raise ValueError(f"{flag} names {match[1]!r}, but the symbols are on {names}")
            addresses[venue] = match[2]
        elif len(venues) == 1:
            addresses[next(iter(venues))] = entry
        else:
            raise ValueError(f"{flag} must be VENUE=URL with several venues")
    return addresses
