"""Linear regressions of one series on another."""
