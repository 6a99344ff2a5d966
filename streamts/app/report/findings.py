"""Sentences that describe the relationships between series and their statistical significance."""

import math
from collections.abc import Iterator

from streamts.app.formatting import format_list, format_number, format_pvalue
from streamts.app.price_discovery import PriceDiscovery
from streamts.app.report.aligned_series import AlignedSample
from streamts.app.report.analysis import Analysis
from streamts.app.report.finding import Finding, Significance
from streamts.app.report.lead_findings import (
    describe_clocks,
    describe_lead_changes,
    describe_leaders,
    describe_pair_lead,
)
from streamts.app.report.pair import PairAnalysis, PairEstimate
from streamts.app.report.quantities import format_correlation
from streamts.app.report.ranking import Ranking
from streamts.app.report.univariate import UnivariateStats
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL
from streamts.time_format import format_approximate_duration

STRENGTH_THRESHOLDS = (0.7, "strongly"), (0.3, "moderately"), (0.0, "weakly")


def generate_joint_findings(analysis: Analysis) -> Iterator[Finding]:
    """Yield the findings that involve more than one series."""
    sample, pair = analysis.sample, analysis.pair
    if analysis.ranking:
        yield from describe_leaders(analysis.ranking, sample)
        yield from map(_describe_price_discovery, analysis.price_discovery)
        yield from describe_clocks(sample, [test.estimate for test in analysis.ranking.pair_tests])
        yield _describe_related_pairs(analysis.ranking)
    elif pair and analysis.timeline:
        changes = analysis.timeline.lead_changes
        yield describe_pair_lead(pair.estimate, analysis.observed, analysis.timeline)
        yield _describe_correlation(pair.estimate, sample)
        yield from map(_describe_price_discovery, analysis.price_discovery)
        yield from describe_clocks(sample, [pair.estimate])
        if changes or (changes is not None and pair.estimate.lead.significant):
            yield describe_lead_changes(changes, pair.estimate, sample.bar_length)
        yield _describe_cointegration(pair, analysis.univariate_stats, sample)


def _describe_correlation(estimate: PairEstimate, sample: AlignedSample) -> Finding:
    (corr, spacing), fine = estimate.reported, estimate.fine
    label = sample.series[0].changes_label
    detail = (
        f"Their {label} correlate at {format_correlation(corr.value)} over {corr.sample_size:,} "
        f"shared intervals of {spacing.format_duration()} "
        f"(95% interval {format_correlation(corr.low)} to {format_correlation(corr.high)})."
    )
    if estimate.reported is not fine:
        detail += (
            f" Over {fine.spacing.format_duration()} it is {format_correlation(fine.corr.value)}, "
            "as a response takes longer than that."
        )
    if math.isnan(corr.value):
        detail = f"The {label} of one of them never vary."
        return Finding("Their correlation is undefined.", detail, Significance.DESCRIPTIVE)
    if corr.pvalue > SIGNIFICANCE_LEVEL:
        headline = "They show no significant correlation."
        if estimate.lead.significant and estimate.lead.leader:
            headline = "They correlate only across that lead."
        return Finding(headline, detail, Significance.NOT_SIGNIFICANT)
    strength = next(word for minimum, word in STRENGTH_THRESHOLDS if abs(corr.value) >= minimum)
    direction = "together" if corr.value > 0 else "in opposite directions"
    return Finding(f"They move {direction} {strength}.", detail, Significance.SIGNIFICANT)


def _describe_price_discovery(discovery: PriceDiscovery) -> Finding:
    detail = (
        f"The venues quote one asset, and their {discovery.format_shares()}. "
        "The ranges are due to moves within one bar, which can't be attributed."
    )
    return Finding(f"{discovery.format_headline()}.", detail, Significance.DESCRIPTIVE)


def _describe_cointegration(
    pair: PairAnalysis, univariate_stats: list[UnivariateStats], sample: AlignedSample
) -> Finding:
    fit = pair.cointegration
    test = f"Engle-Granger {format_number(fit.stat)}, {format_pvalue(fit.pvalue)}"
    if math.isnan(fit.pvalue):
        detail = "One level is an exact line in the other, or in time."
        return Finding("Cointegration can't be tested.", detail, Significance.DESCRIPTIVE)
    stationary = [
        stats.name for stats in univariate_stats if stats.adf.pvalue <= SIGNIFICANCE_LEVEL
    ]
    if stationary and min(fit.pvalue, pair.reverse_pvalue) <= SIGNIFICANCE_LEVEL:
        detail = f"It needs two wandering levels, and that of {stationary[0]} is stationary."
        return Finding("Cointegration doesn't apply.", detail, Significance.DESCRIPTIVE)
    if (fit.pvalue <= SIGNIFICANCE_LEVEL) != (pair.reverse_pvalue <= SIGNIFICANCE_LEVEL):
        detail = (
            f"The test depends on which is fitted to which: {format_pvalue(fit.pvalue)} one way, "
            f"and {format_pvalue(pair.reverse_pvalue)} the other."
        )
        headline = "The evidence of cointegration is mixed."
        return Finding(headline, detail, Significance.NOT_SIGNIFICANT)
    if fit.pvalue > SIGNIFICANCE_LEVEL:
        detail = f"A spread between their levels may drift without returning ({test})."
        headline = "There is no evidence of cointegration."
        return Finding(headline, detail, Significance.NOT_SIGNIFICANT)
    detail = f"With a hedge ratio of {fit.hedge_ratio:.4g}, their spread returns to its mean"
    if math.isfinite(fit.half_life):
        row_duration = sample.bar_count * sample.bar_length / pair.changes.bars.size
        half_life = format_approximate_duration(fit.half_life * row_duration, sample.bar_length)
        detail += f", and a gap halves in about {half_life}"
    return Finding("They are cointegrated.", f"{detail} ({test}).", Significance.SIGNIFICANT)


def _describe_related_pairs(ranking: Ranking) -> Finding:
    tests = ranking.pair_tests
    pair_count, lead_count = len(tests), sum(test.has_lead for test in tests)
    related = [test.estimate for test in tests if test.is_related]
    if not related:
        detail = "At no lag is a correlation larger than chance would give among so many."
        headline = f"None of the {pair_count} pairs is measurably related."
        return Finding(headline, detail, Significance.NOT_SIGNIFICANT)
    candidates = []
    for estimate in related:
        scope = f"over intervals of {estimate.reported.spacing.format_duration()}"
        candidates.append((estimate.lead.corr, "at their best lag", estimate.names))
        candidates.append((estimate.reported.corr.value, scope, estimate.names))
    corr, scope, names = max(candidates, key=lambda candidate: abs(candidate[0]))
    return Finding(
        f"{len(related)} of the {pair_count} pairs {'is' if len(related) == 1 else 'are'} related.",
        f"The closest is {format_list(names)}, whose moves correlate at "
        f"{format_correlation(corr)} {scope}. "
        f"Allowing for the number of pairs, a lead is established in {lead_count or 'none'}.",
        Significance.SIGNIFICANT,
    )
