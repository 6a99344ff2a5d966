"""Benchmarks of streamts against peer libraries. Run `python -m benchmarks --help`."""
