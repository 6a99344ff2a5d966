"""Kernels for dynamic time warping."""
