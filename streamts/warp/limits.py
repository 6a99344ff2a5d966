"""Limits on a cycle, shared by `WarpFilter` and `WarpRegression`."""

MAX_HARMONICS = 8


def compute_min_period(harmonic_count: int) -> float:
    """Return the minimum period in rows, below which the highest harmonic would be aliased."""
    return max(4.0, 2.0 * harmonic_count + 1)
