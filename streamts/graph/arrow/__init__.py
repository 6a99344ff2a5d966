"""Conversion between Arrow data and the arrays of the engine."""
