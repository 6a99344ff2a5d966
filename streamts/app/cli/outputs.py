"""The sinks of a command: output files, selected by suffix, and stdout."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from streamts.app.cli.process import write_or_stop
from streamts.connectors.file_sinks import ArrowSink, CSVSink, JSONLinesSink, ParquetSink
from streamts.connectors.file_sinks.text import encode_json_lines
from streamts.runtime.protocols import Sink
from streamts.runtime.threads import run_in_thread

SINKS_BY_SUFFIX: dict[str, Callable[[Path], Sink]] = {
    ".arrows": ArrowSink,
    ".csv": CSVSink,
    ".jsonl": JSONLinesSink,
    ".ndjson": JSONLinesSink,
    ".parquet": ParquetSink,
}


def create_file_sink(path: Path) -> Sink:
    if path.suffix.lower() not in SINKS_BY_SUFFIX:
        raise ValueError(f"--output must end in one of {', '.join(SINKS_BY_SUFFIX)}, got {path}")
    return SINKS_BY_SUFFIX[path.suffix.lower()](path)


def validate_output_paths(input_paths: Iterable[Path], output_paths: Sequence[Path]) -> None:
    """Reject an output that is an input, a link to one, inside one, or a duplicate output."""
    for path in input_paths:
        for output in output_paths:
            if _is_same_file(output, path) or path.resolve() in output.resolve().parents:
                raise ValueError(
                    f"writing {output} would modify the input {path}; use another path"
                )
    for index, output in enumerate(output_paths):
        if any(_is_same_file(output, other) for other in output_paths[:index]):
            raise ValueError(f"{output} is specified for two outputs; use distinct paths")


def _is_same_file(a: Path, b: Path) -> bool:
    return os.path.samefile(a, b) if a.exists() and b.exists() else a.resolve() == b.resolve()


class StdoutSink(Sink):
    """Writes JSON Lines to stdout with backpressure, and calls `stop_run` on a broken pipe."""

    def __init__(self, stop_run: Callable[[], object]) -> None:
        self._stop_run, self._is_pipe_open = stop_run, True

    async def write(self, batch: pa.RecordBatch) -> None:
        if self._is_pipe_open:  # a stopping run still emits rows for its buffered ticks
            await run_in_thread(
                lambda: write_or_stop(encode_json_lines(batch), self._handle_broken_pipe)
            )

    def _handle_broken_pipe(self) -> None:
        self._is_pipe_open = False
        self._stop_run()
