"""A weighted mean of all values so far, with optional exponential decay."""

from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved
from streamts.kernels.regression.gram import UNDERFLOW_THRESHOLD


class WeightedMean(Record):
    total: Saved[float]
    weight: Saved[float]


@inline
def apply_decay(total: float, decay: float) -> float:
    """Return `total` * `decay`, flushed to zero near the slow and inexact subnormal range."""
    return total * decay if abs(total) > UNDERFLOW_THRESHOLD else 0.0


@inline
def update_mean(mean: WeightedMean, value: float, decay: float) -> None:
    mean.total = apply_decay(mean.total, decay) + value
    mean.weight = mean.weight * decay + 1.0


@inline
def get_mean(mean: WeightedMean) -> float:
    """Return the weighted mean, or NaN before the first value."""
    return mean.total / mean.weight
