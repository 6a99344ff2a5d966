"""What a run keeps on disk: a write-ahead log, checkpoints into that log, and recordings."""
