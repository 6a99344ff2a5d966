"""The commands and their arguments. Implementations are imported lazily, to keep --help fast."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated
lazy from importlib import metadata

import typer

from streamts.app.cli.config_file import ConfigPath, UsageError
from streamts.app.cli.options import (
    DashboardFlag,
    DashboardPort,
    FeedOptions,
    MonitorOptions,
    ReadFlags,
    ReportOptions,
    SearchOptions,
    ServiceOptions,
    define_argument,
    expand_option_groups,
    general_option,
    output_option,
)
from streamts.app.cli.process import exit_immediately, handle_signals
lazy from streamts.app.cli.compile import compile_kernels
lazy from streamts.app.cli.demo import run_demo
lazy from streamts.app.cli.replay import serve_recording
lazy from streamts.app.cli.report import write_report
lazy from streamts.app.cli.search import print_matches
lazy from streamts.app.cli.ticks import print_ticks
lazy from streamts.app.cli.user_app import add_line_to_errors, run_app
lazy from streamts.app.cli.watch import run_watch

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


def exit_successfully_on_signal() -> AbstractContextManager[None]:
    """Exit with status 0 on a signal, even at startup: it is how long-running commands end."""
    return handle_signals(lambda: exit_immediately(0))


def print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"streamts {metadata.version('streamts')}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    version: Annotated[
        bool, general_option(None, "Show the version.", "--version", callback=print_version)
    ] = False,
) -> None:
    """Streaming time-series analytics: which series leads, by how much, and when that changes."""


@app.command("demo")
def handle_demo(
    seconds: Annotated[
        int, general_option("NUMBER", "Duration of the simulation.", min=10, max=3600)
    ] = 15,
    speed: Annotated[float, general_option("FACTOR", "Playback speed.", min=0.01)] = 1,
    output: Annotated[
        Path, output_option("PATH", "Output file for the rows.", "--output", "-o")
    ] = Path("streamts-demo.arrows"),
    dashboard: DashboardFlag = False,
    port: DashboardPort = 8050,
) -> None:
    """Monitor a simulated market in which the lead changes. Runs offline."""
    with exit_successfully_on_signal():
        run_demo(seconds, speed, ServiceOptions(output=[output], dashboard=dashboard, port=port))


@app.command("watch")
@expand_option_groups
def handle_watch(
    monitor_options: MonitorOptions,
    service_options: ServiceOptions,
    feed_options: FeedOptions,
    read_options: ReadFlags,
    source: Annotated[
        str | None,
        define_argument(
            "SOURCE",
            "binance, bybit, coinbase, kraken or okx; a ws:// or mqtt:// URL; "
            "a file; or a recording. Omit it if each symbol is VENUE:SYMBOL.",
        ),
    ] = None,
    symbols: Annotated[
        list[str] | None, define_argument("A B ...", "Two or more symbols, or more files.")
    ] = None,
    config: ConfigPath = None,
) -> None:
    """Monitor lead-lag between symbols from an exchange, a URL or files.

    \b
    streamts watch binance BTCUSDT ETHUSDT
    streamts watch binance:BTCUSDT binance-futures:BTCUSDT coinbase:BTC-USD
    streamts watch ws://localhost:8765 A B --time ts --key symbol --value price
    streamts watch spot.csv futures.csv
    """
    if not (arguments := [*filter(None, [source]), *(symbols or ())]):
        raise UsageError("Missing argument 'SOURCE'.")
    with exit_successfully_on_signal():
        run_watch(arguments, monitor_options, feed_options, read_options, service_options)


@app.command("report")
@expand_option_groups
def handle_report(
    files: Annotated[
        list[str], define_argument("FILE ...", "Price files, then optional series names to select.")
    ],
    report_options: ReportOptions,
    read_options: ReadFlags,
) -> None:
    """Write a single-page HTML report on price files."""
    write_report(files, report_options, read_options)


@app.command("run")
@expand_option_groups
def handle_run(
    file: Annotated[Path, define_argument("APP", "A Python file that defines graph and sources.")],
    service_options: ServiceOptions,
    feed_options: FeedOptions,
    read_options: ReadFlags,
    source: Annotated[
        list[str] | None, define_argument("SOURCE ...", "As in watch. Overrides APP's sources.")
    ] = None,
    config: ConfigPath = None,
) -> None:
    """Run a user-defined graph, with the outputs and services of watch."""
    with exit_successfully_on_signal(), add_line_to_errors(file):
        run_app(file, source or [], feed_options, read_options, service_options)


@app.command("replay")
def handle_replay(
    file: Annotated[
        Path, define_argument("FILE", "A file with one frame per line, or a --record directory.")
    ],
    speed: Annotated[
        float, general_option("FACTOR", "Playback speed. 0 disables throttling.", min=0)
    ] = 1,
    port: Annotated[
        int, general_option("NUMBER", "Server port. 0 selects a free one.", min=0, max=65535)
    ] = 8765,
) -> None:
    """Serve a recording once on a loopback websocket."""
    with exit_successfully_on_signal():
        serve_recording(file, speed or None, port)


@app.command("search")
@expand_option_groups
def handle_search(
    query: Annotated[Path, define_argument("QUERY", "A file with the query sequence.")],
    series: Annotated[Path, define_argument("SERIES", "A file with the series to search.")],
    search_options: SearchOptions,
    read_options: ReadFlags,
    symbol: Annotated[
        str | None, define_argument("SYMBOL", "The series to select, if SERIES has several.")
    ] = None,
) -> None:
    """List the best DTW matches of a query in a series."""
    print_matches(query, series, symbol, search_options, read_options)


@app.command("ticks")
@expand_option_groups
def handle_ticks(
    file: Annotated[
        Path, define_argument("FILE", "CSV, Parquet, Arrow, JSON, XML or a recording.")
    ],
    read_options: ReadFlags,
    output: Annotated[
        Path | None,
        general_option("PATH", "Output file. Its suffix sets the format.", "--output", "-o"),
    ] = None,
    json: Annotated[bool, general_option(None, "Print JSON Lines, not CSV.", "--json")] = False,
) -> None:
    """Print a file's ticks and the columns that were detected."""
    print_ticks(file, output, json, read_options)


@app.command("compile")
def handle_compile(
    host: Annotated[
        bool,
        general_option(None, "Target this processor, not the portable level.", "--host"),
    ] = False,
    directory: Annotated[
        Path | None,
        general_option("PATH", "Output directory, to use later as NUMBA_CACHE_DIR."),
    ] = None,
) -> None:
    """Compile all kernels now, such as in a container image, so that no later start has to."""
    compile_kernels(host, directory)
