"""Studies of statistical accuracy and memory use."""
