"""A Kalman filter of y = alpha + beta x + noise, where alpha and beta are random walks.

With P the covariance of (alpha, beta) in units of the noise variance, h = (1, x), g = (x, -1) and
S = 1 + h'Ph, an observation turns P into (P + det(P) gg') / S, and det(P) into det(P) / S. Unlike
the equivalent P - Phh'P / S, this subtracts nothing from the variances, so they stay positive.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.simd import LANES, fma, load_masked, sqrt, store_masked
from streamts.kernels.jit import kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import DEGENERATE, get_result_status
from streamts.operators.arguments import real
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Number

if TYPE_CHECKING:
    from streamts.graph.nodes import KalmanHedgeNode  # noqa: F401

MIN_VARIANCE, MAX_VARIANCE = 1e-30, 1e30


class KalmanHedgeResult(NamedTuple):
    beta: Number
    alpha: Number
    residual: Number
    zscore: Number


class KalmanHedgeState(State):
    step_variance: float  # like P, in units of the noise variance
    noise_precision: float
    alpha: Saved[float]
    beta: Saved[float]
    alpha_variance: Saved[float]
    covariance: Saved[float]
    beta_variance: Saved[float]
    determinant: Saved[float]
    scale: Saved[float]  # 1 / S, by which the four fields above are still to be multiplied


@kernel
def filter_hedge(state: KalmanHedgeState, y: Vector, x: Vector, out: KalmanHedgeResult) -> int:
    alpha, beta, q, determinant = state.alpha, state.beta, state.step_variance, state.determinant
    aa, ab, bb, scale = state.alpha_variance, state.covariance, state.beta_variance, state.scale
    for i in range(x.size):
        value = x[i]
        square = value * value
        # Applying `scale` last shortens the dependency chain from one division to the next.
        variance = fma(fma(bb, square, fma(ab, 2.0 * value, aa)), scale, fma(q, square, q + 1.0))
        determinant = fma(fma(q, aa + bb, determinant), scale, q * q)
        aa, ab, bb = fma(aa, scale, q), ab * scale, fma(bb, scale, q)
        scale, residual = 1.0 / variance, fma(-beta, value, y[i] - alpha)
        alpha = fma(fma(ab, value, aa), scale * residual, alpha)
        beta = fma(fma(bb, value, ab), scale * residual, beta)
        aa, ab, bb = fma(determinant, square, aa), fma(-determinant, value, ab), bb + determinant
        out.beta[i], out.alpha[i], out.residual[i], out.zscore[i] = beta, alpha, residual, scale
    for i in range(0, x.size, LANES):
        precision = load_masked(out.zscore, i, 0.0) * state.noise_precision
        store_masked(out.zscore, i, load_masked(out.residual, i, 0.0) * sqrt(precision))
    if state.rows == state.missing:  # the initial coefficients are no prediction
        out.residual[0] = out.zscore[0] = math.nan
    state.alpha, state.beta, state.determinant = alpha, beta, determinant
    state.alpha_variance, state.covariance, state.beta_variance, state.scale = aa, ab, bb, scale
    return get_result_status(beta, DEGENERATE)


class KalmanHedge(Operator["KalmanHedgeNode", KalmanHedgeResult]):
    """The hedge ratio of the first input, y, on the second, x, as a Kalman filter estimates it.

    The intercept and the slope start at zero, and take one random step for each observation. The
    variances are in the units of the inputs, so choose them for the data.

    Parameters
    ----------
    delta : float, default 1e-4
        How fast the coefficients move: the variance of each step is delta / (1 - delta).
    observation_variance : float, default 1e-3
        The variance of y about the line.
    initial_variance : float, default 1.0
        The variance of each coefficient before the first step.

    Returns
    -------
    beta : float
        The hedge ratio, after this row.
    alpha : float
        The intercept, after this row.
    residual : float
        y - alpha - beta * x, with the coefficients from before this row. NaN on the first row.
    zscore : float
        `residual` over its predicted standard deviation.

    Notes
    -----
    The model is ``y = alpha + beta x + noise``, where alpha and beta are random walks. If ``delta
    (1 + x^2)`` is not far below `observation_variance`, the coefficients absorb the spread, and
    `residual` is little more than its latest change.

    Examples
    --------
    >>> hedge = KalmanHedge().update_many([20, 24, 22, 26], [10, 12, 11, 13])
    >>> hedge.beta.round(2).tolist()
    [1.98, 2.0, 2.0, 2.0]
    """

    delta: float = 1e-4
    observation_variance: float = 1e-3
    initial_variance: float = 1.0

    kernel = filter_hedge
    examples = {}, {"delta": 1e-7, "observation_variance": 2.0, "initial_variance": 100.0}

    def new_state(self) -> KalmanHedgeState:
        delta = real("delta", self.delta, 0, 0.999)
        noise = real("observation_variance", self.observation_variance, MIN_VARIANCE, MAX_VARIANCE)
        variance = real("initial_variance", self.initial_variance, 0, MAX_VARIANCE) / noise
        return KalmanHedgeState(
            step_variance=delta / (1 - delta) / noise,
            noise_precision=1 / noise,
            alpha_variance=variance,
            beta_variance=variance,
            determinant=variance**2,
            scale=1.0,
        )
