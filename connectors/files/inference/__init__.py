"""Inference of each column's role from a sample of the rows."""
