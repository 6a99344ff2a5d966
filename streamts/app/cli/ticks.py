"""The `ticks` command: print or convert the ticks of a file."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamts.app.cli.compile_listener import announce_compilation
from streamts.app.cli.files import open_path, read_batches
from streamts.app.cli.messages import print_stderr
from streamts.app.cli.options import ReadFlags
from streamts.app.cli.outputs import create_file_sink, validate_output_paths
from streamts.app.cli.process import write_stdout
from streamts.app.cli.terminal import build_table, build_text, create_console
from streamts.app.formatting import format_timestamps
from streamts.connectors.file_sinks import ParquetSink
from streamts.connectors.file_sinks.output_file import rename_to_backup
from streamts.connectors.file_sinks.parquet_writer import open_parquet_writer
from streamts.connectors.file_sinks.text import (
    encode_csv_header,
    encode_csv_rows,
    encode_json_lines,
)
from streamts.graph.arrow.ticks import TICK_SCHEMA
from streamts.runtime.columns import get_times
from streamts.runtime.protocols import Sink

PREVIEW_ROWS = 10  # rows in each of the head and the tail shown on a terminal


@announce_compilation()
def print_ticks(path: Path, output: Path | None, as_json: bool, read_options: ReadFlags) -> None:
    validate_output_paths([path], [output] if output else [])
    sink = output and create_file_sink(output)
    streams_to_terminal = as_json and sys.stdout.isatty() and not sink
    reader = read_batches(open_path(path, read_options), shows_progress=not streams_to_terminal)
    with contextlib.closing(reader):
        # The reader validates the entire file before its first batch. Fetch that batch first, so
        # that an invalid file produces no output.
        first_batch = list(itertools.islice(reader, 1))
        batches = itertools.chain(first_batch, reader)
        if isinstance(sink, ParquetSink):
            print_stderr(f"Wrote {_write_parquet(batches, sink.path):,} ticks to {output}.")
        elif sink:
            print_stderr(f"Wrote {asyncio.run(_write_batches(batches, sink)):,} ticks to {output}.")
        elif sys.stdout.isatty() and not as_json:
            _print_preview(batches)
        else:
            write_stdout(b"" if as_json else encode_csv_header(TICK_SCHEMA))
            for batch in batches:
                write_stdout((encode_json_lines if as_json else encode_csv_rows)(batch))


async def _write_batches(batches: Iterable[pa.RecordBatch], sink: Sink) -> int:
    tick_count = 0
    await sink.open(TICK_SCHEMA)
    try:
        for batch in batches:
            await sink.write(batch)
            tick_count += len(batch)
    finally:
        await sink.close()
    return tick_count


def _write_parquet(batches: Iterable[pa.RecordBatch], path: Path) -> int:
    """Write `batches` to one file. `ParquetSink` would write a directory of parts."""
    tick_count = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        rename_to_backup(path)
    with open_parquet_writer(path, TICK_SCHEMA) as writer:
        for batch in batches:
            writer.write_batch(batch)
            tick_count += len(batch)
    return tick_count


def _print_preview(batches: Iterable[pa.RecordBatch]) -> None:
    preview, tick_count = pa.RecordBatch.from_pylist([], TICK_SCHEMA), 0
    for batch in batches:
        preview, tick_count = pa.concat_batches([preview, batch]), tick_count + len(batch)
        if len(preview) > 2 * PREVIEW_ROWS:
            preview = pa.concat_batches([preview[:PREVIEW_ROWS], preview[-PREVIEW_ROWS:]])
    times = format_timestamps(get_times(preview))
    columns = times, preview["key"].to_pylist(), preview["value"].to_pylist()
    rows: list[Any] = list(zip(*columns, strict=True))
    if omitted_count := tick_count - len(preview):
        rows.insert(PREVIEW_ROWS, [build_text(f"{omitted_count:,} more", "dim")])
    create_console().print(build_table(["Time (UTC)", "Key", "Value"], rows, left_aligned_count=2))
    hint = " Pipe the output, or pass -o, to get all of them." if omitted_count else ""
    print_stderr(f"{tick_count:,} ticks.{hint}")
