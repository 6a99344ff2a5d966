"""Sentences that describe the stationarity, autocorrelation and outliers of each series."""

import math
from collections.abc import Iterator

import numpy as np

from streamts.app.formatting import format_list, format_number, format_pvalue
from streamts.app.report.aligned_series import BarSeries, format_report_time
from streamts.app.report.analysis import Analysis
from streamts.app.report.finding import Finding, Significance
from streamts.app.report.jumps import Jump
from streamts.app.report.quantities import Spacing, format_correlation, format_level
from streamts.app.report.tick_series import TickSeries
from streamts.app.report.univariate import AutocorrelationTest, UnivariateStats
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL

MAX_LISTED_OUTLIERS = 3


def generate_univariate_findings(analysis: Analysis) -> Iterator[Finding]:
    """Yield the findings on each series. With more than two series, a table replaces the tests."""
    if not analysis.ranking:
        for series, stats in zip(analysis.sample.series, analysis.univariate_stats, strict=True):
            yield _describe_unit_root(series, stats)
            if not math.isnan(stats.changes.pvalue):
                yield _describe_autocorrelation(series, stats.changes, stats.spacing)
            if not math.isnan(stats.abs_changes.pvalue):
                yield _describe_volatility_clustering(series, stats.abs_changes, stats.spacing)
    bar_length = analysis.sample.bar_length
    for series in analysis.sample.series:
        if series.ticks.outliers:
            yield _describe_outliers(series.ticks, bar_length)
    for jump in analysis.jumps:
        yield _describe_jump(jump, bar_length)


def _describe_outliers(ticks: TickSeries, bar_length: int) -> Finding:
    count = len(ticks.outliers)
    examples = [
        f"{format_level(value)} at {format_report_time(time, bar_length)}"
        for time, value in ticks.select_largest_outliers(MAX_LISTED_OUTLIERS)
    ]
    total = f"of {ticks.name}'s {ticks.times.size + count:,} values"
    return Finding(
        f"{count:,} {total} {'is an outlier' if count == 1 else 'are outliers'}, and left out.",
        f"{'It is' if count == 1 else 'They include'} {format_list(examples)}.",
        Significance.DESCRIPTIVE,
    )


def _describe_jump(jump: Jump, bar_length: int) -> Finding:
    return Finding(
        f"{jump.name} jumps from {format_level(jump.before)} to {format_level(jump.after)} "
        f"at {format_report_time(jump.time, bar_length)}.",
        "Whether a split or a real move, this one change would dominate the statistics. "
        "They leave it out, and the chart shows it.",
        Significance.DESCRIPTIVE,
    )


def _describe_unit_root(series: BarSeries, stats: UnivariateStats) -> Finding:
    name, adf = series.name, stats.adf
    level = "log level" if series.is_price else "level"
    test = f"ADF on its {level} gives {format_number(adf.stat)} ({format_pvalue(adf.pvalue)})"
    if math.isnan(adf.pvalue):
        detail = f"Its {level} follows an exact rule, such as a straight line."
        return Finding(f"{name} can't be tested for a unit root.", detail, Significance.DESCRIPTIVE)
    if adf.pvalue <= SIGNIFICANCE_LEVEL:
        return Finding(f"{name} reverts to a mean.", f"{test}.", Significance.SIGNIFICANT)
    headline = f"{name} shows no significant pull towards a mean."
    detail = f"{test}, so a unit root can't be ruled out."
    return Finding(headline, detail, Significance.NOT_SIGNIFICANT)


def _describe_autocorrelation(
    series: BarSeries, test: AutocorrelationTest, spacing: Spacing
) -> Finding:
    subject, pvalue = f"{series.name}'s {series.changes_label}", format_pvalue(test.pvalue)
    if test.pvalue > SIGNIFICANCE_LEVEL:
        headline = f"{subject} show no significant autocorrelation."
        max_lag = spacing.format_duration(test.acf.size - 1)
        detail = f"Lags of up to {max_lag} together look like noise ({pvalue})."
        return Finding(headline, detail, Significance.NOT_SIGNIFICANT)
    lag = int(np.abs(test.acf[1:]).argmax()) + 1
    corr = format_correlation(test.acf[lag])
    detail = f"The strongest is {corr}, at a lag of {spacing.format_duration(lag)} ({pvalue})."
    if lag == 1 and test.acf[1] < 0:
        detail += " Noise such as bid-ask bounce can cause that."
    return Finding(f"{subject} are autocorrelated.", detail, Significance.SIGNIFICANT)


def _describe_volatility_clustering(
    series: BarSeries, test: AutocorrelationTest, spacing: Spacing
) -> Finding:
    detail = (
        f"Absolute {series.changes_label} {spacing.format_duration()} apart correlate at "
        f"{format_correlation(test.acf[1])} ({format_pvalue(test.pvalue)} over lags of up to "
        f"{spacing.format_duration(test.acf.size - 1)})."
    )
    if test.pvalue > SIGNIFICANCE_LEVEL:
        headline = f"{series.name}'s large moves show no significant clustering."
        return Finding(headline, detail, Significance.NOT_SIGNIFICANT)
    behavior = "come in clusters" if test.acf[1] > 0 else "follow a pattern"
    return Finding(f"{series.name}'s large moves {behavior}.", detail, Significance.SIGNIFICANT)
