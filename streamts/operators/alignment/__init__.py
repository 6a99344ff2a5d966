"""Operators and functions that compare series under time warping."""
