"""Autocorrelation, cross-correlation and related measures of dependence."""
