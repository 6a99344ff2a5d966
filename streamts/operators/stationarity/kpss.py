"""The KPSS test on a sliding window. With e the residuals about a level or a line, S their partial
sums and gamma their autocovariances, its statistic is

    sum of S[t]^2  /  (n^2 (gamma[0] + 2 sum of (1 - k / (lags + 1)) gamma[k] over k = 1..lags))
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Shared
from streamts.kernels.regression.kpss import (
    AUTOMATIC_LAGS,
    KPSSSums,
    append_kpss_values,
    compute_kpss_statistic,
)
from streamts.kernels.status import DEGENERATE, WARMING, get_result_status
from streamts.operators.arguments import validate_choice, validate_integer
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Count, Number
from streamts.operators.stationarity.unit_root import compute_schwert_lags

if TYPE_CHECKING:
    from streamts.graph.nodes import KPSSNode  # noqa: F401

# The critical values at `PVALUES`, by trend, from Kwiatkowski, Phillips, Schmidt and Shin (1992).
PVALUES = 0.1, 0.05, 0.025, 0.01
CRITICAL_VALUES = {"c": (0.347, 0.463, 0.574, 0.739), "ct": (0.119, 0.146, 0.176, 0.216)}


class KPSSResult(NamedTuple):
    stat: Number
    pvalue: Number
    lags: Count


class KPSSState(State):
    sums: KPSSSums
    critical_values: Shared[Vector]


@kernel
def update_kpss(state: KPSSState, x: Vector, out: KPSSResult) -> int:
    acf, offset = state.sums.acf, 0
    while offset < x.size:
        row_count = append_kpss_values(state.sums, x[offset:])
        for row in range(row_count):
            end = acf.history.filled - row_count + row + 1
            stat, lags = compute_kpss_statistic(state.sums, row, end)
            out.stat[offset + row] = stat
            out.pvalue[offset + row] = _interpolate_pvalue(state.critical_values, stat)
            out.lags[offset + row] = math.nan if math.isnan(stat) else lags
        offset += row_count
    return get_result_status(out.stat[-1], WARMING if acf.value_count < acf.window else DEGENERATE)


@inline
def _interpolate_pvalue(critical_values: Vector, stat: float) -> float:
    if stat <= critical_values[0]:
        return PVALUES[0]
    for i in range(1, critical_values.size):
        if stat <= critical_values[i]:
            low, high = critical_values[i - 1], critical_values[i]
            fraction = (stat - low) / (high - low)
            return PVALUES[i - 1] + fraction * (PVALUES[i] - PVALUES[i - 1])
    return math.nan if math.isnan(stat) else PVALUES[-1]


class KPSS(Operator["KPSSNode", KPSSResult]):
    """The KPSS test: statsmodels' `kpss` on a sliding window. A low p-value rejects stationarity.

    Parameters
    ----------
    window : int
        The number of latest observations to test.
    lags : int, "auto" or "legacy", default "auto"
        The number of lags in the long-run variance. "auto" selects it from the data on each row,
        and "legacy" uses Schwert's rule.
    trend : {"c", "ct"}, default "c"
        The null hypothesis: stationarity about a constant, or about a linear trend.

    Returns
    -------
    stat : float
        The KPSS statistic.
    pvalue : float
        The p-value, interpolated in a table and clipped to its range of 0.01 to 0.1.
    lags : int
        The number of lags used.

    Notes
    -----
    With e the residuals about a constant or a line, S their partial sums and gamma their
    autocovariances, the statistic is::

        sum(S[t]^2) / (n^2 (gamma[0] + 2 sum((1 - k / (lags + 1)) gamma[k], k = 1..lags)))

    "auto" is the rule of Hobijn, Franses and Ooms. It tracks 15 lags for a window of 500, 63 for
    10,000 and 183 for 100,000, however few it selects.

    A row takes O(`lags`) time. It takes O(`window`) time where sliding sums would be inexact (a
    trend far larger than the noise) or too short (over 1,000 lags, or an overdifferenced series
    with "auto"). A constant or exactly linear window is degenerate.

    Examples
    --------
    >>> noise = np.random.default_rng(1).normal(size=200)
    >>> [KPSS(window=200).update_many(x).pvalue[-1].item() for x in (noise, noise.cumsum())]
    [0.1, 0.01]
    """

    window: int
    lags: int | str = "auto"
    trend: str = "c"

    kernel = update_kpss
    examples = (
        {"window": 60},
        {"window": 41, "trend": "ct"},
        {"window": 30, "lags": "legacy"},
        {"window": 9, "lags": 0},
    )
    level_free = scale_free = KPSSResult._fields

    def new_state(self) -> KPSSState:
        window = validate_integer("window", self.window, 4)
        has_slope = validate_choice("trend", self.trend, CRITICAL_VALUES) == "ct"
        if not isinstance(self.lags, str):
            lags = validate_integer("lags", self.lags, 0, window - 1)
        elif validate_choice("lags", self.lags, ("auto", "legacy")) == "legacy":
            lags = min(compute_schwert_lags(window), window - 1)
        else:
            lags = AUTOMATIC_LAGS
        sums = KPSSSums.create(window, lags, has_slope)
        return KPSSState(sums=sums, critical_values=np.array(CRITICAL_VALUES[self.trend]))

    def recent(self) -> Matrix:
        return self.state.sums.acf.history.recent()

    @property
    def lookback(self) -> int:
        return self.window
