"""Kernels for least squares, unit-root tests and forecast intervals."""
