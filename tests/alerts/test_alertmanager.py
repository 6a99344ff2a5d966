"""What a real Alertmanager notifies its receiver of."""

import asyncio
import json
import time
from datetime import datetime

import pytest

import streamts as st
from streamts.connectors import Webhook, alertmanager
from streamts.durations import SECOND
from streamts.time_format import format_rfc3339
from tests.alerts.alertmanager_server import GROUP_INTERVAL, run_alertmanager
from tests.alerts.helpers import (
    FAST_BACKOFF,
    MockHTTPServer,
    build_rows,
    open_sink,
    reserve_closed_port,
    run_async,
    wait_until,
    write_rows,
)
from tests.formats import connector_cases

LEASE_SECONDS = 5


@pytest.fixture
def short_lease(monkeypatch):
    """Scale the intervals down, so that an alert expires during a test unless it is repeated."""
    monkeypatch.setattr(alertmanager, "REPEAT_INTERVAL", SECOND // 2)
    monkeypatch.setattr(alertmanager, "LEASE_DURATION", LEASE_SECONDS * SECOND)


@pytest.mark.usefixtures("short_lease")
@run_async
async def test_standing_alert_fires_across_restart_until_it_ends(tmp_path):
    async def yield_ticks(first_second, value):
        seconds = range(first_second, first_second + 3)
        yield {"time": [s * SECOND for s in seconds], "key": ["a"] * 3, "value": [value] * 3}
        await asyncio.Event().wait()

    def start_run(first_second, value):
        graph = st.Graph(every="1s", lateness=0)
        too_high = graph.input("a") > 90
        graph.output(too_high=too_high, overflow=st.Alert(severity="critical")(too_high))
        webhook = Webhook(server.url, "alertmanager", when="too_high")
        source = yield_ticks(first_second, value)
        return graph.stream(source, sinks=webhook, checkpoint=tmp_path / "state")

    async with run_alertmanager(tmp_path) as server:
        for first_second in 0, 3:
            async with start_run(first_second, 95.0):
                await asyncio.sleep(LEASE_SECONDS + GROUP_INTERVAL + 1)
            assert server.get_statuses("too_high") == server.get_statuses("overflow") == ["firing"]
        async with start_run(6, 80.0):
            for name in "too_high", "overflow":
                await wait_until(lambda n=name: server.get_statuses(n) == ["firing", "resolved"])
    assert server.get_notifications("overflow")[0]["labels"]["severity"] == "critical"


@run_async
async def test_ended_alert_resolves_before_its_lease_expires(tmp_path):
    async with run_alertmanager(tmp_path) as server:
        async with open_sink(Webhook(server.url, "alertmanager", when="size")) as webhook:
            await write_rows(webhook, build_rows([0, 0], ["pump", "fan"], [1, 1]))
            await asyncio.sleep(2 * GROUP_INTERVAL + 1)
            end_time = time.time()
            await write_rows(webhook, build_rows([0], "fan", [0], first=2))
        await wait_until(lambda: "resolved" in server.get_statuses("size"))
    [resolved] = [a for a in server.get_notifications("size") if a["status"] == "resolved"]
    assert resolved["labels"]["key"] == "fan"
    assert 0 <= datetime.fromisoformat(resolved["endsAt"]).timestamp() - end_time < 3


@run_async
async def test_events_and_brief_conditions_are_notified_as_firing(tmp_path):
    async with (
        run_alertmanager(tmp_path) as server,
        open_sink(Webhook(server.url, "alertmanager", when="size")) as webhook,
    ):
        for index in range(10):  # at every phase of `GROUP_INTERVAL`
            await write_rows(webhook, build_rows([1, 0], sizes=[1, 0], first=2 * index))
            await asyncio.sleep(GROUP_INTERVAL / 7)
        for name in "jump", "size":
            await wait_until(lambda name=name: server.get_statuses(name).count("resolved") == 10)
            assert server.get_statuses(name).count("firing") == 10


@run_async
async def test_feed_alert_is_replaced_by_next_state_and_cleared_by_resumed(tmp_path):
    async def send_feed_alert(source, state, detail=""):
        await webhook.alert(st.FeedAlert(source, None, state, 1.0, time.time_ns(), detail))

    async with (
        run_alertmanager(tmp_path) as server,
        open_sink(Webhook(server.url, "alertmanager")) as webhook,
    ):
        await send_feed_alert("kraken", "gap")
        await send_feed_alert("okx", "silent")
        await send_feed_alert("okx", "failing", "is failing: HTTP 403")
        await send_feed_alert("okx", "failing", "is failing: HTTP 418")
        await wait_until(lambda: server.get_statuses("feed_silent") == ["firing", "resolved"])
        assert server.get_statuses("feed_failing") == ["firing"]
        await send_feed_alert("okx", "resumed")
        await wait_until(lambda: server.get_statuses("feed_failing") == ["firing", "resolved"])
    assert "HTTP 418" in server.get_notifications("feed_failing")[-1]["annotations"]["message"]
    assert server.get_statuses("feed_gap") == ["firing"]
    assert not server.get_statuses("feed_resumed")


@run_async
async def test_alert_that_ended_during_outage_fires_and_then_resolves(tmp_path):
    with reserve_closed_port() as url:
        webhook = Webhook(url, "alertmanager", when="size", backoff=FAST_BACKOFF, grace=0.01)
        async with open_sink(webhook):
            await write_rows(webhook, build_rows([0, 0], sizes=[1, 0]))
            position = json.loads(json.dumps(await webhook.commit()))
    async with (
        run_alertmanager(tmp_path) as server,
        open_sink(Webhook(server.url, "alertmanager", when="size"), position),
    ):
        await wait_until(lambda: server.get_statuses("size") == ["firing", "resolved"])


@run_async
async def test_alert_resolves_if_its_column_is_removed_from_when(tmp_path):
    async with run_alertmanager(tmp_path) as server:
        async with open_sink(Webhook(server.url, "alertmanager", when="size")) as webhook:
            await write_rows(webhook, build_rows([0], sizes=[1]))
            position = await webhook.commit()
        async with open_sink(Webhook(server.url, "alertmanager"), position):
            await wait_until(lambda: server.get_statuses("size") == ["firing", "resolved"])


@pytest.mark.usefixtures("short_lease")
@run_async
async def test_condition_active_in_version_1_position_is_repeated():
    position = connector_cases.load_position("webhook") | {"waiting": []}
    async with MockHTTPServer() as server:
        webhook = Webhook(server.url, "alertmanager", when="level")
        async with open_sink(webhook, position, connector_cases.SCHEMA):
            await write_rows(webhook, connector_cases.build_rows(["pump"], [1.0]))
            await wait_until(lambda: len(server.accepted) >= 2)
    [first], [second] = server.accepted[:2]
    assert first["labels"] == second["labels"]
    assert first["endsAt"] < second["endsAt"]


@pytest.mark.usefixtures("short_lease")
@run_async
async def test_feed_alert_outlasts_restart_only_if_it_is_raised_again(tmp_path):
    async with run_alertmanager(tmp_path) as server:
        position = None
        for states in ["gap", "silent"], ["silent"]:
            async with open_sink(Webhook(server.url, "alertmanager"), position) as webhook:
                for state in states:
                    await webhook.alert(st.FeedAlert("okx", state, state, 1.0, time.time_ns()))
                expected = ["firing", "resolved"] if position else ["firing"]
                await wait_until(lambda e=expected: server.get_statuses("feed_gap") == e)
                position = json.loads(json.dumps(await webhook.commit()))
    assert server.get_statuses("feed_silent") == ["firing"]


@run_async
async def test_feed_alert_that_expired_during_downtime_does_not_fire_again(monkeypatch):
    async with MockHTTPServer() as server:
        async with open_sink(Webhook(server.url, "alertmanager")) as webhook:
            await webhook.alert(st.FeedAlert("okx", None, "silent", 1.0, time.time_ns()))
            await wait_until(lambda: not webhook.pending)
            position = await webhook.commit()
        restart_time = time.time_ns() + 3600 * SECOND
        monkeypatch.setattr(time, "time_ns", lambda: restart_time)
        async with open_sink(Webhook(server.url, "alertmanager"), position):
            pass
    assert server.accepted[-1][0]["endsAt"] == format_rfc3339(restart_time)
