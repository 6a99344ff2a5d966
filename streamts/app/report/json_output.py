"""Conversion of an analysis to JSON-compatible values. Undefined values become None."""

import math
from typing import Any

import numpy as np

from streamts.app.price_discovery import PriceDiscovery
from streamts.app.report.aligned_series import BarSeries
from streamts.app.report.analysis import Analysis
from streamts.app.report.jumps import Jump
from streamts.app.report.pair import PairAnalysis, PairEstimate
from streamts.app.report.ranking import Ranking
from streamts.app.report.tick_series import TickSeries
from streamts.app.report.timeline import Timeline
from streamts.app.report.univariate import UnivariateStats
from streamts.durations import format_duration
from streamts.operators.leadlag.tick_result import TickLeadLagResult

type JSONObject = dict[str, Any]

MAX_LISTED_OUTLIERS = 100


def serialize_analysis(analysis: Analysis) -> JSONObject:
    sample, pair = analysis.sample, analysis.pair
    start, end = map(_format_iso_time, sample.period)
    data: JSONObject = {
        "start": start,
        "end": end,
        "every": sample.settings.every,
        "max_lag": format_duration(sample.max_lag * sample.bar_length),
        **dict.fromkeys(["corr", "dtw_mean_lead", "lead_seconds", "leader"]),
    }
    if pair:
        data |= _serialize_estimate(pair.estimate) | _serialize_pair(pair)
    if analysis.timeline:
        data |= _serialize_timeline(analysis.timeline)
    if analysis.ranking:
        data |= _serialize_ranking(analysis.ranking)
        data["leader"] = data["pairs"][0]["leader"]
    data["price_discovery"] = list(map(_serialize_price_discovery, analysis.price_discovery))
    data["series"] = [
        _serialize_series(series, stats) | _serialize_outliers(series.ticks, analysis.jumps)
        for series, stats in zip(analysis.observed.series, analysis.univariate_stats, strict=True)
    ]
    return _convert_to_builtins(data)


def _serialize_estimate(estimate: PairEstimate) -> JSONObject:
    corr, lead = estimate.fine.corr, estimate.lead
    return {
        "pair": estimate.names,
        "intervals": corr.sample_size,
        "corr": corr.value,
        "corr_interval": [corr.low, corr.high],
        "corr_pvalue": corr.pvalue,
        **_serialize_lead(estimate, lead),
        "receipt": estimate.receipt_lead and _serialize_lead(estimate, estimate.receipt_lead),
        "lead_corr": lead.corr,
        "lead_at_edge": lead.at_edge,
        "lead_beyond_range": lead.beyond_range,
        "related_pvalue": lead.pvalue,
    }


def _serialize_lead(estimate: PairEstimate, lead: TickLeadLagResult) -> JSONObject:
    return {
        "leader": estimate.find_leader(lead),
        "lead_seconds": lead.seconds,
        "lead_interval_seconds": [lead.low_seconds, lead.high_seconds],
    }


def _serialize_pair(pair: PairAnalysis) -> JSONObject:
    dtw, coarse = pair.dtw, pair.estimate.coarse
    slow_corr = coarse and {
        "every": format_duration(coarse.spacing.bar_length),
        "corr": coarse.corr.value,
    }
    return {
        "slow_corr": slow_corr,
        "dtw_mean_lead": dtw.mean_lead,
        "dtw_cost": dtw.cost,
        "dtw_band": dtw.band,
        "dtw_stride": dtw.stride,
        "dtw_edge_share": dtw.edge_fraction,
        "cointegration": pair.cointegration._asdict() | {"reverse_pvalue": pair.reverse_pvalue},
    }


def _serialize_timeline(timeline: Timeline) -> JSONObject:
    changes = [
        {
            "time": _format_iso_time(change.time),
            "since": change.start_time and _format_iso_time(change.start_time),
            "old_seconds": change.old_seconds,
            "new_seconds": change.new_seconds,
            "shift_seconds": change.shift_seconds,
            "latency_seconds": change.latency_seconds,
            "latency_moved": change.has_latency_moved,
        }
        for change in timeline.lead_changes or []
    ]
    is_tested = timeline.lead_changes is not None
    return {"corr_by_lag": timeline.corr_by_lag, "lead_changes": changes if is_tested else None}


def _serialize_ranking(ranking: Ranking) -> JSONObject:
    entries = [
        {"rank": rank, "name": name, "leads": leads, "follows": follows}
        | {"mean_lead_seconds": seconds}
        for rank, name, leads, follows, seconds in ranking.entries
    ]
    pairs = [
        _serialize_estimate(test.estimate)
        | {
            "leader": test.estimate.ordered_names[0] if test.has_lead else None,
            "related_pvalue": test.related_pvalue,
            "lead_pvalue": test.lead_pvalue,
        }
        for test in ranking.pair_tests
    ]
    return {"ranking": entries, "pairs": pairs}


def _serialize_series(series: BarSeries, stats: UnivariateStats) -> JSONObject:
    return {
        "name": series.name,
        "rows": series.values.size,
        "changes": "log returns" if series.is_price else "differences",
        "first": series.values[0],
        "last": series.values[-1],
        "delay_seconds": series.ticks.compute_median_delay(),
        "volatility": stats.volatility,
        "adf": stats.adf._asdict(),
        "acf": stats.changes.acf,
        "acf_pvalue": stats.changes.pvalue,
        "abs_acf": stats.abs_changes.acf,
        "abs_acf_pvalue": stats.abs_changes.pvalue,
    }


def _serialize_outliers(ticks: TickSeries, jumps: list[Jump]) -> JSONObject:
    return {
        "rejected": len(ticks.outliers),
        "outliers": [
            {"time": _format_iso_time(time), "value": value}
            for time, value in ticks.select_largest_outliers(MAX_LISTED_OUTLIERS)
        ],
        "jumps": [
            {"time": _format_iso_time(time), "before": before, "after": after}
            for name, time, before, after in jumps
            if name == ticks.name
        ],
    }


def _serialize_price_discovery(discovery: PriceDiscovery) -> JSONObject:
    return {
        "venues": discovery.names,
        "leader": discovery.leader,
        **discovery.shares._asdict(),
        "every": format_duration(discovery.row_length),
        "lags": discovery.lags,
    }


def _format_iso_time(timestamp: int) -> str:
    return str(np.datetime64(timestamp, "ns")).rstrip("0").rstrip(".") + "Z"


def _convert_to_builtins(value: Any) -> Any:
    """Recursively convert numpy values and tuples to built-ins, and non-finite floats to None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _convert_to_builtins(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_builtins(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
