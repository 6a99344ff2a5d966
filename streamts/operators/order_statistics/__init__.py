"""Minima, maxima, quantiles and drawdowns of a sliding window."""
