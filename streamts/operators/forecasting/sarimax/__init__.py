"""Regression with seasonal ARIMA errors: the operator, its kernel and its Kalman filter."""
