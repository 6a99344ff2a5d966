import asyncio
import json
import logging
import ssl

import pytest
import trustme

import streamts as st
from streamts.connectors import Webhook
from streamts.connectors.backoff import Backoff
from streamts.connectors.retrying_sink import RetryingSink
from tests.alerts.helpers import (
    FAST_BACKOFF,
    SCHEMA,
    MockHTTPServer,
    build_rows,
    get_sizes,
    open_sink,
    reserve_closed_port,
    run_async,
    wait_until,
    write_rows,
)


@run_async
async def test_checkpoint_preserves_pending_feed_alerts(tmp_path):
    async def yield_one_tick():
        yield {"time": [0], "key": ["a"], "value": [1.0]}
        await asyncio.Event().wait()

    async def run_until(condition):
        graph = st.Graph(every="1s", idle_after="50ms")
        graph.output(a=graph.input("a"))
        webhook = Webhook(endpoint.url, backoff=FAST_BACKOFF, grace=0.01)
        async with graph.stream(yield_one_tick(), sinks=webhook, checkpoint=tmp_path):
            await wait_until(condition)

    async with MockHTTPServer(lambda post: 503) as endpoint:
        await run_until(lambda: endpoint.posts)
        endpoint.get_status = lambda post: 200
        await run_until(lambda: endpoint.accepted)
    assert endpoint.accepted[0] == endpoint.posts[0].body
    assert endpoint.accepted[0]["name"] == "feed_silent"


@run_async
async def test_retries_in_order_with_same_id():
    statuses = [500, 404, 302, "429 \r\nRetry-After: 1"]
    async with (
        MockHTTPServer(lambda post: statuses.pop(0) if statuses else 200) as endpoint,
        open_sink(Webhook(endpoint.url, backoff=FAST_BACKOFF)) as webhook,
    ):
        await write_rows(webhook, build_rows([1, 1]))
        await wait_until(lambda: not webhook.pending)
    assert get_sizes(endpoint.accepted) == [0, 1]
    assert len({post.body["id"] for post in endpoint.posts[:5]}) == 1
    assert endpoint.posts[4].receive_time - endpoint.posts[3].receive_time >= 0.99
    assert vars(webhook.stats) == {"sent": 2, "failures": 4, "dropped": 0}


@run_async
async def test_unresponsive_endpoint_does_not_block_and_alerts_resume(caplog):
    async with MockHTTPServer(lambda post: None) as endpoint:
        async with open_sink(
            Webhook(endpoint.url, timeout="1h", capacity=3, grace=0.01)
        ) as webhook:
            await write_rows(webhook, build_rows([1]))
            await wait_until(lambda: endpoint.posts)
            await write_rows(webhook, build_rows([1] * 4, first=1))
            position = json.loads(json.dumps(await webhook.commit()))
        assert webhook.stats.dropped == 2
        assert "dropped 2" in caplog.text
        assert "3 unsent" in caplog.text
        endpoint.get_status = lambda post: 200
        async with open_sink(Webhook(endpoint.url, grace="1min"), position):
            pass
    assert get_sizes(endpoint.accepted) == [0, 1, 2]
    assert endpoint.accepted[0] == endpoint.posts[0].body


@run_async
async def test_retries_after_request_timeout():
    async with (
        MockHTTPServer(lambda post: None) as endpoint,
        open_sink(Webhook(endpoint.url, timeout=0.2, backoff=FAST_BACKOFF, grace=0.01)) as webhook,
    ):
        await write_rows(webhook, build_rows([1]))
        await wait_until(lambda: len(endpoint.posts) >= 2)
        assert webhook.pending == 1


@run_async
async def test_retry_limit_raises():
    with reserve_closed_port() as url:
        webhook = Webhook(url, backoff=Backoff(0.01, retries=1))
        await webhook.open(SCHEMA)
        await write_rows(webhook, build_rows([1]))
        await wait_until(lambda: webhook.stats.failures == 2)
        for call in write_rows(webhook, build_rows([1])), webhook.close():
            with pytest.raises(ConnectionError, match=r"retry limit reached.*cannot connect"):
                await call


@run_async
async def test_drops_only_rejected_alert_of_batch():
    def get_status(post):
        return 400 if any(alert["annotations"]["size"] == "1" for alert in post.body) else 200

    async with (
        MockHTTPServer(get_status) as endpoint,
        open_sink(Webhook(endpoint.url, "alertmanager")) as webhook,
    ):
        await write_rows(webhook, build_rows([1, 1, 1]))
        await wait_until(lambda: not webhook.pending)
    assert [a["annotations"]["size"] for body in endpoint.accepted for a in body] == ["0", "2"]
    assert (webhook.stats.sent, webhook.stats.dropped) == (2, 1)


@run_async
async def test_logs_contain_no_secrets(caplog):
    caplog.set_level(logging.DEBUG)
    statuses = [200, 503]
    async with MockHTTPServer(lambda post: statuses.pop()) as endpoint:
        url = endpoint.url.replace("//", "//me:secret1@") + "/secret2?token=secret3"
        async with open_sink(
            Webhook(url, headers={"X-Key": "secret4"}, backoff=FAST_BACKOFF)
        ) as webhook:
            await write_rows(webhook, build_rows([1]))
            await wait_until(lambda: not webhook.pending)
    assert endpoint.posts[1].path == "/secret2?token=secret3"
    assert endpoint.posts[1].headers["authorization"] == "Basic bWU6c2VjcmV0MQ=="
    assert "HTTP Request: POST" in caplog.text
    assert "secret" not in caplog.text


@run_async
async def test_verifies_certificates(caplog):
    authority, server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(client_context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    async with MockHTTPServer(tls=server) as endpoint:
        for tls, key in (None, "untrusted"), (client_context, "trusted"):
            async with open_sink(Webhook(endpoint.url, tls=tls, grace=0.01)) as webhook:
                await write_rows(webhook, build_rows([1], key))
                await wait_until(lambda: webhook.stats.failures or webhook.stats.sent)
    assert [alert["key"] for alert in endpoint.accepted] == ["trusted"]
    assert "certificate verify failed" in caplog.text


@pytest.mark.parametrize("is_checkpointed", [False, True])
@run_async
async def test_close_drains_slow_service_only_without_checkpoint(is_checkpointed):
    class SlowSink(RetryingSink):
        async def write(self, batch):
            for row in batch.to_pylist():
                self._enqueue_message(row)

        async def _send_messages(self):
            while True:
                await self._wait_for_messages()
                await asyncio.sleep(0.005)
                self._mark_delivered(1)

    async with open_sink(SlowSink("slow", 100, None, grace=0.1)) as sink:
        await sink.write(build_rows([0] * 60))
        if is_checkpointed:
            await sink.commit()
    assert (sink.pending > 0) == is_checkpointed
