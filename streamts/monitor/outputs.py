"""The nodes of the pair monitor."""

import math
import operator
from typing import Any, NamedTuple

from streamts.durations import SECOND
from streamts.graph.elementwise import where
from streamts.graph.functions import returns
from streamts.graph.node import Node
from streamts.graph.streams import Stream
from streamts.monitor.exact_bars import select_tick_operators
from streamts.monitor.receipt_lead import build_receipt_lead
from streamts.monitor.series import Series, StreamPair, build_series, get_closes
from streamts.monitor.settings import MonitorSettings
from streamts.operators.alerts.latency_shift import LatencyShift
from streamts.operators.cleaning.outlier_filter import OutlierFilter
from streamts.operators.dependence.acf import ACF
from streamts.operators.dependence.cross_corr import CrossCorr
from streamts.operators.dependence.rolling_corr import RollingCorr
from streamts.operators.fields import Field
from streamts.operators.forecasting.ar import AR
from streamts.operators.leadlag.current_lead import apply_drift
from streamts.operators.leadlag.drift import LeadLagDrift
from streamts.operators.leadlag.lead_lag import LeadLag
from streamts.operators.order_statistics.rolling_median import RollingMedian
from streamts.operators.stationarity.adf import ADF
from streamts.operators.stationarity.cointegration import Cointegration
from streamts.operators.transforms.age import Age

ACF_LAGS, AR_ORDER, UNIT_ROOT_LAGS = 10, 2, 4
DELAY_TICKS = 51  # a feed's delay is the median of so few, that it moves before an alert can fire

type MonitorOutputs = dict[str, Stream | Node]


class Analysis(NamedTuple):
    """The statistics of two series, and the inner nodes that have a state."""

    inputs: StreamPair
    series: Series
    outputs: MonitorOutputs
    lead: Any
    drift: Any
    bar_lead: Any
    receipt_lead: Any  # None for bar streams
    shared_returns: Stream


