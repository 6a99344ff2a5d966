"""Models that forecast the next rows."""
