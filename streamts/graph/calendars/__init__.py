"""Where bars begin: by the wall clock, by month or by trading session."""
