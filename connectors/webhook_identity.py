"""The identity of a webhook, by which it finds its position in a checkpoint after a restart."""

import hashlib
from typing import Any

import httpx
import msgspec

type WebhookIdentity = dict[str, str | None]


def build_identity(name: str | None, url: httpx.URL, options: Any) -> WebhookIdentity:
    """Return the identity to store. `url` is a credential, so only digests of it are included."""
    return {
        "name": name,
        "host": _compute_digest(url.netloc),
        "path": _compute_digest(url.raw_path),
        "options": _compute_digest(options),
    }


def rank_identity(identity: WebhookIdentity, stored: WebhookIdentity) -> int | None:
    """Rank the match of `identity` with `stored`, as `Webhook.rank_position` describes."""
    equal_fields = {field for field, value in stored.items() if value == identity[field]}
    are_both_named = identity["name"] and stored.get("name")
    if are_both_named and "name" in equal_fields:
        return 4
    if {"host", "path"} <= equal_fields:
        return 3 if "options" in equal_fields else 2
    return None if are_both_named else int({"path", "options"} <= equal_fields)


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]
