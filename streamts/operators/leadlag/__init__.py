"""Estimation of the lead between two prices, and detection of changes in it."""
