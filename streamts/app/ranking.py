"""The ranking of symbols by the monitor's latest rows, for the terminal and the dashboard."""

import math
from collections import Counter
from collections.abc import Sequence

from streamts.app.cli.views.findings import OutputRow
from streamts.app.report.inference import (
    adjust_holm,
    compute_interval_pvalue,
    compute_peak_excess_pvalue,
)
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL
from streamts.operators.leadlag.tick_result import TickLeadLagResult

LEAD_COLUMNS = [f"lead_{field}" for field in TickLeadLagResult._fields]


def evaluate_pairs(rows: Sequence[OutputRow], lag_count: int) -> list[tuple[bool, bool]]:
    """Return (is related, has a leader) for each pair's row, corrected for the number of pairs."""
    leads = [_read_lead(row) for row in rows]
    related_pvalues = adjust_holm([lead.pvalue for lead in leads])
    lead_pvalues = adjust_holm([_compute_lead_pvalue(lead, lag_count) for lead in leads])
    return [
        (related_pvalue <= SIGNIFICANCE_LEVEL, lead_pvalue <= SIGNIFICANCE_LEVEL)
        for related_pvalue, lead_pvalue in zip(related_pvalues, lead_pvalues, strict=True)
    ]


def rank_symbols(
    symbols: Sequence[str], orders: list[tuple[str, str]]
) -> list[tuple[str, int, int]]:
    """Rank by the (leader, follower) `orders`, as (symbol, count led, count followed)."""
    leads, follows = (Counter(order[side] for order in orders) for side in (0, 1))
    order = sorted(symbols, key=lambda name: (follows[name] - leads[name], -leads[name]))
    return [(name, leads[name], follows[name]) for name in order]


def _read_lead(row: OutputRow) -> TickLeadLagResult:
    """Return the lead columns of `row`, with NaN for null."""
    values = map(row.get, LEAD_COLUMNS)
    return TickLeadLagResult._make(math.nan if value is None else value for value in values)


def _compute_lead_pvalue(lead: TickLeadLagResult, lag_count: int) -> float:
    """Test the null hypothesis "unrelated, or related at lag 0", corrected for `lag_count` lags."""
    if not (lead.pvalue <= SIGNIFICANCE_LEVEL and lead.leader):
        return 1.0
    if lead.low % 0.5 or lead.high % 0.5:  # on bars, the bounds are multiples of half a bar
        return max(lead.pvalue, compute_interval_pvalue(lead))
    return min(max(lead.pvalue, lag_count * compute_peak_excess_pvalue(lead, lag_count)), 1.0)
