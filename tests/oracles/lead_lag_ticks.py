"""The Hayashi-Yoshida correlation on exact timestamps, from every pair of increments."""

import numpy as np


def compute_cell_correlation(x_times, x, y_times, y, low, high):
    """Return the correlation of the increments that overlap at any lag from `low` to `high`."""
    x_increments, y_increments = np.diff(x), np.diff(y)
    starts_before_end = x_times[:-1, None] + low < y_times[None, 1:]
    ends_after_start = x_times[1:, None] + high > y_times[None, :-1]
    covariance = x_increments @ (starts_before_end & ends_after_start) @ y_increments
    return covariance / np.sqrt((x_increments @ x_increments) * (y_increments @ y_increments))
