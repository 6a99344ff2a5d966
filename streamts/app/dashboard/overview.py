"""The market overview: who leads whom, the ranking, and the shares of price discovery."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from streamts.app.dashboard.health import InputHealth
from streamts.app.price_discovery import PriceDiscovery
from streamts.app.ranking import LEAD_COLUMNS, evaluate_pairs, rank_symbols

LEAD_RESULT_COLUMNS = ["corr", *LEAD_COLUMNS]
CLOCK_COLUMNS = ["receipt_lead_seconds", "a_delay_seconds", "b_delay_seconds"]

type Row = Mapping[str, float]


def build_overview(
    pairs: Mapping[str, tuple[str, str]],
    rows: Mapping[str, Row],
    lag_count: int,
    inputs: Mapping[str, InputHealth],
    discoveries: list[PriceDiscovery],
    alert_counts: Counter[str],
) -> dict[str, Any]:
    """Return the document behind /ranking.json. `pairs`, `rows` and `alert_counts` are by key.

    The pairs of a stale symbol keep their last result, but do not count in the ranking.
    """
    stale = {name for name, health in inputs.items() if health.is_stale}
    relations = evaluate_pairs([rows[key] for key in pairs], lag_count)
    entries, details = [], dict[str, dict[str, float]]()
    for (key, (a, b)), (is_related, has_leader) in zip(pairs.items(), relations, strict=True):
        row = rows[key]
        if len(pairs) == 1:  # there is no multiple testing to correct for
            is_related = row["lead_significant"] == 1
            has_leader = is_related and abs(row["lead_leader"]) == 1
        entry = _describe_pair(a, b, row, is_related, has_leader)
        is_stale = a in stale or b in stale
        entries.append({"key": key, **entry, "stale": is_stale, "alerts": alert_counts[key]})
        for side, name in (("a", a), ("b", b)):
            delay = row.get(f"{side}_delay_seconds", math.nan)
            details.setdefault(name, {"price": row[f"{side}_price"], "delay_seconds": delay})
    orders = [(e["leader"], e["follower"]) for e in entries if e["leader"] and not e["stale"]]
    ranking = sorted(rank_symbols(list(details), orders), key=lambda rank: rank[0] in stale)
    return {
        "time": max((row["time"] for row in rows.values()), default=None),
        "ranking": [
            {"symbol": name, "leads": lead_count, "follows": follow_count, "stale": name in stale}
            | details[name]
            | {"age_seconds": inputs[name].age if name in inputs else None}
            for name, lead_count, follow_count in ranking
        ],
        "pairs": entries,
        "price_discovery": [
            {"symbol": name, "group": group, "share": share, "low": low, "high": high}
            for group, found in enumerate(discoveries)
            for name, share, low, high, _ in zip(
                found.names, *(list(map(float, v)) for v in found.shares), strict=True
            )
        ],
    }


def _describe_pair(a: str, b: str, row: Row, is_related: bool, has_leader: bool) -> dict[str, Any]:
    leader, follower = (a, b) if row["lead_leader"] > 0 else (b, a)
    state = "leads" if has_leader else "related" if is_related else "unrelated"
    return {
        "a": a,
        "b": b,
        "state": "warming_up" if math.isnan(row["lead_seconds"]) else state,
        "leader": leader if has_leader else None,
        "follower": follower if has_leader else None,
        "lead_seconds": row["lead_seconds"],
        "lead_low_seconds": row["lead_low_seconds"],
        "lead_high_seconds": row["lead_high_seconds"],
        "lead_beyond_range": row["lead_beyond_range"] == 1,
        "receipt_lead_seconds": row.get("receipt_lead_seconds"),
        "corr": row["corr"],
    }
