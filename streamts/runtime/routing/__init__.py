"""The entries of a run's log, and how they reach the graph: live, on restart and in replay."""
