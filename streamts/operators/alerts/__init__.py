"""Operators that emit events from a stream."""
