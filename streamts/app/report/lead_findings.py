"""Sentences that describe who leads, on which clock, and how that changed."""

import math
from collections.abc import Iterator

from streamts.app.formatting import format_list, format_pvalue
from streamts.app.report.aligned_series import AlignedSample, format_report_time
from streamts.app.report.finding import Finding, Significance
from streamts.app.report.pair import PairEstimate
from streamts.app.report.quantities import format_correlation
from streamts.app.report.ranking import Ranking
from streamts.app.report.timeline import Timeline
from streamts.durations import DAY, SECOND
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL
from streamts.runtime.alerts.lead_sentences import (
    LeadChange,
    describe_delays,
    describe_lead,
    describe_shift,
    format_since,
)
from streamts.time_format import format_bars, format_seconds

MAX_LISTED_CHANGES, MAX_LISTED_LEADERS = 3, 5


def format_lead(seconds: float, estimate: PairEstimate, bar_length: int) -> str:
    """Format `seconds` in the unit of the bars, unless `estimate` is from exact timestamps."""
    if estimate.search.curve is None:
        return format_bars(seconds * SECOND / bar_length, bar_length)
    return format_seconds(seconds)


def format_lead_interval(estimate: PairEstimate, bar_length: int) -> str:
    """Format the lead's confidence interval, relative to the series that leads at the peak."""
    lead = estimate.lead
    sign = -1 if lead.seconds < 0 else 1
    bounds = sorted([sign * lead.low_seconds, sign * lead.high_seconds])
    return " to ".join(format_lead(bound, estimate, bar_length) for bound in bounds)


def describe_pair_lead(
    estimate: PairEstimate, sample: AlignedSample, timeline: Timeline
) -> Finding:
    """Describe the whole period's lead, its range of lags, and the lead since its last change."""
    finding, bar_length = _describe_lead(estimate, sample.bar_length), sample.bar_length
    initial, final = (format_bars(n, bar_length) for n in (sample.max_lag, estimate.search.max_lag))
    notes = []
    if initial != final:
        notes.append(
            f"It could lie beyond {initial}, so the search had to raise max_lag to {final}."
        )
    if estimate.lead.beyond_range:
        notes.append(f"The interval reaches {final}, so the lead may be longer: raise max_lag.")
    if timeline.current_lead:
        start_time, lead = timeline.current_lead
        if lead.significant and not lead.low_seconds <= estimate.lead.seconds <= lead.high_seconds:
            text = describe_lead(*estimate.names, lead.seconds) if lead.leader else "neither leads"
            notes.append(
                f"That is over the whole period: {format_since(start_time, bar_length)}, {text}."
            )
    return finding._replace(detail=" ".join([finding.detail, *notes]))


def _describe_lead(estimate: PairEstimate, bar_length: int) -> Finding:
    lead, (first, second) = estimate.lead, estimate.ordered_names
    max_lag = format_bars(estimate.search.max_lag, bar_length)
    lag = format_lead(abs(lead.seconds), estimate, bar_length)
    names, corr = format_list(estimate.names), format_correlation(lead.corr)
    if math.isnan(lead.corr):
        detail = "One of them doesn't move while the other is ticking."
        return Finding(
            f"No lead between {names} can be measured.", detail, Significance.DESCRIPTIVE
        )
    if not lead.significant:
        detail = (
            f"Within {max_lag} either way, the strongest correlation is {corr}, "
            f"which is not significant among so many lags ({format_pvalue(lead.pvalue)})."
        )
        if lead.lag == 0 and estimate.fine.corr.pvalue <= SIGNIFICANCE_LEVEL:
            detail = "Their correlation peaks at lag 0, but too faintly to rule one out."
        headline = f"No lead between {names} can be established."
        return Finding(headline, detail, Significance.NOT_SIGNIFICANT)
    interval = format_lead_interval(estimate, bar_length)
    if not lead.leader:
        peak = f"with {first} {lag} ahead" if lead.seconds else "at lag 0"
        bound = f"the 95% interval, {interval}, includes no lead at all"
        if estimate.search.curve is None and lead.high - lead.low <= 1:
            bound = f"any lead is too short to show in bars of {format_bars(1, bar_length)}"
        headline = f"Neither {estimate.names[0]} nor {estimate.names[1]} measurably leads."
        related = f"They are related ({format_pvalue(lead.pvalue)})"
        detail = f"{related}. Their correlation peaks {peak}, and {bound}."
        return Finding(headline, detail, Significance.NOT_SIGNIFICANT)
    detail = (
        f"The 95% interval is {interval}. At that lag their moves correlate at {corr} "
        f"({format_pvalue(lead.pvalue)}), against {format_correlation(lead.instant_corr)} "
        "at lag 0."
    )
    if lead.corr < 0:
        detail += f" {second} follows in the opposite direction."
    if bar_length >= DAY and abs(lead.lag) == 1:
        detail += " Closes taken at different hours can give a lead of one bar by themselves."
    return Finding(f"{first} leads {second} by about {lag}.", detail, Significance.SIGNIFICANT)


