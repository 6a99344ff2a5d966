"""Sentences that describe an output row of the pair monitor for the symbols `a` and `b`."""

from collections.abc import Mapping
from typing import Any

from streamts.runtime.alerts.lead_sentences import describe_lead
from streamts.time_format import format_seconds

type OutputRow = Mapping[str, Any]


def describe_relationship(a: str, b: str, row: OutputRow, is_related: bool) -> str:
    """Describe `row`, naming a leader only if the confidence interval of the lead excludes 0."""
    if row.get("lead_seconds") is None:
        return "Too few price moves to tell who leads"
    if not is_related:
        return f"No significant link between {a} and {b}"
    if not row["lead_leader"]:
        return f"{a} and {b} are related, with no clear leader"
    return describe_lead(a, b, row["lead_seconds"]) + " or more" * row["lead_at_edge"]


def describe_receipt_lead(a: str, b: str, row: OutputRow) -> str | None:
    """Describe the lead of a related pair on receipt times, if the feeds have them.

    Its interval is taken to be as wide as that on timestamps.
    """
    if (seconds := row.get("receipt_lead_seconds")) is None or not row["lead_significant"]:
        return None
    offset = seconds - row["lead_seconds"]
    if row["lead_low_seconds"] + offset <= 0 <= row["lead_high_seconds"] + offset:
        return "neither clearly leads"
    return describe_lead(a, b, seconds)


def describe_interval(row: OutputRow, has_leader: bool = True) -> str:
    """Format the lead's confidence interval relative to the leader, or to `a` if there is none."""
    sign = row["lead_leader"] * has_leader or 1
    low, high = sorted(sign * row[f"lead_{bound}_seconds"] for bound in ("low", "high"))
    return f"{format_seconds(low)} to {format_seconds(high)}"
