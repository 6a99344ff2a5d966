import json
import re
import time
from datetime import datetime

import pytest

import streamts as st
from streamts.connectors import Webhook
from tests.alerts.helpers import (
    SCHEMA,
    MockHTTPServer,
    build_rows,
    get_sizes,
    open_sink,
    run_async,
    wait_until,
    write_rows,
)
from tests.formats import connector_cases


async def collect_requests(batch, **options):
    async with (
        MockHTTPServer() as endpoint,
        open_sink(Webhook(endpoint.url, **options), None, batch.schema) as webhook,
    ):
        await write_rows(webhook, batch)
        await wait_until(lambda: not webhook.pending)
    return endpoint.posts


@run_async
async def test_posts_each_event_with_its_row():
    options = {"labels": {"site": "north"}, "headers": {"Authorization": "Bearer t"}}
    [post] = await collect_requests(build_rows([0, 1, 0]), **options)
    assert post.body == {
        "id": post.headers["idempotency-key"],
        "name": "jump",
        "time": "2023-11-14T22:13:21.000000000Z",
        "key": "pump",
        "values": {"jump_fired": True, "size": 1.0},
        "labels": {"site": "north"},
        "state": "firing",
        "severity": "warning",
        "message": "jump fired for pump: size 1",
        "context": {"size": 1.0},
        "start": "2023-11-14T22:13:21.000000000Z",
        "end": "2023-11-14T22:13:21.000000000Z",
        "source": None,
    }
    assert post.headers["authorization"] == "Bearer t"
    assert post.headers["content-type"] == "application/json"


@run_async
async def test_detects_operator_events_in_graph_output():
    graph = st.Graph(every="1s")
    graph.output(dip=st.SubsequenceDTW([2, 0, 2], band=0, max_cost=0.1)(graph.input("a")))
    values = [1.0, 2.0, 3.0, 9.0, 4.0, 9.0, 10.0, 11.0, 12.0, 13.0]
    ticks = {"time": [n * 10**9 for n in range(10)], "key": ["a"] * 10, "value": values}
    [post] = await collect_requests(graph.run(ticks).combine_chunks().to_batches()[0])
    assert (post.body["name"], post.body["key"]) == ("dip", None)
    assert (post.body["values"]["dip_start"], post.body["values"]["dip_end"]) == (3, 5)


@pytest.mark.parametrize("send_resolved", [True, False])
@run_async
async def test_posts_start_and_end_of_alert_in_order_with_conditions(send_resolved):
    graph = st.Graph(every="1s")
    a = graph.input("a")
    graph.output(hot=st.Alert(severity="critical")(a > 2, level=a), low=a < 1)
    ticks = {"time": [n * 10**9 for n in range(4)], "key": ["a"] * 4, "value": [0, 3, 2, 0]}
    async with MockHTTPServer() as endpoint:
        webhook = Webhook(endpoint.url, when="low", send_resolved=send_resolved)
        async with graph.stream(ticks, sinks=webhook) as run:
            await run.wait()
    first, *posts, last = endpoint.posts
    assert first.body["message"] == last.body["message"] == "low has become true"
    for post, alert in zip(posts, run.recent_alerts[: 1 + send_resolved], strict=True):
        body = dict(post.body)
        assert body.pop("values")["hot_level"] == alert.values["level"]
        body["values"] = body.pop("context")
        assert body == alert.to_dict() | {"labels": {}}
    assert len({post.headers["idempotency-key"] for post in endpoint.posts}) == len(endpoint.posts)


@pytest.mark.parametrize("format", ["slack", "alertmanager"])
@run_async
async def test_formats_alerts_of_older_checkpoint(format):
    position = connector_cases.load_position("webhook")
    async with MockHTTPServer() as endpoint, open_sink(Webhook(endpoint.url, format), position):
        pass
    assert "level for pump at 2023-11-14T22:13:20Z" in json.dumps(endpoint.accepted)


@run_async
async def test_alert_id_is_independent_of_values():
    async def collect_ids(batch, **options):
        return [post.body["id"] for post in await collect_requests(batch, **options)]

    first = await collect_ids(build_rows([1, 1], sizes=[0.3, 0.3]))
    assert await collect_ids(build_rows([1, 1], sizes=[0.1 + 0.2] * 2)) == first
    others = await collect_ids(build_rows([1], key="fan")) + await collect_ids(
        build_rows([1]), labels={"site": "south"}
    )
    assert len({*first, *others}) == 4


@run_async
async def test_condition_alerts_on_rising_edge_per_key_across_restart():
    async with MockHTTPServer() as endpoint:
        async with open_sink(Webhook(endpoint.url, when="size")) as webhook:
            await write_rows(webhook, build_rows([0] * 6, "a", [0, 1, None, 2, 0, 3]))
            await wait_until(lambda: not webhook.pending)
            position = json.loads(json.dumps(await webhook.commit()))
        async with open_sink(Webhook(endpoint.url, when="size"), position) as webhook:
            await write_rows(webhook, build_rows([0, 0], ["a", "b"], [4, 5], first=6))
            await wait_until(lambda: not webhook.pending)
    assert get_sizes(endpoint.accepted) == [1, 3, 5]


@run_async
async def test_slack_format_escapes_and_batches_alerts():
    posts = await collect_requests(build_rows([1] * 25, key="<!channel>\n& *b*"), format="slack")
    assert [len(post.body["text"].splitlines()) for post in posts] == [20, 5]
    assert posts[0].body["mrkdwn"] is False
    assert re.fullmatch(
        r"\[warning\] jump for (&lt;!channel&gt; &amp; \*b\*) at 2023-11-14T22:13:20Z: "
        r"jump fired for \1: size 0 \(size=0\) \[\w{32}\]",
        posts[0].body["text"].splitlines()[0],
    )


@run_async
async def test_alertmanager_format_uses_labels_and_annotations():
    [post] = await collect_requests(
        build_rows([0, 1]), format="alertmanager", labels={"severity": "page"}
    )
    [alert] = post.body
    assert post.path == "/api/v2/alerts"
    assert len(alert["labels"].pop("id")) == 32
    # This server has no status, so the alert outlasts Alertmanager's default group_interval.
    assert 300 < datetime.fromisoformat(alert.pop("endsAt")).timestamp() - time.time() < 340
    assert alert == {
        "labels": {"alertname": "jump", "key": "pump", "severity": "page"},
        "annotations": {"size": "1", "summary": "jump fired for pump: size 1"},
        "startsAt": "2023-11-14T22:13:21.000000000Z",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "127.0.0.1/secret"}, "url must be"),
        ({"url": "http://127.0.0.1:secret"}, "url must be"),
        ({"format": "teams"}, "format must be one of 'plain'"),
        ({"headers": {"X-Key": "secret\r\nX-More: 1"}}, "headers must be single lines"),
        ({"labels": {"a b": "c"}}, "labels must be.*'a b'"),
        ({"capacity": 0}, "capacity must be"),
    ],
)
def test_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message) as raised:
        Webhook(**{"url": "http://127.0.0.1"} | options)
    assert "secret" not in str(raised.value)


@run_async
async def test_rejects_unknown_condition_column():
    with pytest.raises(ValueError, match=r"from \['jump_fired', 'size'\], got \['hot'\]"):
        await Webhook("http://127.0.0.1", when="hot").open(SCHEMA)
