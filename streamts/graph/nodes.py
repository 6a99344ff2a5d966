"""The fields of each operator's node, for type checkers and editors.

These classes are never instantiated: at run time every node is a `Node`.
"""

from typing import Any

from streamts.graph.node import Node
from streamts.graph.streams import Stream


class TypedNode(Node):
    operator: Any  # so that the methods of each operator class, such as `predict`, are accepted


class ACFNode(TypedNode):
    acf: Stream
    band: Stream


class ADFNode(TypedNode):
    stat: Stream
    pvalue: Stream
    lags: Stream
    critical_1: Stream
    critical_5: Stream
    critical_10: Stream


class ARNode(TypedNode):
    coef: Stream
    intercept: Stream
    sigma: Stream
    forecast: Stream
    residual: Stream
    low: Stream
    high: Stream
    order: Stream


class AgeNode(TypedNode):
    rows: Stream
    seconds: Stream
    share: Stream


class AlertNode(TypedNode):
    fired: Stream
    cleared: Stream
    active: Stream


class CointegrationNode(TypedNode):
    stat: Stream
    pvalue: Stream
    hedge_ratio: Stream
    intercept: Stream
    zscore: Stream
    half_life: Stream
    lags: Stream
    critical_1: Stream
    critical_5: Stream
    critical_10: Stream


class CrossCorrNode(TypedNode):
    corr: Stream
    band: Stream


class DTWLeadNode(TypedNode):
    lead: Stream
    edge_share: Stream
    cost: Stream


class DecomposeNode(TypedNode):
    trend: Stream
    seasonal: Stream
    remainder: Stream


class DriftNode(TypedNode):
    fired: Stream
    old_lag: Stream
    new_lag: Stream
    moved: Stream
    reversed: Stream
    lost: Stream
    lag: Stream
    evidence: Stream
    old_seconds: Stream
    new_seconds: Stream


class ForecastNode(TypedNode):
    forecast: Stream
    low: Stream
    high: Stream
    residual: Stream
    sigma: Stream


class GrangerCausalityNode(TypedNode):
    stat: Stream
    pvalue: Stream


class InformationShareNode(TypedNode):
    share: Stream
    share_low: Stream
    share_high: Stream
    component_share: Stream


class KPSSNode(TypedNode):
    stat: Stream
    pvalue: Stream
    lags: Stream


class KalmanHedgeNode(TypedNode):
    beta: Stream
    alpha: Stream
    residual: Stream
    zscore: Stream


class LatencyShiftNode(TypedNode):
    moved: Stream
    a_seconds: Stream
    b_seconds: Stream


class LeadLagNode(TypedNode):
    lag: Stream
    corr: Stream
    low: Stream
    high: Stream
    significant: Stream
    pvalue: Stream
    leader: Stream
    refined: Stream
    ratio: Stream
    at_edge: Stream
    instant_corr: Stream


class LevelsNode(TypedNode):
    x: Stream
    y: Stream
    scaled_x: Stream
    scaled_y: Stream
    differences: Stream


class LinearTrendNode(TypedNode):
    forecast: Stream
    low: Stream
    high: Stream
    residual: Stream
    sigma: Stream
    slope: Stream
    intercept: Stream


class LjungBoxNode(TypedNode):
    stat: Stream
    pvalue: Stream


class MatchNode(TypedNode):
    fired: Stream
    start: Stream
    end: Stream
    cost: Stream


class OHLCVNode(TypedNode):
    open: Stream
    high: Stream
    low: Stream
    close: Stream
    volume: Stream
    vwap: Stream
    count: Stream


class OutlierFilterNode(TypedNode):
    value: Stream
    fired: Stream
    rejected: Stream


class PACFNode(TypedNode):
    pacf: Stream
    band: Stream


class QueryMatchNode(TypedNode):
    fired: Stream
    query: Stream
    start: Stream
    end: Stream
    cost: Stream
    starts: Stream
    costs: Stream


class ReturnDriftNode(TypedNode):
    fired: Stream
    old_value: Stream
    new_value: Stream
    evidence: Stream


class RollingRegressionNode(TypedNode):
    beta: Stream
    alpha: Stream
    residual: Stream
    r_squared: Stream


class SARIMAXNode(TypedNode):
    forecast: Stream
    low: Stream
    high: Stream
    residual: Stream
    sigma: Stream
    coef: Stream
    intercept: Stream


class ScoreNode(TypedNode):
    mae: Stream
    rmse: Stream
    mase: Stream
    coverage: Stream
    baseline_mae: Stream
    baseline_rmse: Stream
    scored: Stream


class SpectrumNode(TypedNode):
    density: Stream
    period: Stream


class ThresholdNode(TypedNode):
    fired: Stream
    cleared: Stream
    active: Stream
    value: Stream


class TickDriftNode(TypedNode):
    fired: Stream
    old_lag: Stream
    new_lag: Stream
    moved: Stream
    reversed: Stream
    lost: Stream
    lag: Stream
    evidence: Stream
    old_seconds: Stream
    new_seconds: Stream
    shift_seconds: Stream
    since_seconds: Stream
    seconds: Stream
    exact: Stream


class TickLeadLagNode(TypedNode):
    lag: Stream
    corr: Stream
    low: Stream
    high: Stream
    significant: Stream
    pvalue: Stream
    leader: Stream
    refined: Stream
    ratio: Stream
    at_edge: Stream
    instant_corr: Stream
    seconds: Stream
    low_seconds: Stream
    high_seconds: Stream
    beyond_range: Stream


class WarpNode(TypedNode):
    offset: Stream
    amplitude: Stream
    intercept: Stream
    sigma_y: Stream
    sigma_t: Stream
    forecast: Stream
    low: Stream
    high: Stream
    next_peak: Stream
