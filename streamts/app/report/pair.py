"""Full-sample statistics of two series: correlation, lead, DTW alignment and cointegration."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamts.app.report.aligned_series import (
    MIN_INTERVALS,
    AlignedSample,
    BarSeries,
    Changes,
    compute_shared_changes,
)
from streamts.app.report.batch import compute_last_result, compute_stride, select_strided_rows
from streamts.app.report.inference import (
    CorrelationEstimate,
    compute_correlation_interval,
    standardize_values,
)
from streamts.app.report.lead import LeadSearch, find_lead, search_tick_lead
from streamts.app.report.quantities import Spacing, estimate_spacing
from streamts.app.settings import round_duration_up
from streamts.kernels.arrays import IntMatrix, Ints, Vector
from streamts.operators.alignment.dtw import dtw_path
from streamts.operators.dependence.rolling_corr import RollingCorr
from streamts.operators.leadlag.tick_result import TickLeadLagResult
from streamts.operators.stationarity.cointegration import Cointegration, CointegrationResult

DTW_BAND = 30
# An interval of this many times the lead or the tick spacing contains almost the entire response.
COARSE_INTERVAL_FACTOR = 10
MIN_COARSE_INTERVALS = 50
# A pair is synchronous if both series tick in the last bar of this fraction of the intervals.
MIN_SYNCHRONOUS_FRACTION = 0.9


class IntervalCorrelation(NamedTuple):
    """A correlation of changes, and the length of the intervals that they span."""

    corr: CorrelationEstimate
    spacing: Spacing


@dataclass(frozen=True)
class PairEstimate:
    """The correlation and the lead, which are estimated for every pair."""

    names: tuple[str, str]
    fine: IntervalCorrelation  # over the shortest intervals in which both series tick
    coarse: IntervalCorrelation | None  # over longer bars, if a delay attenuates `fine`
    search: LeadSearch
    receipt_lead: TickLeadLagResult | None  # on the times of receipt, if both series have them

    @property
    def reported(self) -> IntervalCorrelation:
        """The less attenuated correlation, which the findings, tables and charts all show."""
        if self.coarse and abs(self.coarse.corr.value) > abs(self.fine.corr.value):
            return self.coarse
        return self.fine

    @property
    def lead(self) -> TickLeadLagResult:
        return self.search.result

    @property
    def ordered_names(self) -> tuple[str, str]:
        """The names, starting with the series that leads at the correlation peak."""
        return self.names[::-1] if self.lead.seconds < 0 else self.names

    def find_leader(self, lead: TickLeadLagResult) -> str | None:
        return self.names[lead.leader < 0] if lead.significant and lead.leader else None


class DTWSummary(NamedTuple):
    cost: float
    path: IntMatrix
    band: int
    stride: int  # shared rows per row of the path
    mean_lead: float  # in shared rows
    edge_fraction: float  # the fraction of the path on the boundary of the band


@dataclass(frozen=True)
class PairAnalysis:
    estimate: PairEstimate
    changes: Changes
    dtw: DTWSummary
    cointegration: CointegrationResult
    reverse_pvalue: float  # with the series swapped, as the Engle-Granger test is asymmetric
    spread: Vector
    spread_times: Ints


def estimate_pair(sample: AlignedSample, a: BarSeries, b: BarSeries) -> PairEstimate:
    changes = compute_shared_changes(a, b)
    if changes.bars.size < MIN_INTERVALS:
        raise ValueError(
            f"{a.name!r} and {b.name!r} have too few rows in common: {changes.bars.size} "
            f"intervals contain a tick of both, and a report requires {MIN_INTERVALS}"
        )
    search, receipt_lead = find_lead(sample, a, b), None
    if (x := a.ticks.use_receipt_times()) and (y := b.ticks.use_receipt_times()):
        receipt_lead = search_tick_lead(sample, x, y, search.max_lag).result
    fine = _estimate_correlation(changes, sample.bar_length)
    coarse = _estimate_coarse_correlation(sample, a, b, changes, search.result)
    return PairEstimate((a.name, b.name), fine, coarse, search, receipt_lead)


def analyze_pair(
    sample: AlignedSample, a: BarSeries, b: BarSeries, estimate: PairEstimate
) -> PairAnalysis:
    changes = compute_shared_changes(a, b)
    bars = np.append(max(a.bars[0], b.bars[0]), changes.bars)
    stride, bars = compute_stride(bars.size), bars[select_strided_rows(bars.size)]
    x, y = a.select_as_of(bars), b.select_as_of(bars)
    fit = compute_last_result(Cointegration(bars.size), x.levels, y.levels)
    return PairAnalysis(
        estimate,
        changes,
        _summarize_dtw(x.values, y.values, stride),
        fit._replace(half_life=fit.half_life * stride),
        compute_last_result(Cointegration(bars.size), y.levels, x.levels).pvalue,
        x.levels - fit.intercept - fit.hedge_ratio * y.levels,
        sample.get_bar_times(bars),
    )


def compute_coarse_changes(a: BarSeries, b: BarSeries, factor: int) -> Changes:
    """Compute the shared changes over bars that are `factor` times as long."""
    return compute_shared_changes(a.downsample_bars(factor), b.downsample_bars(factor))


def _estimate_correlation(changes: Changes, bar_length: int) -> IntervalCorrelation:
    x, y = changes.values
    corr = compute_correlation_interval(compute_last_result(RollingCorr(x.size), x, y), x, y)
    return IntervalCorrelation(corr, estimate_spacing(changes.bars, bar_length))


def _estimate_coarse_correlation(
    sample: AlignedSample, a: BarSeries, b: BarSeries, changes: Changes, lead: TickLeadLagResult
) -> IntervalCorrelation | None:
    is_same_bar = a.select_as_of(changes.bars).bars == b.select_as_of(changes.bars).bars
    is_synchronous = np.mean(is_same_bar) >= MIN_SYNCHRONOUS_FRACTION
    if not lead.significant or (is_synchronous and not lead.leader):
        return None
    delay = max(abs(lead.lag) if lead.leader else 0, np.median(np.diff(changes.bars)))
    interval = round_duration_up(COARSE_INTERVAL_FACTOR * delay * sample.bar_length)
    factor = -(-interval // sample.bar_length)
    coarse = compute_coarse_changes(a, b, factor)
    if factor == 1 or coarse.bars.size < MIN_COARSE_INTERVALS:
        return None
    return _estimate_correlation(coarse, factor * sample.bar_length)


def _summarize_dtw(x: Vector, y: Vector, stride: int) -> DTWSummary:
    band = min(DTW_BAND, x.size // 4)
    cost, path = dtw_path(standardize_values(x), standardize_values(y), band)
    offsets = path[:, 1] - path[:, 0]
    edge_fraction = float(np.mean(abs(offsets) == band))
    return DTWSummary(cost, path, band, stride, float(offsets.mean()) * stride, edge_fraction)
