"""A running mean that one outlier cannot dominate."""

from streamts.kernels.jit import inline

OUTLIER_FACTOR = 6.0  # a value is clipped to this multiple of the running mean that it updates


@inline
def update_robust_mean(mean: float, value: float, sample_count: int, memory: int) -> float:
    """Return the running `mean` updated with the positive `value`, clipped if an outlier."""
    if not mean:
        return value
    return mean + (min(value, OUTLIER_FACTOR * mean) - mean) / min(sample_count + 1, memory)
