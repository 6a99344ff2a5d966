"""Operators that remove invalid values from a stream."""
