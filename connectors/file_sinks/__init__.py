"""Sinks that write files. With a checkpoint, each row is written exactly once.

Notes
-----
The following applies to `ArrowSink`, `CSVSink` and `JSONLinesSink`, which append to one file.

**Restarts.** The sink locks its file, so a second run on the same path is refused. A restart
truncates the file to its size at the checkpoint and writes the later rows again. It refuses a file
with unrelated contents. Between a crash and the restart, the last batch may be incomplete.

**Log rotation.** If the file is moved, deleted or truncated, the sink logs a warning and starts a
new file. Prefer rotation by renaming, because `copytruncate` loses the rows that are written
between the copy and the truncation. After a crash between a rotation and the next checkpoint, the
rows since the last checkpoint are in both files.

**Spreadsheet formulas.** In CSV, a header or key that begins with `=`, `+`, `-`, `@`, a tab or a
carriage return gets a leading apostrophe.
"""

from streamts.connectors.file_sinks.append_only import ArrowSink, CSVSink, JSONLinesSink
from streamts.connectors.file_sinks.parquet import ParquetSink

__all__ = ["ArrowSink", "CSVSink", "JSONLinesSink", "ParquetSink"]