def build_analysis(
    inputs: StreamPair, series: Series, settings: MonitorSettings, has_exact_bars: bool = True
) -> Analysis:
    """Analyze the `series` of two tick or bar streams. Only the leads use the ticks' times."""
    observation_count, max_lag_bars = settings.observation_count, settings.max_lag_bars
    (x, y), bars, ticks = series.levels, series.scaled_bars, series.scaled_ticks
    increments: dict[str, Any] = {"max_gap": settings.max_gap, "log": bool(settings.log)}

    def build_levels() -> StreamPair:
        """Each call adds its own logarithm nodes, as the definition in a stored snapshot has."""
        return (x.log(), y.log()) if settings.log else (x, y)

    windows, has_ticks = (settings.window_bars, settings.min_periods), inputs[0].rate.is_ticks
    max_lag = settings.max_lag if has_ticks else max_lag_bars
    lead_class, drift_class = (
        select_tick_operators(settings) if has_ticks and has_exact_bars else (LeadLag, LeadLagDrift)
    )
    lead = lead_class(max_lag, *windows, **increments)(*ticks)
    drift = drift_class(max_lag, settings.false_alarm_bars, **increments)(*ticks)
    bar_lead = LeadLag(max_lag_bars, *windows, **increments)(*bars) if has_ticks else lead
    receipt_lead = build_receipt_lead(lead, _get_delays(inputs)) if has_ticks else None
    shared_returns = returns(*bars, **increments)
    cross = CrossCorr(
        max_lag_bars,
        max(observation_count, 2 * max_lag_bars),
        min_periods=max(max_lag_bars + 1, observation_count // 10),
    )
    outputs = {
        "rolling_corr": RollingCorr(observation_count)(*shared_returns),
        "cross": cross(*shared_returns),
        "adf": ADF(observation_count, max_lag=UNIT_ROOT_LAGS)(operator.sub(*build_levels())),
        "coint": Cointegration(observation_count, max_lag=UNIT_ROOT_LAGS)(*build_levels()),
        **_build_price_outputs("a", series, returns(x, **increments), settings),
        **_build_price_outputs("b", series, returns(y, **increments), settings),
        **({} if series.differences is None else {"differences": series.differences}),
    }
    return Analysis(inputs, series, outputs, lead, drift, bar_lead, receipt_lead, shared_returns[0])


def build_outputs(
    a: Stream, b: Stream, settings: MonitorSettings
) -> tuple[MonitorOutputs, Analysis]:
    """Return the monitor's outputs for two tick or bar streams, and their analysis."""
    filters = {"a": OutlierFilter()(a), "b": OutlierFilter()(b)}
    inputs = filters["a"].value, filters["b"].value
    analysis = build_analysis(inputs, build_series(*inputs, settings), settings)
    lead, drift, peak = analysis.lead, analysis.drift, analysis.bar_lead
    if a.rate.is_ticks:
        lead = apply_drift(lead, drift, settings.window_bars)
        clock_outputs = _build_clock_outputs(inputs, analysis.receipt_lead, drift)
    else:
        clock_outputs = _convert_to_seconds(lead, drift, settings.every / SECOND)
    outputs: MonitorOutputs = {
        # It is that of the bars' returns, as the bid-ask bounce dilutes that of ticks. The peak of
        # an unrelated pair is the maximum of noise, so lag 0 is reported instead.
        "corr": peak.significant * peak.corr + ~peak.significant * peak.instant_corr,
        "lead": lead,
        "drift": drift,
        **analysis.outputs,
        **clock_outputs,
    }
    for prefix, node in filters.items():
        count = get_closes(node.rejected).hold()
        outputs[f"{prefix}_rejected"] = count.create_view(Field("value", "count"), count.rate)
    return outputs, analysis


def _get_delays(inputs: StreamPair) -> list[Stream]:
    """Return the delay of each tick that the filters of `inputs` read."""
    sources = (stream.source.inputs[-1] for stream in inputs)
    return [ticks.get_field("delay", is_required=False) for ticks in sources]


def _build_clock_outputs(inputs: StreamPair, receipt_lead: Any, drift: Any) -> MonitorOutputs:
    median = RollingMedian(DELAY_TICKS, min_periods=1)
    a_delay, b_delay = (median(delays).last().hold() for delays in _get_delays(inputs))
    shift = LatencyShift()(a_delay, b_delay, drift.fired, drift.since_seconds, drift.shift_seconds)
    return {
        "a_delay_seconds": a_delay,
        "b_delay_seconds": b_delay,
        "receipt_lead_seconds": where(receipt_lead.significant, receipt_lead.seconds),
        "latency": shift,
    }


def _convert_to_seconds(lead: Any, drift: Any, bar_seconds: float) -> MonitorOutputs:
    """Return the columns that the operators on ticks have, and those on bars lack."""
    return {
        "lead_seconds": lead.lag * bar_seconds,
        "lead_low_seconds": lead.low * bar_seconds,
        "lead_high_seconds": lead.high * bar_seconds,
        "lead_beyond_range": lead.significant & lead.at_edge,
        "drift_shift_seconds": drift.new_seconds - drift.old_seconds,
        "drift_since_seconds": drift.new_seconds * math.nan,
        "drift_seconds": drift.lag * bar_seconds,
    }


def _build_price_outputs(
    prefix: str, series: Series, price_returns: Stream, settings: MonitorSettings
) -> MonitorOutputs:
    price, limited_returns = series.prices[prefix == "b"], series.limit_returns(price_returns)
    age, window = Age(settings.window_bars)(price), settings.observation_count
    returns_acf, abs_returns_acf = (
        ACF(ACF_LAGS, window)(stream) for stream in (limited_returns, abs(limited_returns))
    )
    outputs: MonitorOutputs = {
        "price": price,
        "return": price_returns,
        "age_seconds": age.seconds,
        "share": age.share,
        "acf": returns_acf.acf,
        "abs_acf": abs_returns_acf.acf,
        "acf_band": returns_acf.band,
        "ar": AR(AR_ORDER, window=window)(limited_returns),
    }
    return {f"{prefix}_{suffix}": output for suffix, output in outputs.items()}
