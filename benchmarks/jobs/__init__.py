"""Job groups. Each module defines `run_jobs(options)`, which yields `Comparison` objects."""
