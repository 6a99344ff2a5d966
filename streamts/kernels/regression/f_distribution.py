"""The upper tail of the F distribution, from the regularized incomplete beta function."""

import math

from streamts.kernels.jit import inline, kernel

MAX_TERMS = 10_000
TOLERANCE = 1e-14


@kernel
def compute_f_tail(stat: float, numerator_df: float, denominator_df: float) -> float:
    """Return the probability that an F variable exceeds `stat`, or NaN if `stat` is NaN."""
    if not stat > 0.0:
        return 1.0 if stat == 0.0 else math.nan
    a, b, odds = denominator_df / 2, numerator_df / 2, stat * numerator_df / denominator_df
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    density = math.exp(b * math.log(odds) - (a + b) * math.log1p(odds) - log_beta)
    x = 1.0 / (1.0 + odds)
    if x < (a + 1.0) / (a + b + 2.0):
        return density * _evaluate_continued_fraction(a, b, x) / a
    return 1.0 - density * _evaluate_continued_fraction(b, a, odds * x) / b


@inline
def _evaluate_continued_fraction(a: float, b: float, x: float) -> float:
    """Return 1 / (1 + d[1] / (1 + d[2] / ...)), for the terms d of the incomplete beta function.

    The recurrence of the convergents is rescaled on each step, so that the denominator is 1.
    """
    value, previous_numerator, previous_denominator = 1.0, 0.0, 1.0
    for m in range(MAX_TERMS):
        odd_term = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even_term = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        numerator = value + odd_term * previous_numerator
        denominator = 1.0 + odd_term * previous_denominator
        scale = 1.0 / (denominator + even_term)
        previous_numerator, previous_denominator = numerator * scale, denominator * scale
        previous_value, value = value, (numerator + even_term * value) * scale
        if abs(value - previous_value) <= TOLERANCE * abs(value):
            break
    return value
