"""Kernels for moments, autocorrelation and cross-correlation over sliding windows."""
