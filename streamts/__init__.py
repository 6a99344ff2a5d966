"""Streaming time-series analytics: incremental operators in a dataflow graph, Arrow out.

Each name is imported on first use, so a program loads only the modules that it needs.
"""

lazy import streamts.checks as checks
lazy import streamts.connectors as connectors
lazy import streamts.plot as plot
lazy import streamts.simulate as simulate
lazy from streamts.connectors.files import read_ticks
lazy from streamts.errors import ArgumentError, GraphStateError, SnapshotError, StreamtsError
lazy from streamts.graph.arrow.ticks import TICK_SCHEMA
lazy from streamts.graph.elementwise import clip, maximum, minimum, sign, where
lazy from streamts.graph.functions import apply, returns
lazy from streamts.graph.node import Node
lazy from streamts.graph.ohlcv import OHLCV
lazy from streamts.graph.streams import Stream
lazy from streamts.monitor import pair_monitor, pair_outputs
lazy from streamts.operators.alerts.alert import Alert
lazy from streamts.operators.alerts.correlation_drift import CorrelationDrift
lazy from streamts.operators.alerts.threshold import Threshold
lazy from streamts.operators.alerts.volatility_drift import VolatilityDrift
lazy from streamts.operators.alignment.dtw import dtw, dtw_matrix, dtw_path
lazy from streamts.operators.alignment.dtw_lead import DTWLead
lazy from streamts.operators.alignment.dtw_search import dtw_search
lazy from streamts.operators.alignment.euclidean import euclidean
lazy from streamts.operators.alignment.multi_query import MultiQueryDTW
lazy from streamts.operators.alignment.rolling_dtw import RollingDTW
lazy from streamts.operators.alignment.soft_dtw import (
    soft_dtw,
    soft_dtw_divergence,
    soft_dtw_gradient,
)
lazy from streamts.operators.alignment.spring import SPRING
lazy from streamts.operators.alignment.subsequence_dtw import SubsequenceDTW
lazy from streamts.operators.base import Operator
lazy from streamts.operators.cleaning.outlier_filter import OutlierFilter
lazy from streamts.operators.dependence.acf import ACF
lazy from streamts.operators.dependence.autocovariance import Autocovariance
lazy from streamts.operators.dependence.corr_matrix import CorrMatrix
lazy from streamts.operators.dependence.cross_corr import CrossCorr
lazy from streamts.operators.dependence.ljung_box import LjungBox
lazy from streamts.operators.dependence.pacf import PACF
lazy from streamts.operators.dependence.rolling_corr import RollingCorr
lazy from streamts.operators.dependence.rolling_cov import RollingCov
lazy from streamts.operators.dependence.spectrum import Spectrum
lazy from streamts.operators.forecasting.ar import AR
lazy from streamts.operators.forecasting.decompose import Decompose
lazy from streamts.operators.forecasting.detrend import Detrend
lazy from streamts.operators.forecasting.linear_trend import LinearTrend
lazy from streamts.operators.forecasting.mean import Mean
lazy from streamts.operators.forecasting.naive import Naive
lazy from streamts.operators.forecasting.sarimax.operator import SARIMAX
lazy from streamts.operators.forecasting.score import Score
lazy from streamts.operators.forecasting.seasonal_mean import SeasonalMean
lazy from streamts.operators.forecasting.seasonal_naive import SeasonalNaive
lazy from streamts.operators.leadlag.drift import LeadLagDrift
lazy from streamts.operators.leadlag.lead_lag import LeadLag, lead_lag
lazy from streamts.operators.order_statistics.drawdown import Drawdown
lazy from streamts.operators.order_statistics.rolling_max import RollingMax
lazy from streamts.operators.order_statistics.rolling_median import RollingMedian
lazy from streamts.operators.order_statistics.rolling_min import RollingMin
lazy from streamts.operators.order_statistics.rolling_quantile import RollingQuantile
lazy from streamts.operators.price_discovery.granger import GrangerCausality
lazy from streamts.operators.price_discovery.information_share import InformationShare
lazy from streamts.operators.python_node import PythonNode
lazy from streamts.operators.regression.kalman_hedge import KalmanHedge
lazy from streamts.operators.regression.rolling_regression import RollingRegression
lazy from streamts.operators.smoothing.ew_corr import EWCorr
lazy from streamts.operators.smoothing.ew_cov import EWCov
lazy from streamts.operators.smoothing.ew_mean import EWMean
lazy from streamts.operators.smoothing.ew_std import EWStd
lazy from streamts.operators.smoothing.ew_var import EWVar
lazy from streamts.operators.smoothing.ew_zscore import EWZScore
lazy from streamts.operators.stationarity.adf import ADF
lazy from streamts.operators.stationarity.cointegration import Cointegration
lazy from streamts.operators.stationarity.kpss import KPSS
lazy from streamts.operators.stationarity.roots import ar_roots
lazy from streamts.operators.transforms.age import Age
lazy from streamts.operators.transforms.arithmetic import Arithmetic, Comparison, Transform
lazy from streamts.operators.transforms.diff import Diff
lazy from streamts.operators.transforms.hold import Hold
lazy from streamts.operators.transforms.lag import Lag
lazy from streamts.operators.transforms.log_return import LogReturn
lazy from streamts.operators.transforms.realized_volatility import RealizedVolatility
lazy from streamts.operators.transforms.rolling_mean import RollingMean
lazy from streamts.operators.transforms.rolling_std import RollingStd
lazy from streamts.operators.transforms.rolling_sum import RollingSum
lazy from streamts.operators.transforms.rolling_var import RollingVar
lazy from streamts.operators.transforms.rolling_zscore import RollingZScore
lazy from streamts.operators.transforms.shared_returns import SharedReturns
lazy from streamts.runtime.alerts.episodes import extract_alerts
lazy from streamts.runtime.alerts.event import AlertEvent
lazy from streamts.runtime.alerts.feed_alert import FeedAlert
lazy from streamts.runtime.graphs import Graph, KeyedGraph
lazy from streamts.runtime.protocols import FiniteSource, Sink, Source
lazy from streamts.runtime.run import Run
lazy from streamts.runtime.storage.recording import Recording
lazy from streamts.warp.filter import WarpFilter
lazy from streamts.warp.regression import WarpRegression

