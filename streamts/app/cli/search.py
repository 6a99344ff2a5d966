"""The `search` command: find the best DTW matches of a query in a series."""

import sys
from pathlib import Path

import msgspec
import numpy as np

from streamts.app.cli.compile_listener import announce_compilation
from streamts.app.cli.messages import print_stderr
from streamts.app.cli.options import ReadFlags, SearchOptions
from streamts.app.cli.process import write_stdout
from streamts.app.cli.terminal import build_table, create_console
from streamts.app.formatting import format_timestamps
from streamts.connectors.files import ReadError, read_values
from streamts.connectors.files.values import read_series
from streamts.kernels.arrays import IntMatrix, Vector
from streamts.operators.alignment.dtw_search import dtw_search
from streamts.time_format import format_rfc3339

DEFAULT_BAND_FRACTION = 0.1  # of the query length


@announce_compilation()
def print_matches(
    query_path: Path,
    series_path: Path,
    symbol: str | None,
    options: SearchOptions,
    read_options: ReadFlags,
) -> None:
    file_arguments = read_options.to_file_arguments()
    # The query often has a single column, so --time, --key and --value apply only to the series.
    query_columns = {"time": None, "key": None, "value": options.query_value}
    try:
        query = read_values(query_path, **file_arguments | query_columns)
    except ReadError as error:
        error.option = "query_value" if error.option == "value" else error.option
        raise
    series, times = read_series(series_path, symbol=symbol, **file_arguments)
    if query.size > series.size:
        raise ValueError(
            f"the query has {query.size:,} values and the series only {series.size:,}; "
            "pass the query first"
        )
    band = options.band
    band = max(round(query.size * DEFAULT_BAND_FRACTION), 1) if band is None else band
    starts, costs = dtw_search(series, query, band, options.top, not options.raw)
    scale = "raw" if options.raw else "z-normalized"
    print_stderr(
        f"Searched {series.size:,} values: query length {query.size:,}, {scale}, --band {band}"
    )
    if options.max_cost is not None:
        is_within_cost = costs <= options.max_cost
        starts, costs = starts[is_within_cost], costs[is_within_cost]
    bounds = np.column_stack([starts, starts + query.size - 1])
    if not starts.size:
        print_stderr("No matches.")
    else:
        print_results = _print_json if options.json or not sys.stdout.isatty() else _print_table
        print_results(bounds, costs, None if times is None else times[bounds])


def _print_json(bounds: IntMatrix, costs: Vector, times: IntMatrix | None) -> None:
    """Print one line per match. Each row of `bounds` and of `times` is a (start, end) pair."""
    matches = [
        {"start": start, "end": end, "cost": cost}
        for (start, end), cost in zip(bounds.tolist(), costs.tolist(), strict=True)
    ]
    if times is not None:
        for match, (start, end) in zip(matches, times.tolist(), strict=True):
            match |= {"start_time": format_rfc3339(start), "end_time": format_rfc3339(end)}
    write_stdout(msgspec.json.Encoder().encode_lines(matches))


def _print_table(bounds: IntMatrix, costs: Vector, times: IntMatrix | None) -> None:
    columns = {
        "Match": range(1, len(bounds) + 1),
        "Start": bounds[:, 0],
        "End": bounds[:, 1],
        "Cost": [f"{cost:.6g}" for cost in costs],
    }
    if times is not None:
        columns |= {
            "From (UTC)": format_timestamps(times[:, 0]),
            "To": format_timestamps(times[:, 1]),
        }
    rows = zip(*columns.values(), strict=True)
    create_console().print(build_table(columns, rows, left_aligned_count=0))
