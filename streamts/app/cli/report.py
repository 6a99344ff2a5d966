"""The `report` command: analyze price files and write HTML or JSON."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
import pyarrow as pa

from streamts.app.cli.compile_listener import announce_compilation
from streamts.app.cli.files import (
    open_paths,
    read_batches_by_key,
    require_distinct,
    split_paths_and_symbols,
)
from streamts.app.cli.messages import escape_control_characters, print_stderr
from streamts.app.cli.options import ReadFlags, ReportOptions, parse_span
from streamts.app.cli.outputs import validate_output_paths
from streamts.app.cli.process import write_stdout
from streamts.app.report import build_report
from streamts.app.report.aligned_series import MAX_SERIES
from streamts.connectors.file_sinks.output_file import find_unused_path
from streamts.runtime.storage.atomic_files import open_atomic

DEFAULT_OUTPUT_PATH = Path("report.html")


@announce_compilation()
def write_report(arguments: Sequence[str], options: ReportOptions, read_options: ReadFlags) -> None:
    paths, symbols = split_paths_and_symbols(arguments)
    output_path = options.output or (None if options.json else DEFAULT_OUTPUT_PATH)
    if output_path:
        validate_output_paths(paths, [output_path])
        if output_path.suffix.lower() not in (".html", ".htm") or output_path.is_dir():
            raise ValueError(f"--output must be a file that ends in .html, got {output_path}")
    ticks = _read_tables(paths, symbols, read_options)
    log = False if options.differences else None
    report = build_report(
        ticks,
        options.last,
        options.every,
        parse_span(options.max_lag),
        log=log,
        filter_outliers=not options.keep_outliers,
        tz=read_options.tz if options.offset else None,  # otherwise the tables' own zone suffices
        offset=options.offset,
        calendar=options.calendar,
    )
    if output_path:
        html = report.html()
        if not options.output:  # only an explicit --output may overwrite a file
            output_path = find_unused_path(output_path)
        output_path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomic(output_path) as file:
            file.write(html.encode())
    if options.json:
        write_stdout(msgspec.json.format(msgspec.json.encode(report.json())) + b"\n")
    else:
        lines = map(escape_control_characters, report.findings)
        write_stdout("".join(f"{line}\n" for line in lines).encode())
    if output_path:
        print_stderr(f"The report is in {output_path}.")


def _read_tables(
    paths: Sequence[Path], symbols: Sequence[str], read_options: ReadFlags
) -> dict[str, pa.Table]:
    """Read one table per series, with timestamps in `--tz` so that days start at its midnight."""
    require_distinct(symbols)
    sources, batches = open_paths(paths, read_options), defaultdict(list)
    for source in sources:
        source.select_fields(["delay"], False)
    for key, batch in read_batches_by_key(sources, symbols, MAX_SERIES):
        batches[key].append(pa.Table.from_batches([batch]))
    time_type, tables = pa.timestamp("ns", read_options.tz or "UTC"), {}
    for key in symbols or batches:
        table = pa.concat_tables(batches[key], promote_options="default")
        tables[key] = table.set_column(0, "time", table["time"].cast(time_type))
    return tables
