"""The readers that turn each file format into blocks of named columns."""
