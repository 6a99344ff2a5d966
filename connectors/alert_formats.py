"""The request bodies that a webhook can post: plain JSON, Slack and Alertmanager.

An alert from an older checkpoint has no "state", "severity" or "message".
"""

import html
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from streamts.connectors.events import AlertBody
from streamts.runtime.alerts.messages import format_value

MAX_SLACK_LINE_LENGTH = 1_500  # Slack truncates a message at 40,000 characters


class AlertFormat(NamedTuple):
    build_body: Callable[[list[AlertBody]], Any]
    max_alerts: int  # per request
    default_path: str = "/"  # used if the URL has no path
    min_interval: float = 0.0  # seconds between requests
    refusal_statuses: tuple[int, ...] = (410,)  # the endpoint permanently refuses every request


def _format_values(alert: AlertBody) -> dict[str, str]:
    """Format the non-null scalar values of `alert` for display."""
    return {
        name: format_value(value)
        for name, value in alert["values"].items()
        if value is not None and not isinstance(value, list | bool)
    }


def _format_heading(alert: AlertBody) -> str:
    key = "" if alert["key"] is None else f" for {alert['key']}"
    timestamp = alert["time"].rstrip("0Z").rstrip(".") + "Z"
    return f"{alert['name']}{key} at {timestamp}"


def _build_slack_body(alerts: list[AlertBody]) -> Any:
    lines = []
    for alert in alerts:
        fields = alert["labels"] | _format_values(alert)
        details = ", ".join(f"{name}={text}" for name, text in fields.items() if name != "message")
        severity = f"[{alert['severity']}] " if alert.get("state") == "firing" else ""
        text = f"{alert.get('message', '')} ({details})".removesuffix(" ()")
        line = " ".join(f"{severity}{_format_heading(alert)}: {text}".split())
        lines.append(f"{html.escape(line[:MAX_SLACK_LINE_LENGTH], quote=False)} [{alert['id']}]")
    return {"text": "\n".join(lines), "mrkdwn": False, "unfurl_links": False}


def _build_alertmanager_body(alerts: list[AlertBody]) -> Any:
    """Format `alerts`, to which `AlertTracker.add_times` has added "starts_at" and "ends_at"."""
    return [
        {
            # Alertmanager deduplicates by labels, so the ID merges retries and no distinct alerts.
            "labels": ({"severity": alert["severity"]} if "severity" in alert else {})
            | alert["labels"]
            | {"alertname": alert["name"], "id": alert["id"]}
            | ({} if alert["key"] is None else {"key": str(alert["key"])}),
            "annotations": {
                re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII): value
                for name, value in _format_values(alert).items()
            }
            | {"summary": alert.get("message") or _format_heading(alert)},
            "startsAt": alert["starts_at"],
            "endsAt": alert["ends_at"],
        }
        for alert in alerts
    ]


ALERT_FORMATS = {
    "plain": AlertFormat(lambda alerts: alerts[0], 1),
    # Slack accepts one request per second. Its refusals are action_prohibited or invalid_token
    # (403), channel_not_found (404) and channel_is_archived (410).
    "slack": AlertFormat(_build_slack_body, 20, min_interval=1.0, refusal_statuses=(403, 404, 410)),
    "alertmanager": AlertFormat(_build_alertmanager_body, 64, "/api/v2/alerts"),
}
