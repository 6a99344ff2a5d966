import pytest

from streamts.connectors import Binance, WebSocket
from streamts.connectors.rate_limiter import RateLimit
from streamts.connectors.rest.client import get_shared_limiter
from streamts.connectors.rest.trade_api import TradeAPI
from tests.websocket.servers import FAST_BACKOFF


@pytest.fixture
def fast_limits(monkeypatch):
    """Relax the venues' rate limits, and discard the pauses that earlier tests caused."""
    monkeypatch.setattr(Binance, "subscription_interval", 0.002)
    for api in TradeAPI.__subclasses__():
        monkeypatch.setattr(api, "rate_limit", RateLimit(100, 0.002))
    get_shared_limiter.cache_clear()


@pytest.fixture
def source_factory():
    return lambda url, **options: WebSocket(url, **{"backoff": FAST_BACKOFF} | options)
