"""All the statistics of a report."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from streamts.app.parallel import map_parallel
from streamts.app.price_discovery import PriceDiscovery, PriceSeries, estimate_price_discovery
from streamts.app.report.aligned_series import AlignedSample
from streamts.app.report.jumps import Jump, remove_jumps
from streamts.app.report.pair import PairAnalysis, PairEstimate, analyze_pair, estimate_pair
from streamts.app.report.ranking import Ranking, rank_series
from streamts.app.report.timeline import Timeline, compute_timeline
from streamts.app.report.univariate import UnivariateStats, compute_univariate_stats


@dataclass(frozen=True)
class Analysis:
    sample: AlignedSample  # joined across `jumps`
    observed: AlignedSample  # with the jumps, and with `max_lag` before any widening
    jumps: list[Jump]
    univariate_stats: list[UnivariateStats]
    pair: PairAnalysis | None = None  # for the first two series
    timeline: Timeline | None = None  # only with exactly two series
    ranking: Ranking | None = None  # only with more than two series
    price_discovery: Sequence[PriceDiscovery] = ()

    @classmethod
    def create(cls, observed: AlignedSample, filter_outliers: bool) -> Self:
        sample, jumps = remove_jumps(observed) if filter_outliers else (observed, [])
        series = sample.series
        stats = map_parallel(lambda one: compute_univariate_stats(one, sample.bar_length), series)
        analysis = cls(sample, observed, jumps, stats)
        if len(series) == 1:
            return analysis
        combinations = itertools.combinations(series, 2)
        estimates = map_parallel(lambda members: estimate_pair(sample, *members), combinations)
        sample = replace(sample, max_lag=max(estimate.search.max_lag for estimate in estimates))
        pair = analyze_pair(sample, series[0], series[1], estimates[0])
        return replace(
            analysis,
            sample=sample,
            pair=pair,
            timeline=compute_timeline(sample, pair) if len(series) == 2 else None,
            ranking=rank_series(sample, estimates) if len(series) > 2 else None,
            price_discovery=_find_price_discovery(sample, estimates),
        )


def _find_price_discovery(
    sample: AlignedSample, estimates: list[PairEstimate]
) -> list[PriceDiscovery]:
    prices = {s.name: PriceSeries(s.times, s.values) for s in sample.series if s.is_price}
    lag = max((abs(e.lead.lag) for e in estimates if e.lead.significant), default=0)
    return estimate_price_discovery(prices, sample.bar_length, lag * sample.bar_length)
