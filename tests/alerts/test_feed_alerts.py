"""Every state of a feed alert, in every webhook format."""

import time
import typing

import pytest

from streamts.connectors import Webhook
from streamts.runtime.alerts.feed_alert import FeedAlert, FeedState
from tests.alerts.helpers import START_NS, MockHTTPServer, open_sink, run_async

STATES = typing.get_args(FeedState.__value__)
FAULT_STATES = [state for state in STATES if state != "resumed"]


async def post_feed_alerts(format, states):
    """Post one alert per state, each from its own source, with equal times and keys."""
    async with MockHTTPServer() as server, open_sink(Webhook(server.url, format)) as webhook:
        for state in states:
            await webhook.alert(
                FeedAlert(f"{state}.test", "a", state, 2.0, START_NS, "has a fault")
            )
    return server.accepted


@run_async
async def test_plain_format_posts_every_state():
    alerts = await post_feed_alerts("plain", STATES)
    for state, alert in zip(STATES, alerts, strict=True):
        assert (alert["name"], alert["key"]) == (f"feed_{state}", "a")
        assert alert["values"] == {
            "source": f"{state}.test",
            "seconds": 2.0,
            "message": f"the feed 'a' from {state}.test has a fault",
        }


@run_async
async def test_slack_format_posts_every_state():
    bodies = await post_feed_alerts("slack", STATES)
    lines = [line for body in bodies for line in body["text"].splitlines()]
    for state, line in zip(STATES, lines, strict=True):
        assert line.startswith("[warning] " * (state != "resumed") + f"feed_{state} for a")
        assert f"{state}.test has a fault" in line


@run_async
async def test_alertmanager_format_fires_every_fault():
    [alerts] = await post_feed_alerts("alertmanager", STATES)
    for state, alert in zip(FAULT_STATES, alerts, strict=True):
        assert alert["labels"]["alertname"] == f"feed_{state}"
        assert alert["annotations"]["message"].endswith(f"{state}.test has a fault")
        assert alert["endsAt"] > time.strftime("%FT%T", time.gmtime(time.time() + 60))


@pytest.mark.parametrize("key", [None, "a"])
@run_async
async def test_simultaneous_alerts_of_two_sources_have_distinct_ids(key):
    async with MockHTTPServer() as server, open_sink(Webhook(server.url)) as webhook:
        for source in "okx", "kraken":
            await webhook.alert(FeedAlert(source, key, "silent", 2.0, START_NS))
    assert len({alert["id"] for alert in server.accepted}) == 2
