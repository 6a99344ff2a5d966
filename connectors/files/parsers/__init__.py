"""The parsers that turn a column of cells into times or numbers."""