__all__ = [
    "ACF",
    "ADF",
    "AR",
    "KPSS",
    "OHLCV",
    "PACF",
    "SARIMAX",
    "SPRING",
    "TICK_SCHEMA",
    "Age",
    "Alert",
    "AlertEvent",
    "ArgumentError",
    "Arithmetic",
    "Autocovariance",
    "Cointegration",
    "Comparison",
    "CorrMatrix",
    "CorrelationDrift",
    "CrossCorr",
    "DTWLead",
    "Decompose",
    "Detrend",
    "Diff",
    "Drawdown",
    "EWCorr",
    "EWCov",
    "EWMean",
    "EWStd",
    "EWVar",
    "EWZScore",
    "FeedAlert",
    "FiniteSource",
    "GrangerCausality",
    "Graph",
    "GraphStateError",
    "Hold",
    "InformationShare",
    "KalmanHedge",
    "KeyedGraph",
    "Lag",
    "LeadLag",
    "LeadLagDrift",
    "LinearTrend",
    "LjungBox",
    "LogReturn",
    "Mean",
    "MultiQueryDTW",
    "Naive",
    "Node",
    "Operator",
    "OutlierFilter",
    "PythonNode",
    "RealizedVolatility",
    "Recording",
    "RollingCorr",
    "RollingCov",
    "RollingDTW",
    "RollingMax",
    "RollingMean",
    "RollingMedian",
    "RollingMin",
    "RollingQuantile",
    "RollingRegression",
    "RollingStd",
    "RollingSum",
    "RollingVar",
    "RollingZScore",
    "Run",
    "Score",
    "SeasonalMean",
    "SeasonalNaive",
    "SharedReturns",
    "Sink",
    "SnapshotError",
    "Source",
    "Spectrum",
    "Stream",
    "StreamtsError",
    "SubsequenceDTW",
    "Threshold",
    "Transform",
    "VolatilityDrift",
    "WarpFilter",
    "WarpRegression",
    "apply",
    "ar_roots",
    "checks",
    "clip",
    "connectors",
    "dtw",
    "dtw_matrix",
    "dtw_path",
    "dtw_search",
    "euclidean",
    "extract_alerts",
    "lead_lag",
    "maximum",
    "minimum",
    "pair_monitor",
    "pair_outputs",
    "plot",
    "read_ticks",
    "returns",
    "sign",
    "simulate",
    "soft_dtw",
    "soft_dtw_divergence",
    "soft_dtw_gradient",
    "where",
]
