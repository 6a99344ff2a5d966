"""Exponentially weighted means, variances, covariances and correlations."""