def describe_clocks(sample: AlignedSample, estimates: list[PairEstimate]) -> Iterator[Finding]:
    """Yield a comparison of the leaders on timestamps and on times of receipt, if both exist."""
    receipt_leads = [(e, e.receipt_lead) for e in estimates if e.receipt_lead]
    if not receipt_leads:
        return
    differing, clauses = 0, []
    for estimate, lead in receipt_leads:
        differing += estimate.find_leader(lead) != estimate.find_leader(estimate.lead)
        if estimate.find_leader(lead):
            clauses.append(describe_lead(*estimate.names, lead.seconds))
    delays = {series.name: series.ticks.compute_median_delay() for series in sample.series}
    delays = {name: delay for name, delay in delays.items() if not math.isnan(delay)}
    yield Finding(
        "Who leads depends on the clock." if differing else "Both clocks agree on who leads.",
        f"On receipt times, {format_list(clauses) or 'no lead is measurable'}. "
        f"The median latency from timestamp to receipt is: {describe_delays(delays)}.",
        Significance.DESCRIPTIVE,
    )


def describe_lead_changes(
    changes: list[LeadChange], estimate: PairEstimate, bar_length: int
) -> Finding:
    if not changes:
        detail = "The drift detector ran through the period and raised no alert."
        return Finding("No change in the lead was detected.", detail, Significance.NOT_SIGNIFICANT)
    sentences = []
    for change in changes[-MAX_LISTED_CHANGES:]:
        old, new = (
            format_lead(x, estimate, bar_length) for x in (change.old_seconds, change.new_seconds)
        )
        sentences += [
            f"By {format_report_time(change.time, bar_length)} it had gone from {old} to "
            f"{'no relationship' if math.isnan(change.new_seconds) else new}.",
            describe_shift(*estimate.names, change, bar_length),
        ]
    count = "once" if len(changes) == 1 else f"{len(changes)} times"
    detail = " ".join([*sentences, f"Positive means that {estimate.names[0]} is ahead."])
    return Finding(f"The lead changed {count}.", detail, Significance.SIGNIFICANT)


def describe_leaders(ranking: Ranking, sample: AlignedSample) -> Iterator[Finding]:
    leads = [test.estimate for test in ranking.pair_tests if test.has_lead]
    if not leads:
        yield Finding(
            "No series can be shown to lead another.",
            f"Within {format_bars(sample.max_lag, sample.bar_length)} either way, no lead is "
            f"significant once the {len(ranking.pair_tests)} pairs are allowed for.",
            Significance.NOT_SIGNIFICANT,
        )
    for entry in [entry for entry in ranking.entries if entry.leads][:MAX_LISTED_LEADERS]:
        followers = [
            _describe_follower(estimate, sample.bar_length)
            for estimate in leads
            if estimate.ordered_names[0] == entry.name
        ]
        detail = f"It is ahead of {format_list(followers)}"
        detail += f", and follows {format_list(entry.follows) or 'none'}."
        count, other_count = len(followers), len(sample.series) - 1
        scope = "all the others" if count == other_count else f"{count} of the other {other_count}"
        yield Finding(f"{entry.name} leads {scope}.", detail, Significance.SIGNIFICANT)


def _describe_follower(estimate: PairEstimate, bar_length: int) -> str:
    lag = format_lead(abs(estimate.lead.seconds), estimate, bar_length)
    return f"{estimate.ordered_names[1]} by {lag}" + " or more" * estimate.lead.beyond_range
