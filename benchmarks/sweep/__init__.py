"""Timings of every operator in every call mode."""
