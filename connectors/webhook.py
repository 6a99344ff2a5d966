"""A sink that posts alerts to an HTTP endpoint."""

import asyncio
import contextlib
import itertools
import logging
import re
import ssl
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import pyarrow as pa

from streamts.connectors.alert_formats import ALERT_FORMATS
from streamts.connectors.alertmanager import POLL_INTERVAL, AlertTracker
from streamts.connectors.backoff import Backoff, parse_seconds
from streamts.connectors.events import AlertBody, ConditionDetector, Transition, build_body
from streamts.connectors.http_endpoint import HTTPEndpoint, Response
from streamts.connectors.reconnect import TransientError
from streamts.connectors.redact import redact_url
from streamts.connectors.retrying_sink import RetryingSink
from streamts.connectors.webhook_identity import build_identity, rank_identity
from streamts.durations import Duration
from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_choice
from streamts.runtime.alerts.detector import convert_feed_alert
from streamts.runtime.alerts.event import AlertEvent
from streamts.runtime.alerts.feed_alert import FeedAlert

logger = logging.getLogger("streamts")

INVALID_BODY_STATUSES = 400, 413, 422  # a retry of the same request cannot succeed
LABEL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Webhook(RetryingSink[AlertBody]):
    """A sink that posts an alert for each operator event, condition and feed alert.

    Delivery is in order and at least once. Writing never waits for the endpoint.

    Parameters
    ----------
    url : str
        The http:// or https:// URL to post to. Logs show only its scheme, host and port.
    format : {"plain", "slack", "alertmanager"}, default "plain"
        The format of the request body.
    when : str or sequence of str, default ()
        Columns that raise an alert each time they change to true.
    feed_alerts : bool, default True
        Whether to post an alert when a feed has a fault or recovers.
    send_resolved : bool, default True
        Whether the plain and Slack formats post the end of an operator's alert.
    labels : mapping of str to str, optional
        Labels for every alert. They are part of the alert's ID.
    headers : mapping of str to str, optional
        Additional request headers.
    tls : ssl.SSLContext, optional
        The TLS context. By default httpx's certificate authorities are trusted.
    timeout : float or duration, default "10s"
        The timeout of one request.
    backoff : Backoff, optional
        The retry policy. The default is `Backoff()`.
    capacity : int, default 10,000
        The maximum number of pending alerts. Further alerts are dropped, counted and logged.
    grace : float or duration, default "5s"
        How long closing waits for pending alerts.
    name : str, optional
        The name in logs and checkpoints. The default is derived from `url`. A webhook with a name
        keeps its pending alerts across a restart, whichever other arguments change.

    Attributes
    ----------
    pending : int
        The number of undelivered alerts.
    stats : DeliveryStats
        The counters `sent`, `failures` and `dropped`.

    Notes
    -----
    HTTP 400, 410, 413 and 422, and 403 and 404 from Slack, drop the post and count in
    `stats.dropped`. Other failures are retried, after any `Retry-After` of up to an hour. Redirects
    are not followed. `HTTP_PROXY`, `HTTPS_PROXY` and `ALL_PROXY` may name an HTTP or SOCKS5 proxy,
    and `NO_PROXY` may list domains, addresses and networks.

    "plain" posts `AlertEvent.to_dict()` and `labels`, with the alert's values in `context` and the
    whole row in `values`. The `Idempotency-Key` header is the ID, followed by "-resolved" at the
    alert's end. A feed's recovery is a separate alert, `feed_resumed`.

    "slack" posts escaped plain text, at most once a second, with up to 20 alerts per post.

    "alertmanager" posts to `/api/v2/alerts` unless `url` has a path, with the labels `alertname`,
    `id`, `key`, `severity` and `labels`. It is the only format that reports the end of a `when`
    condition. An active alert is repeated every minute with `endsAt` five minutes ahead, so it
    survives a restart of under four minutes. Every alert fires for longer than the longest
    `group_wait` or `group_interval` of any route, so that Alertmanager notifies of it.

    Examples
    --------
    >>> Webhook("https://hooks.example.com/services/secret", format="slack").name
    'webhook https://hooks.example.com'
    """

    def __init__(
        self,
        url: str,
        format: Literal["plain", "slack", "alertmanager"] = "plain",
        *,
        when: str | Sequence[str] = (),
        feed_alerts: bool = True,
        send_resolved: bool = True,
        labels: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        tls: ssl.SSLContext | None = None,
        timeout: float | Duration = "10s",
        backoff: Backoff | None = None,
        capacity: int = 10_000,
        grace: float | Duration = "5s",
        name: str | None = None,
    ) -> None:
        super().__init__(name or f"webhook {redact_url(url)}", capacity, backoff, grace)
        self._format = ALERT_FORMATS[validate_choice("format", format, ALERT_FORMATS)]
        timeout = parse_seconds("timeout", timeout)
        self._endpoint = HTTPEndpoint(url, self._format.default_path, headers or {}, tls, timeout)
        self._condition_columns = [when] if isinstance(when, str) else list(when)
        self._has_feed_alerts, self._sends_resolved = feed_alerts, send_resolved
        self._includes_row = format == "plain"
        self._labels = _validate_labels(labels or {})
        self._tracker = AlertTracker(self._capacity) if format == "alertmanager" else None
        options = [format, sorted(self._condition_columns), self._labels]
        self._identity = build_identity(name, self._endpoint.url, options)
        # After a batch is rejected, this many alerts are posted singly to isolate the invalid one.
        self._unbatched_count = 0
        self._next_post_time = 0.0

    def rank_position(self, position: Any) -> int | None:
        """Rank the evidence that this webhook stored `position`, when a run restarts.

        Parameters
        ----------
        position : object
            The position of any sink in the checkpoint.

        Returns
        -------
        int or None
            4 for the same explicit name, 2 or 3 for the same URL, 1 if only the host differs, 0 for
            any other webhook's position, and None if this webhook cannot have stored it.
        """
        if not (isinstance(position, dict) and {"waiting", "raised"} <= position.keys()):
            return None
        return rank_identity(self._identity, position.get("identity", {}))  # absent in version 1

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        active_conditions = position["raised"] if position else ()
        self._detector = ConditionDetector(schema, self._condition_columns, active_conditions)
        self._new_alerts: list[tuple[str, AlertEvent]] = []  # ("operator", alert), for example
        if self._tracker:
            self._tracker.restore(position or {}, self._detector.active_conditions)
            # A condition with no stored alert cannot be repeated, so it must be raised again.
            self._detector.active_conditions &= self._tracker.get_standing_conditions()
        await self._endpoint.open()
        await super().open(schema, position)

    async def write_alert(self, alert: AlertEvent) -> None:
        if alert.source is None:  # `alert` receives those of the feeds
            self._new_alerts.append(("operator", alert))
            if alert.row is None:
                self._enqueue_new_alerts()

    async def write(self, batch: pa.RecordBatch) -> None:
        if conditions := self._detector.find_alerts(batch):
            self._new_alerts += [("condition", alert) for alert in conditions]
            self._new_alerts.sort(key=lambda item: item[1].time)
        self._enqueue_new_alerts()

    async def alert(self, alert: FeedAlert) -> None:
        if self._has_feed_alerts:
            self._new_alerts.append(("feed", convert_feed_alert(alert)))
            self._enqueue_new_alerts()

    async def commit(self) -> Any:
        position = await super().commit()
        position["raised"] = [list(pair) for pair in self._detector.active_conditions]
        position["identity"] = self._identity
        return position | (self._tracker.get_position() if self._tracker else {})

    async def close(self) -> None:
        try:
            if self._sender:
                self._enqueue_due_alerts()
            await super().close()
        finally:
            await self._endpoint.close()

    def _convert_alert(self, kind: str, alert: AlertEvent) -> Transition:
        """Return the transition of `alert`. Its end has a body unless the tracker resolves it."""
        posts_end = kind == "feed" or (kind == "operator" and self._sends_resolved)
        is_firing = alert.state == "firing"
        is_posted = is_firing or (posts_end and not self._tracker)
        body = build_body(alert, self._labels, self._includes_row) if is_posted else None
        if is_firing and alert.end is not None:
            return Transition(body)
        return Transition(body, (kind, alert.source or alert.name, alert.key))

    def _enqueue_new_alerts(self) -> None:
        self._check_sender()
        if not self._new_alerts:
            return
        transitions = [self._convert_alert(*item) for item in self._new_alerts]
        self._new_alerts.clear()
        if self._tracker:
            transitions = [item for item in transitions if self._tracker.apply_transition(item)]
        alerts = [alert for alert, _ in transitions if alert]
        free_capacity = max(self._capacity - self.pending, 0)
        for alert in alerts[:free_capacity]:
            self._enqueue_message(alert)
        if dropped := alerts[free_capacity:]:
            self.stats.dropped += len(dropped)
            template = "%s: the queue is full; dropped %d alerts, starting with %s"
            logger.error(template, self.name, len(dropped), dropped[0]["id"])

    def _enqueue_due_alerts(self) -> None:
        """Enqueue the repeats and resolutions that are due, as far as `capacity` allows."""
        if self._tracker:
            due_alerts = self._tracker.find_due_alerts(self._pending_messages)
            for alert in due_alerts[: max(self._capacity - self.pending, 0)]:
                self._enqueue_message(alert)

    async def _send_messages(self) -> None:
        next_poll_time = 0.0
        while True:
            if time.monotonic() >= next_poll_time:
                self._enqueue_due_alerts()
                next_poll_time = time.monotonic() + POLL_INTERVAL
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_INTERVAL if self._tracker else None):
                    await self._wait_for_messages()
            if self._pending_messages:
                await asyncio.sleep(self._next_post_time - time.monotonic())
                try:
                    await self._post_alerts()
                finally:
                    self._next_post_time = time.monotonic() + self._format.min_interval

    async def _post_alerts(self) -> None:
        """Post the oldest pending alerts. Raise `TransientError` if a retry may succeed."""
        batch_size = 1 if self._unbatched_count else self._format.max_alerts
        alerts = list(itertools.islice(self._pending_messages, batch_size))
        if self._tracker:
            await self._tracker.update_timing(self._endpoint)
            alerts = self._tracker.add_times(alerts)
        headers = _build_idempotency_header(alerts[0]) if self._format.max_alerts == 1 else {}
        body = msgspec.json.encode(self._format.build_body(alerts))
        response = await self._endpoint.send_request("POST", content=body, headers=headers)
        if response.status in INVALID_BODY_STATUSES and len(alerts) > 1:
            self._unbatched_count = len(alerts)
            return
        if response.is_success:
            self._mark_delivered(len(alerts))
        else:
            self._handle_failure(alerts, response)
        self._unbatched_count = max(self._unbatched_count - 1, 0)
        if self._tracker:
            self._tracker.mark_posted(alerts)

    def _handle_failure(self, alerts: list[AlertBody], response: Response) -> None:
        reason = self._endpoint.describe_response(response)
        if response.status not in INVALID_BODY_STATUSES + self._format.refusal_statuses:
            raise TransientError(reason, response.retry_after)
        ids = ", ".join(alert["id"] for alert in alerts)
        logger.error("%s: %s; dropped the refused alerts %s", self.name, reason, ids)
        self.stats.dropped += len(alerts)
        self._dequeue_messages(len(alerts))


def _build_idempotency_header(alert: AlertBody) -> dict[str, str]:
    """The end of an operator's alert has the ID of its start, but is another request."""
    is_end = alert.get("state") == "resolved" and not alert["source"]
    return {"Idempotency-Key": alert["id"] + "-resolved" * is_end}


def _validate_labels(labels: Mapping[str, str]) -> dict[str, str]:
    for name, value in labels.items():
        if not (LABEL_NAME.fullmatch(name) and isinstance(value, str)):
            raise ArgumentError("labels", "strings with names such as team_1", {name: value})
    return dict(labels)
