"""Pacing, connection reuse and refusals, against a loopback mock of Slack."""

import asyncio
import itertools

import pytest

from streamts.connectors import Webhook
from tests.alerts.helpers import (
    FAST_BACKOFF,
    MockHTTPServer,
    build_rows,
    open_sink,
    run_async,
    wait_until,
    write_rows,
)


@run_async
async def test_posts_once_per_second_on_one_connection():
    responses = [(200, "ok"), (500, "rollup_error")]
    async with (
        MockHTTPServer(lambda post: responses.pop(0) if responses else (200, "ok")) as slack,
        open_sink(Webhook(slack.url, "slack", backoff=FAST_BACKOFF)) as webhook,
    ):
        for second in range(20):
            await write_rows(webhook, build_rows([1], first=second))
            await asyncio.sleep(0.1)
        await wait_until(lambda: not webhook.pending)
    assert sum(len(body["text"].splitlines()) for body in slack.accepted) == 20
    assert min(b.receive_time - a.receive_time for a, b in itertools.pairwise(slack.posts)) >= 0.99
    assert slack.connection_count == 1


@pytest.mark.parametrize(
    ("format", "status", "reason"),
    [
        ("slack", 410, "channel_is_archived"),
        ("slack", 404, "channel_not_found"),
        ("slack", 403, "action_prohibited"),
        ("plain", 410, "this hook was deleted"),
    ],
)
@run_async
async def test_permanent_refusal_is_logged_and_not_retried(format, status, reason, caplog):
    async with (
        MockHTTPServer(lambda post: (status, reason)) as slack,
        open_sink(Webhook(slack.url, format, backoff=FAST_BACKOFF)) as webhook,
    ):
        await write_rows(webhook, build_rows([1]))
        await wait_until(lambda: not webhook.pending)
        slack.get_status = lambda post: 200
        await write_rows(webhook, build_rows([1], first=1))
    assert len(slack.posts) == 2
    assert vars(webhook.stats) == {"sent": 1, "failures": 0, "dropped": 1}
    [error] = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert f"HTTP {status} '{reason}'" in error


@run_async
async def test_logged_reason_contains_no_secrets(caplog):
    def echo_request(post):
        return 410, f"cannot POST {post.path}\nwith {post.headers['authorization']}"

    async with MockHTTPServer(echo_request) as server:
        url, headers = f"{server.url}/secret1?token=secret2", {"Authorization": "Bearer secret3"}
        async with open_sink(Webhook(url, headers=headers)) as webhook:
            await write_rows(webhook, build_rows([1]))
    assert "cannot POST" in caplog.text
    assert "secret" not in caplog.text


@run_async
async def test_stalled_response_body_does_not_repeat_alert():
    async with (
        MockHTTPServer(lambda post: "200 \r\nTransfer-Encoding: chunked") as server,
        open_sink(Webhook(server.url, backoff=FAST_BACKOFF)) as webhook,
    ):
        await write_rows(webhook, build_rows([1]))
    assert len(server.posts) == 1
    assert vars(webhook.stats) == {"sent": 1, "failures": 0, "dropped": 0}
