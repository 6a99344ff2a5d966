"""Lags, differences, returns, element-wise arithmetic and rolling moments."""
