"""The operator contract, and a directory for each family, with one operator per file."""
