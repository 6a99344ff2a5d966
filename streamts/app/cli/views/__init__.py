"""The terminal displays of a run."""
