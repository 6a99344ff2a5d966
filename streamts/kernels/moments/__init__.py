"""Kernels for sums and moments with exponential weights or over sliding windows."""
