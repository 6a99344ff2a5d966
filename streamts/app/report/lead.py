"""The lead of a pair over the whole sample, in a range of lags that widens to contain it."""

import math
from typing import NamedTuple

import numpy as np

from streamts.app.report.aligned_series import MAX_LAGS, MIN_BARS_PER_LAG, AlignedSample, BarSeries
from streamts.app.report.tick_series import TickSeries
from streamts.durations import DAY, SECOND
from streamts.kernels.arrays import Vector
from streamts.operators.leadlag.lead_lag import lead_lag
from streamts.operators.leadlag.tick_reader import MAX_OFF_GRID_SHARE
from streamts.operators.leadlag.tick_result import TickLeadLagResult
from streamts.operators.leadlag.tick_sample import TickSample, estimate_tick_lead

WIDENING_FACTOR, MAX_WIDENINGS = 4, 2
# A peak outside the initial range must be this significant, so that the search adds few errors.
MAX_WIDENED_PVALUE = 1e-4
# A pair that seems unrelated is searched further if bars times lags times pairs^2 is within this.
MAX_PROBE_WORK = 3 * 10**8
TICK_LAG_WORK = 100  # on exact timestamps, the work is that of this many lags for any range


class LeadSearch(NamedTuple):
    result: TickLeadLagResult
    max_lag: int  # in bars
    curve: tuple[Vector, Vector] | None  # the seconds and correlations, if timestamps were used


def find_lead(sample: AlignedSample, a: BarSeries, b: BarSeries) -> LeadSearch:
    """Search within `sample.max_lag`, and further if the peak may lie beyond it."""
    search = search_lead(sample, a, b, sample.max_lag)
    max_lag, limit = sample.max_lag, min(MAX_LAGS, sample.bar_count // MIN_BARS_PER_LAG)
    for _ in range(MAX_WIDENINGS):
        max_lag, lead = min(WIDENING_FACTOR * max_lag, limit), search.result
        lag_work = TICK_LAG_WORK if search.curve else max_lag
        work = math.comb(len(sample.series), 2) ** 2 * sample.bar_count * lag_work
        should_widen = lead.beyond_range if lead.significant else work <= MAX_PROBE_WORK
        if not should_widen or max_lag <= search.max_lag:
            break
        wider = search_lead(sample, a, b, max_lag)
        is_clear = wider.result.pvalue <= MAX_WIDENED_PVALUE
        if is_clear or (lead.significant and wider.result.significant):
            search = wider
    return search


def search_lead(sample: AlignedSample, a: BarSeries, b: BarSeries, max_lag: int) -> LeadSearch:
    if has_exact_times(sample, a, b):
        found = search_tick_lead(sample, a.ticks, b.ticks, max_lag)
        return LeadSearch(found.result, max_lag, (found.lag_seconds, found.correlations))
    lead = lead_lag(*sample.build_dense_prices(a, b), max_lag)
    seconds = (lag * sample.bar_length / SECOND for lag in (lead.lag, lead.low, lead.high))
    is_beyond_range = lead.significant and max(-lead.low, lead.high) >= max_lag
    return LeadSearch(TickLeadLagResult._make([*lead, *seconds, is_beyond_range]), max_lag, None)


def search_tick_lead(
    sample: AlignedSample, a: TickSeries, b: TickSeries, max_lag: int
) -> TickSample:
    bar_length, is_price = sample.bar_length, sample.series[0].is_price
    ticks = a.times, a.values, b.times, b.values
    return estimate_tick_lead(*ticks, max_lag * bar_length, bar_length, log=is_price)


def has_exact_times(sample: AlignedSample, a: BarSeries, b: BarSeries) -> bool:
    """Return whether the timestamps tell more than the bars do.

    Days and months are stamped by many conventions, so their timestamps are not used.
    """
    if sample.bar_length >= DAY:
        return False
    phase = a.times[0] % sample.bar_length
    return any(
        np.mean(series.ticks.times % sample.bar_length != phase) > MAX_OFF_GRID_SHARE
        for series in (a, b)
    )
