"""The changes in a pair's lead during the sample, and whether a feed's latency moved with each."""

import math

import numpy as np

from streamts.app.report.aligned_series import AlignedSample
from streamts.app.report.batch import update_in_chunks
from streamts.app.report.lead import has_exact_times, search_tick_lead
from streamts.durations import MIN_TIMESTAMP, SECOND
from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.operators.leadlag.drift import (
    MAX_FALSE_ALARM_INTERVAL,
    MIN_FALSE_ALARM_INTERVAL,
    LeadLagDrift,
)
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL
from streamts.runtime.alerts.lead_sentences import LeadChange

type Period = tuple[int, int]

MIN_LATENCY_FRACTION = 0.5  # of the shift, for latency to explain it


def detect_lead_changes(sample: AlignedSample) -> list[LeadChange] | None:
    """Return the drift alerts of a sample of two series, or None if no lead was ever learnt."""
    # Allow one false alarm per 20 samples of this length, to match the report's 5% level.
    interval = max(round(sample.bar_count / SIGNIFICANCE_LEVEL), MIN_FALSE_ALARM_INTERVAL)
    template = LeadLagDrift(sample.max_lag, min(interval, MAX_FALSE_ALARM_INTERVAL))
    detector = template.for_ticks(sample.bar_length).copy_for_graph(sample.bar_length)
    columns, has_baseline = _build_detector_inputs(sample), False
    changes: list[LeadChange] = []
    for start, drift in update_in_chunks(detector, *columns):
        has_baseline |= bool(np.isfinite(drift.lag).any())
        for row in np.flatnonzero(drift.fired).tolist():
            # Use integers: beyond 104 days, a float no longer resolves a nanosecond.
            end, age = int(columns[0, start + row]), round(drift.since_seconds[row] * SECOND)
            bars = np.array([end - 1, end - age]) // sample.bar_length
            time, start_time = sample.get_bar_times(sample.first_bar + bars).tolist()
            leads = float(drift.old_seconds[row]), float(drift.new_seconds[row])
            change = LeadChange(time, start_time, *leads, (math.nan, math.nan), None)
            before = changes[-1].time if changes else MIN_TIMESTAMP, start_time
            during = start_time, time + sample.bar_length
            change = _measure_latency(sample, change, before, during)
            changes.append(_rebase_on_typical_lead(sample, change, before))
    return changes if has_baseline else None


def _build_detector_inputs(sample: AlignedSample) -> Matrix:
    """Return the time, the bar ends and both prices, as a graph would pass them."""
    (a, b), bar_length = sample.series, sample.bar_length
    ticks: list[tuple[Ints, Vector]] = []
    if has_exact_times(sample, a, b):
        for series in a, b:
            bars = series.bars[series.times.searchsorted(series.ticks.times)]
            offsets = (series.ticks.times - sample.get_bar_times(bars)).clip(0, bar_length - 1)
            times = (bars - sample.first_bar) * bar_length + offsets
            ticks.append((times, series.convert_to_prices(series.ticks.values)))
    else:
        for series in a.exclude_gaps(b), b.exclude_gaps(a):
            ticks.append(((series.bars - sample.first_bar) * bar_length, series.prices))
    ends = (np.union1d(*(times // bar_length for times, _ in ticks)) + 1) * bar_length
    parts = [(ends, np.ones(ends.size)), *ticks]
    times = np.concatenate([times for times, _ in parts])
    columns, start = np.full((4, times.size), np.nan), 0
    for column, (_, values) in enumerate(parts, 1):
        columns[column, start : start + values.size] = values
        start += values.size
    columns[0] = times
    return columns.take(times.argsort(kind="stable"), axis=1)


def _measure_latency(
    sample: AlignedSample, change: LeadChange, before: Period, during: Period
) -> LeadChange:
    """Compare each feed's median delay `during` the change with that `before` it."""
    a, b = (
        series.ticks.select_period(*during).compute_median_delay()
        - series.ticks.select_period(*before).compute_median_delay()
        for series in sample.series
    )
    if math.isnan(a - b + change.shift_seconds):
        return change
    has_moved = abs(a - b) >= MIN_LATENCY_FRACTION * abs(change.shift_seconds)
    return change._replace(latency_seconds=(a, b), has_latency_moved=has_moved)


def _rebase_on_typical_lead(
    sample: AlignedSample, change: LeadChange, before: Period
) -> LeadChange:
    """On timestamps the detector follows the fastest reaction. Use the report's measure instead."""
    if not has_exact_times(sample, *sample.series):
        return change
    a, b = (s.ticks.select_period(*before) for s in sample.series)
    lead = search_tick_lead(sample, a, b, sample.max_lag).result
    if not lead.significant:
        return change
    return change._replace(
        old_seconds=lead.seconds, new_seconds=round(lead.seconds + change.shift_seconds, 9)
    )
