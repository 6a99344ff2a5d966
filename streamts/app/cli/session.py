"""The lifecycle of a run in a command: its sinks, servers, display and shutdown."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.live import Live

from streamts.app.cli.messages import print_stderr, translate_bind_error
from streamts.app.cli.options import ServiceOptions, parse_span
from streamts.app.cli.outputs import StdoutSink, create_file_sink, validate_output_paths
from streamts.app.cli.process import EXIT_INTERRUPTED, exit_immediately, handle_signals
from streamts.app.cli.terminal import create_console
from streamts.app.cli.views.view import TerminalView
from streamts.runtime.merged_source import is_finite
from streamts.runtime.run import Run
lazy from streamts.app.cli.dashboard import CommandDashboard
lazy from streamts.connectors.webhook import Webhook

REFRESH_INTERVAL = 0.2  # seconds
MAX_RENDER_FRACTION = 0.1  # of wall-clock time, for any number of pairs


class CommandSession:
    """Runs a graph with the outputs and services in `options`.

    The constructor validates `options`, so an error is raised before compilation or file writes.
    """

    def __init__(self, options: ServiceOptions, input_paths: Sequence[Path] = ()) -> None:
        output_paths = options.output or []
        directories = [path for path in (options.record, options.checkpoint) if path]
        validate_output_paths(input_paths, [*output_paths, *directories])
        self.options, self.sinks = options, [create_file_sink(path) for path in output_paths]
        if options.webhook:
            self.sinks.append(Webhook(options.webhook, options.webhook_format))  # type: ignore[arg-type]
        self.shows_table = sys.stdout.isatty() and not (options.json or options.quiet)
        self.prints_json = not (self.shows_table or options.quiet)
        self.is_stop_requested = False

    def run_graph(
        self, graph: Any, sources: Sequence[Any], view: TerminalView, history: Any = None
    ) -> None:
        graph.compile()  # before the run starts, while a signal still exits immediately
        asyncio.run(self.stream_graph(graph, sources, view, history))

    async def stream_graph(
        self, graph: Any, sources: Sequence[Any], view: TerminalView, history: Any = None
    ) -> None:
        options, view.is_rendered = self.options, self.shows_table
        dashboard, sinks = None, [*self.sinks, view]
        if options.dashboard:
            sinks.insert(0, dashboard := CommandDashboard(options.port, title=view.title))
        if self.prints_json:
            sinks.append(StdoutSink(self.request_stop))
        # Long time slices are safe with finite input: no socket or host task needs the event loop.
        is_batch_run = all(map(is_finite, sources))
        run = graph.stream(
            *sources,
            sinks=sinks,
            checkpoint=options.checkpoint,
            record=options.record,
            record_max_age=options.record_max_age,
            record_max_size=parse_span(options.record_max_size),
            warm_up_timeout=parse_span(options.warm_up_timeout),
            history=history,
            turn="30ms" if is_batch_run else "1ms",
        )
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(handle_signals(self._handle_signal))
            if dashboard:
                stack.push_async_callback(dashboard.stop_server)
            if options.metrics is not None:
                with translate_bind_error("--metrics", options.metrics):
                    port, stop_metrics = run.metrics.serve(options.metrics, options.metrics_host)
                stack.callback(stop_metrics)
                print_stderr(f"Metrics: http://{options.metrics_host}:{port}/metrics")
            async with run:
                if dashboard:
                    dashboard.attach(run)
                await self._supervise_run(run, view)
            view.symbol_timeout.report_missing_symbols(run, self.is_stop_requested)
            view.print_summary(run, self.is_stop_requested)
            if dashboard and not self.is_stop_requested:
                print_stderr(f"The dashboard stays at {dashboard.url} until Ctrl-C.")
                await self._wait_for_stop_request()

    def request_stop(self) -> None:
        self.is_stop_requested = True

    async def _wait_for_stop_request(self) -> None:
        while not self.is_stop_requested:  # noqa: ASYNC110 (a signal handler cannot set an Event)
            await asyncio.sleep(REFRESH_INTERVAL)

    def _handle_signal(self) -> None:
        if self.is_stop_requested:  # a second signal exits without waiting for a blocked sink
            exit_immediately(EXIT_INTERRUPTED)
        self.request_stop()

    async def _supervise_run(self, run: Run, view: TerminalView) -> None:
        """Refresh `view`, check the symbol timeout and forward stop requests until `run` ends."""
        view.symbol_timeout.start_timer(run)
        completion = asyncio.create_task(run.wait())
        with contextlib.ExitStack() as stack:
            display = stack.enter_context(_create_live_display()) if self.shows_table else None
            try:
                next_render_time = 0.0
                while not completion.done():
                    await asyncio.wait([completion], timeout=REFRESH_INTERVAL)
                    view.symbol_timeout.check_timeout(run)
                    start = time.monotonic()
                    if display and (start >= next_render_time or completion.done()):
                        display.update(view.render_panel(run, display.console.size), refresh=True)
                        next_render_time = start + (time.monotonic() - start) / MAX_RENDER_FRACTION
                    if self.is_stop_requested:
                        run.stop()
            finally:
                run.stop()
                await completion


def _create_live_display() -> Live:
    return Live(
        console=create_console(),
        auto_refresh=False,
        vertical_overflow="crop",
        redirect_stderr=sys.stderr.isatty(),
    )
