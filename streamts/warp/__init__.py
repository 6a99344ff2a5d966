"""Warp regression: a known mean function whose time offset follows a random walk."""
