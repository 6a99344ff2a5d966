"""Tick sources for CSV, Parquet, Arrow, JSON, XML and Excel files, and for data frames."""

from streamts.connectors.files.errors import ReadError
from streamts.connectors.files.source import File
from streamts.connectors.files.values import read_ticks, read_values

__all__ = ["File", "ReadError", "read_ticks", "read_values"]
