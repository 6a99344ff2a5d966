"""Extrema and quantiles of a sliding window."""
