"""Which of several series moves first, from regressions on their lags."""
