"""The lead-lag ranking of several series, with a family-wise error rate of 5% over all pairs."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from streamts.app.parallel import map_parallel
from streamts.app.report.aligned_series import AlignedSample
from streamts.app.report.batch import compute_last_result
from streamts.app.report.inference import (
    adjust_holm,
    compute_interval_pvalue,
    compute_peak_excess_pvalue,
    compute_t_test_pvalue,
)
from streamts.app.report.pair import PairEstimate
from streamts.kernels.arrays import Vector
from streamts.operators.leadlag.lead_lag import LeadLag
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL

MAX_SEGMENTS, MIN_SEGMENT_LENGTH, MIN_SEGMENT_TO_LAG_RATIO = 100, 20, 10
CONCLUSIVE_PVALUE = 1e-12  # at or below this, the per-segment test is skipped


class PairTest(NamedTuple):
    """The p-values of a pair, adjusted for the number of pairs."""

    estimate: PairEstimate
    related_pvalue: float
    lead_pvalue: float

    @property
    def is_related(self) -> bool:
        return self.related_pvalue <= SIGNIFICANCE_LEVEL

    @property
    def has_lead(self) -> bool:
        return self.lead_pvalue <= SIGNIFICANCE_LEVEL


class RankEntry(NamedTuple):
    rank: int | None  # None if the series neither leads nor follows another
    name: str
    leads: list[str]
    follows: list[str]
    mean_seconds: float  # over its significant leads, positive if it leads; 0 if there are none


@dataclass(frozen=True)
class Ranking:
    entries: list[RankEntry]
    pair_tests: list[PairTest]


def rank_series(sample: AlignedSample, estimates: list[PairEstimate]) -> Ranking:
    """Rank each series by the number it leads minus the number it follows. Ties share a rank."""
    related_pvalues = adjust_holm([estimate.lead.pvalue for estimate in estimates])
    lead_pvalues = map_parallel(lambda estimate: _compute_lead_pvalue(sample, estimate), estimates)
    tests = list(map(PairTest, estimates, related_pvalues, adjust_holm(lead_pvalues), strict=True))
    significant = [test.estimate for test in tests if test.has_lead]
    entries = [_build_entry(series.name, significant) for series in sample.series]
    connected = [entry for entry in entries if entry.leads or entry.follows]
    connected.sort(key=lambda entry: (-_compute_score(entry), -entry.mean_seconds))
    scores = [_compute_score(entry) for entry in connected]
    ranked = [entry._replace(rank=scores.index(_compute_score(entry)) + 1) for entry in connected]
    return Ranking(ranked + [entry for entry in entries if entry not in connected], tests)


def _compute_lead_pvalue(sample: AlignedSample, estimate: PairEstimate) -> float:
    """Test the null hypothesis that the pair is unrelated, or related at lag 0.

    On bars it is the smaller p-value of two tests, Bonferroni-corrected for both and for all lags.
    """
    lead, lag_count = estimate.lead, 2 * estimate.search.max_lag + 1
    if not (lead.significant and lead.leader):
        return 1.0
    if estimate.search.curve:
        return max(lead.pvalue, compute_interval_pvalue(lead))
    pvalue = compute_peak_excess_pvalue(lead, lag_count)
    if pvalue > CONCLUSIVE_PVALUE:
        members = (series for series in sample.series if series.name in estimate.names)
        excess = _compute_excess_by_segment(*sample.build_dense_prices(*members), lead.lag)
        pvalue = min(pvalue, compute_t_test_pvalue(math.copysign(1, lead.corr) * excess))
    return min(max(lead.pvalue, 2 * lag_count * pvalue), 1.0)


def _compute_excess_by_segment(x: Vector, y: Vector, lag: int) -> Vector:
    """Return the correlation at `lag` minus that at lag 0, in disjoint segments of `x` and `y`."""
    max_lag = abs(lag)
    length = max(x.size // MAX_SEGMENTS, MIN_SEGMENT_TO_LAG_RATIO * max_lag, MIN_SEGMENT_LENGTH)
    operator, excess = LeadLag(max_lag, length), []
    for end in range(length, x.size + 1, length):
        compute_last_result(operator, x[end - length : end], y[end - length : end])
        curve = operator.correlations()
        excess.append(curve[max_lag + lag] - curve[max_lag])
    return np.array(excess)


def _build_entry(name: str, significant: list[PairEstimate]) -> RankEntry:
    lags = [(*estimate.ordered_names, abs(estimate.lead.seconds)) for estimate in significant]
    leads = {follower: lag for leader, follower, lag in lags if leader == name}
    follows = {leader: -lag for leader, follower, lag in lags if follower == name}
    mean_seconds = fmean((leads | follows).values() or [0])
    return RankEntry(None, name, list(leads), list(follows), mean_seconds)


def _compute_score(entry: RankEntry) -> int:
    return len(entry.leads) - len(entry.follows)
