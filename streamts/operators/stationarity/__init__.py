"""Stationarity, unit-root and cointegration tests."""
