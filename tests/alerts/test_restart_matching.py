"""Which webhook sends the pending alerts, after the webhooks of a run have changed."""

import contextlib
import json

import pytest

import streamts as st
from streamts.connectors import CSVSink, Webhook
from streamts.runtime.sinks import SinkGroup
from tests.alerts.helpers import (
    MockHTTPServer,
    build_rows,
    open_sink,
    reserve_closed_port,
    run_async,
    write_rows,
)


@contextlib.asynccontextmanager
async def open_webhooks(specifications, servers, position, grace):
    """Open a webhook for each specification: "host/path", or "host/path name"."""
    webhooks = []
    for specification in specifications:
        address, _, name = specification.partition(" ")
        host, path = address.split("/")
        webhooks.append(Webhook(f"{servers[host].url}/{path}", name=name or None, grace=grace))
    async with open_sink(SinkGroup(webhooks), position) as group:
        yield group, webhooks


async def restart_webhooks(before, after, is_version_1=False):
    """Leave one alert pending in each of `before`, and return where `after` sends each."""
    async with contextlib.AsyncExitStack() as stack:
        servers = {host: await stack.enter_async_context(MockHTTPServer()) for host in "abcd"}
        for server in servers.values():
            server.get_status = lambda post: 503
        async with open_webhooks(before, servers, None, grace=0.01) as (group, webhooks):
            for specification, webhook in zip(before, webhooks, strict=True):
                await write_rows(webhook, build_rows([1], key=specification))
            positions = json.loads(json.dumps(await group.commit()))
        assert "/ops" not in json.dumps([position["identity"] for position in positions.values()])
        for position in positions.values() if is_version_1 else ():
            del position["identity"]
        destinations = {}
        for host, server in servers.items():
            server.get_status = lambda post, host=host: (
                destinations.setdefault(post.body["key"], []).append(host + post.path) or 200
            )
        async with open_webhooks(after, servers, positions, grace=30):
            pass
    return destinations


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (["a/ops"], ["b/ops"], ["b/ops"]),
        (["a/ops"], ["b/other"], ["b/other"]),
        (["a/ops"], ["c/new", "b/ops"], ["b/ops"]),
        (["a/ops", "b/ops"], ["b/ops", "c/ops"], ["c/ops", "b/ops"]),
        (["a/ops", "a/dev"], ["b/dev", "b/ops"], ["b/ops", "b/dev"]),
        (["a/ops", "a/dev"], ["a/dev", "a/ops"], ["a/ops", "a/dev"]),
        (["a/ops", "a/dev"], ["a/dev"], [None, "a/dev"]),
        (["a/ops", "b/dev"], ["a/token", "b/dev"], ["a/token", "b/dev"]),
        (["a/ops", "b/dev"], ["c/new", "b/dev"], [None, "b/dev"]),
        (["a/ops", "b/ops"], ["c/ops", "d/ops"], [None, None]),
        (["a/ops x", "b/ops y"], ["c/new y", "d/new x"], ["d/new", "c/new"]),
        (["a/ops x"], ["b/ops y"], [None]),
        (["a/ops", "b/dev"], ["a/ops x", "b/dev y"], ["a/ops", "b/dev"]),
    ],
)
@run_async
async def test_pending_alerts_follow_their_webhook(before, after, expected, caplog):
    destinations = await restart_webhooks(before, after)
    assert destinations == {old: [new] for old, new in zip(before, expected, strict=True) if new}
    assert caplog.text.count("matches no sink") == expected.count(None)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["a/ops", "a/dev", "b/ops"], ["a/ops", "a/dev", "b/ops"]),
        (["a/ops"], ["b/ops"]),
    ],
)
@run_async
async def test_version_1_positions_are_matched(before, after):
    destinations = await restart_webhooks(before, after, is_version_1=True)
    assert destinations == {old: [new] for old, new in zip(before, after, strict=True)}


@run_async
async def test_run_sends_pending_alerts_to_corrected_host(tmp_path):
    async def run_graph(url, grace):
        graph = st.Graph(every="1s")
        graph.output(too_high=graph.input("a") > 90)
        sinks = [CSVSink(tmp_path / "rows.csv"), Webhook(url, when="too_high", grace=grace)]
        ticks = st.read_ticks({"time": ["2024-01-31"], "a": [95.0]})
        async with graph.stream(ticks, sinks=sinks, checkpoint=tmp_path / "state") as run:
            await run.wait()

    with reserve_closed_port() as wrong_url:
        await run_graph(wrong_url, grace=0.01)
    async with MockHTTPServer() as server:
        await run_graph(server.url, grace=30)
    assert [alert["name"] for alert in server.accepted] == ["too_high"]
