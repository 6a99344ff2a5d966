"""Wiring, the clock, execution, Arrow output and snapshots. Nothing here does I/O."""
