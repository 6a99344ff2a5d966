"""The `watch` command: the pair monitor on two symbols, or on all pairs of several."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamts.app.cli import sources
from streamts.app.cli.compile_listener import announce_compilation
from streamts.app.cli.files import open_paths, require_distinct, split_paths_and_symbols
from streamts.app.cli.input_scan import MAX_SYMBOLS, SeriesSummary, scan_sources
from streamts.app.cli.messages import override_sparse_input_advice, print_stderr
from streamts.app.cli.options import (
    FeedOptions,
    MonitorOptions,
    ReadFlags,
    ServiceOptions,
    parse_span,
)
from streamts.app.cli.saved_monitor import AllPairsGraph, PairGraph, read_log_setting
from streamts.app.cli.session import CommandSession
from streamts.app.cli.views.pair import PairView
from streamts.app.settings import choose
from streamts.durations import DAY, MAX_DURATION, SECOND, format_duration, parse_duration
from streamts.errors import SnapshotError
from streamts.graph.base import get_executor
from streamts.monitor import pair_outputs
from streamts.monitor.settings import DEFAULT_WINDOW, MAX_DEFAULT_WINDOW
from streamts.runtime.storage.recording import Recording
lazy from streamts.app.cli.views.ranking import RankingView  # imports the report package and scipy

# Replaces the library's advice, which refers to the Python API.
SPARSE_INPUT_ADVICE = "Some statistics are slow to warm up; a longer --every would shorten that."
CHECKPOINT_ADVICE = "pass the symbols and options that it was saved with, or another --checkpoint"
DEFAULT_LIVE_BAR = "1s"
MIN_DEFAULT_TIMEOUT, DEFAULT_TIMEOUT_BARS = 30 * SECOND, 5


@announce_compilation()
def run_watch(
    arguments: Sequence[str],
    monitor_options: MonitorOptions,
    feed_options: FeedOptions,
    read_options: ReadFlags,
    service_options: ServiceOptions,
) -> None:
    is_live, symbols = sources.is_live(arguments[0]), sources.get_symbols(arguments)
    paths: list[Path] = []
    if not is_live:
        sources.require_path(arguments[0])
        sources.validate_feed_options(feed_options, (), "files")
        paths, symbols = split_paths_and_symbols(arguments)
    require_distinct(symbols)
    history_paths = [path for _, path in sources.parse_history_entries(service_options.history)]
    session = CommandSession(service_options, paths + history_paths)

    inputs: Sequence[Any]
    log = None
    if is_live:
        _validate_symbol_count(symbols)
        if urls := [symbol for symbol in symbols if "://" in symbol]:
            raise ValueError(f"watch accepts one URL, followed by symbols, got {urls[0]} too")
        inputs = sources.create_live_sources(
            arguments[0], symbols, feed_options, read_options, service_options.history
        )
    else:
        inputs = open_paths(paths, read_options)
        summaries = scan_sources(inputs, symbols)
        _validate_symbol_count(symbols := list(summaries))
        # A recording uses the live defaults, so that the same options reproduce the live rows.
        if not all(isinstance(source, Recording) for source in inputs):
            monitor_options = _infer_defaults(summaries, monitor_options)
            if any(summary.needs_differences for summary in summaries.values()):
                log = False
            elif any(summary.starts_with_bad_print for summary in summaries.values()):
                log = True
    history = sources.open_history(service_options.history, symbols, read_options, is_live)

    if monitor_options.differences:
        log = False
    else:
        log = read_log_setting(service_options.checkpoint, default=log)
    graph = _build_monitor(symbols, monitor_options, read_options.tz, log)
    timeout = _get_symbol_timeout(monitor_options, graph.every) if is_live else None
    print_stderr(_format_settings(graph, symbols, is_live))
    view = (PairView if len(symbols) == 2 else RankingView)(graph, symbols, timeout)
    try:
        with override_sparse_input_advice(SPARSE_INPUT_ADVICE):
            session.run_graph(graph, inputs, view, history)
    except SnapshotError as error:
        if service_options.checkpoint is None:
            raise
        raise SnapshotError(f"{error}; {CHECKPOINT_ADVICE}") from error


def _validate_symbol_count(symbols: Sequence[str]) -> None:
    if len(symbols) > MAX_SYMBOLS:
        raise ValueError(f"watch accepts at most {MAX_SYMBOLS} symbols, got {len(symbols)}")
    if len(symbols) < 2:
        actual = f"only {symbols[0]!r}" if symbols else "none"
        raise ValueError(f"watch requires at least two symbols or files, got {actual}")


def _infer_defaults(
    summaries: Mapping[str, SeriesSummary], options: MonitorOptions
) -> MonitorOptions:
    """Return `options` with any unset `every`, `max_lag` and `window` inferred from `summaries`."""
    samples = {name: pa.Table.from_batches(summary.sample) for name, summary in summaries.items()}
    settings = choose(samples, every=options.every, max_lag=parse_span(options.max_lag))
    bar_length = parse_duration("every", settings.every)
    # If bars are much shorter than the tick spacing, extend the window to DEFAULT_WINDOW ticks.
    bar_count = (
        DEFAULT_WINDOW * max(summary.mean_spacing for summary in summaries.values()) // bar_length
    )
    is_sparse = bar_length < DAY and bar_count > 2 * DEFAULT_WINDOW
    window = str(min(round(bar_count, -3), MAX_DEFAULT_WINDOW)) if is_sparse else None
    return replace(
        options, every=settings.every, max_lag=settings.max_lag, window=options.window or window
    )


def _build_monitor(
    symbols: Sequence[str], options: MonitorOptions, tz: str | None, log: bool | None
) -> Any:
    every = options.every or DEFAULT_LIVE_BAR
    graph_options: dict[str, Any] = {
        "lateness": parse_span(options.lateness),
        "idle_after": options.idle_after,
        "tz": tz,
        "offset": options.offset,
        "calendar": options.calendar,
    }
    spans = {name: getattr(options, name) for name in ("max_lag", "window", "false_alarm_every")}
    settings: dict[str, Any] = {name: parse_span(text) for name, text in spans.items() if text}
    if len(symbols) == 2:
        graph = PairGraph(every, **graph_options)
        graph.output(**pair_outputs(*map(graph.input, symbols), log=log, **settings))
        return graph
    pairs = list(itertools.combinations(symbols, 2))
    define_outputs = functools.partial(pair_outputs, pairs=len(pairs), log=log, **settings)
    return AllPairsGraph(define_outputs, every, **graph_options, pairs=pairs)


def _get_symbol_timeout(options: MonitorOptions, bar_length: int) -> float:
    """Return `--wait`, or its default, in seconds."""
    if options.wait is None:
        return max(MIN_DEFAULT_TIMEOUT, DEFAULT_TIMEOUT_BARS * bar_length) / SECOND
    return parse_duration("wait", parse_span(options.wait), 0) / SECOND


def _format_settings(graph: Any, symbols: Sequence[str], is_live: bool) -> str:
    """Format the effective settings of `graph` as the flags that reproduce them."""
    pairs = math.comb(len(symbols), 2)
    builder = get_executor(graph).builder
    columns, schedule = builder.columns, builder.schedule
    lead, drift = (columns[name].operator for name in ("lead_lag", "drift_fired"))
    bar_counts = {
        "every": 1,
        "max-lag": lead.max_lag,
        "window": lead.window,
        "false-alarm-every": drift.false_alarm_every // pairs,
    }
    lengths = {name: count * graph.every for name, count in bar_counts.items()}
    if is_live:
        lengths |= {"lateness": graph.lateness, "idle-after": graph.idle_after}
    lengths |= {"offset": schedule.offset} if schedule.offset else {}
    flags = [
        f"--{name} {format_duration(n) if 0 < n <= MAX_DURATION else n // graph.every}"
        for name, n in lengths.items()
    ]
    flags += [f"--calendar {schedule.sessions.name}"] if schedule.sessions else []
    subject = f"a = {symbols[0]} and b = {symbols[1]}" if pairs == 1 else f"{pairs:,} pairs"
    return f"Watching {subject}, with {' '.join(flags)}"
