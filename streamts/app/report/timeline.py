"""The evolution of a pair's correlation and lead over the sample."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamts.app.parallel import WORKER_COUNT
from streamts.app.report.aligned_series import AlignedSample
from streamts.app.report.batch import compute_last_result
from streamts.app.report.lead import search_lead
from streamts.app.report.lead_changes import detect_lead_changes
from streamts.app.report.pair import PairAnalysis, compute_coarse_changes
from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.operators.dependence.rolling_corr import RollingCorr
from streamts.operators.leadlag.lead_lag import LeadLag
from streamts.operators.leadlag.tick_result import TickLeadLagResult
from streamts.runtime.alerts.lead_sentences import LeadChange

CORR_WINDOWS_PER_SAMPLE, LEAD_WINDOWS_PER_SAMPLE = 10, 6
MIN_CORR_WINDOW, MIN_LEAD_WINDOW = 10, 30
LEAD_EVALUATION_COUNT = 160


class RollingCorrSeries(NamedTuple):
    window: int
    times: Ints
    corr: Vector


class RollingLeadSeries(NamedTuple):
    window: int
    times: Ints
    curves: Matrix  # [time, lag]
    lags: Vector  # NaN where the peak is not significant


@dataclass(frozen=True)
class Timeline:
    rolling_corr: RollingCorrSeries
    corr_by_lag: Vector  # over the entire sample
    rolling_lead: RollingLeadSeries | None
    lead_changes: list[LeadChange] | None  # None if the detector never found a baseline lead
    # The start of the last change, and the lead since then.
    current_lead: tuple[int, TickLeadLagResult] | None


def compute_timeline(sample: AlignedSample, pair: PairAnalysis) -> Timeline:
    x, y = sample.build_dense_prices(*sample.series)
    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        changes = pool.submit(detect_lead_changes, sample)
        rolling_lead = pool.submit(_compute_rolling_lead, sample, x, y)
        corr_by_lag = pool.submit(_compute_corr_by_lag, sample, x, y)
        rolling_corr = _compute_rolling_corr(sample, pair)
    lead_changes = changes.result()
    start_time = lead_changes[-1].start_time if lead_changes else None
    current_lead = None if start_time is None else _estimate_lead_since(sample, start_time)
    return Timeline(
        rolling_corr, corr_by_lag.result(), rolling_lead.result(), lead_changes, current_lead
    )


def _estimate_lead_since(sample: AlignedSample, time: int) -> tuple[int, TickLeadLagResult] | None:
    first_bar = max(
        int(s.bars.take(s.times.searchsorted(time), mode="clip")) for s in sample.series
    )
    a, b = (series.select_range(first_bar, sample.last_bar) for series in sample.series)
    if min(a.bars.size, b.bars.size) < MIN_LEAD_WINDOW:
        return None
    return time, search_lead(sample, a, b, sample.max_lag).result


def _compute_corr_by_lag(sample: AlignedSample, x: Vector, y: Vector) -> Vector:
    operator = LeadLag(sample.max_lag, sample.bar_count)
    compute_last_result(operator, x, y)
    return operator.correlations()


def _compute_rolling_corr(sample: AlignedSample, pair: PairAnalysis) -> RollingCorrSeries:
    factor = pair.estimate.reported.spacing.bar_length // sample.bar_length
    bars, changes = compute_coarse_changes(sample.series[0], sample.series[1], factor)
    window = max(bars.size // CORR_WINDOWS_PER_SAMPLE, MIN_CORR_WINDOW)
    corr = RollingCorr(window).update_many(*changes)
    return RollingCorrSeries(window, sample.get_bar_times(bars * factor), corr)


def _compute_rolling_lead(sample: AlignedSample, x: Vector, y: Vector) -> RollingLeadSeries | None:
    window = max(sample.bar_count // LEAD_WINDOWS_PER_SAMPLE, 4 * sample.max_lag, MIN_LEAD_WINDOW)
    if window > sample.bar_count // 2:
        return None
    operator, curves, lags = LeadLag(sample.max_lag, window), [], []
    ends = np.unique(np.linspace(window, sample.bar_count, LEAD_EVALUATION_COUNT).astype(np.int64))
    for start, end in zip([0, *ends], ends, strict=False):
        result = compute_last_result(operator, x[start:end], y[start:end])
        curves.append(operator.correlations())
        lags.append(result.lag if result.significant else np.nan)
    times = sample.get_bar_times(sample.first_bar + ends - 1)
    return RollingLeadSeries(window, times, np.array(curves), np.array(lags))
