"""Statistics of a single series: volatility, autocorrelation and a unit root test."""

from dataclasses import dataclass
from typing import NamedTuple

from streamts.app.report.aligned_series import MIN_INTERVALS, BarSeries
from streamts.app.report.batch import compute_last_result, select_strided_rows
from streamts.app.report.inference import (
    CRITICAL_Z,
    compute_acf_standard_errors,
    compute_portmanteau_pvalue,
)
from streamts.app.report.quantities import Spacing, estimate_spacing
from streamts.kernels.arrays import Vector
from streamts.operators.dependence.acf import ACF
from streamts.operators.dependence.ljung_box import LjungBox
from streamts.operators.stationarity.adf import ADF, ADFResult

ACF_LAGS = 30


class AutocorrelationTest(NamedTuple):
    acf: Vector  # starts at lag 0
    band: Vector | float
    pvalue: float  # for the null hypothesis of no autocorrelation at any lag


@dataclass(frozen=True)
class UnivariateStats:
    name: str
    spacing: Spacing
    volatility: float
    changes: AutocorrelationTest
    abs_changes: AutocorrelationTest
    adf: ADFResult


def compute_univariate_stats(series: BarSeries, bar_length: int) -> UnivariateStats:
    [changes] = series.changes.values
    if changes.size < MIN_INTERVALS:
        raise ValueError(
            f"{series.name!r} has too few rows between its gaps: {changes.size} intervals, "
            f"and a report requires {MIN_INTERVALS}"
        )
    lags = min(ACF_LAGS, changes.size // 4)
    levels = series.levels[select_strided_rows(series.bars.size)]
    return UnivariateStats(
        series.name,
        estimate_spacing(series.bars, bar_length),
        float(changes.std(ddof=1)),
        _run_robust_portmanteau(changes, lags),
        _run_ljung_box(abs(changes), lags),
        compute_last_result(ADF(levels.size), levels),
    )


def _run_robust_portmanteau(values: Vector, lags: int) -> AutocorrelationTest:
    acf = compute_last_result(ACF(lags), values).acf
    errors = compute_acf_standard_errors(values, lags)
    pvalue = compute_portmanteau_pvalue(acf[1:] / errors)
    return AutocorrelationTest(acf, CRITICAL_Z * errors, pvalue)


def _run_ljung_box(values: Vector, lags: int) -> AutocorrelationTest:
    acf, band = compute_last_result(ACF(lags), values)
    return AutocorrelationTest(acf, band, compute_last_result(LjungBox(lags), values).pvalue)
