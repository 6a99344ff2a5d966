"""Detection of symbols that receive no ticks. Some exchanges silently accept a misspelled one."""

import time
from collections.abc import Sequence

from streamts.app.cli.messages import print_stderr
from streamts.connectors.files.errors import format_names
from streamts.graph.base import get_executor
from streamts.runtime.run import Run

MAX_WARNING_DELAY = 10.0  # seconds


class SymbolTimeout:
    """Warns about `symbols` with no ticks, and raises if too few tick within `timeout` seconds.

    `min_active_count` symbols must have ticks. A `timeout` of 0 only warns. None disables both
    checks until the run ends, for finite input in which a series may start late.
    """

    def __init__(
        self, symbols: Sequence[str], timeout: float | None, min_active_count: int
    ) -> None:
        self._symbols, self._timeout = symbols, timeout or 0
        self._min_active_count = min_active_count
        self._has_warned, self._is_finished = False, timeout is None

    def start_timer(self, run: Run) -> None:
        self._start_time = time.monotonic()
        self._initial_counts = self._get_tick_counts(run)  # from the history or a checkpoint

    def check_timeout(self, run: Run) -> None:
        if self._is_finished or not run.is_running:
            return
        sessions = get_executor(run.graph).builder.schedule.sessions
        if sessions and not sessions.is_open(time.time_ns()):
            self._start_time = time.monotonic()
        elapsed = time.monotonic() - self._start_time
        warning_delay = min(MAX_WARNING_DELAY, self._timeout / 2 or MAX_WARNING_DELAY)
        if not self._has_warned and elapsed >= warning_delay:
            self._has_warned = True
            if idle := self._find_idle_symbols(run):
                print_stderr(
                    f"warning: no ticks for {format_names(idle)} in {elapsed:.0f} s: "
                    f"{_format_hint(run)}"
                )
        if self._timeout and elapsed >= self._timeout:
            self._is_finished = True
            self._require_active_symbols(run, f" in {self._timeout:g} s", ", or increase --wait")

    def report_missing_symbols(self, run: Run, was_stopped: bool) -> None:
        """Warn about symbols that had no ticks. Unless `was_stopped`, raise if too few had any."""
        if not was_stopped:
            self._require_active_symbols(run)
        if missing := self._find_missing_symbols(run):
            print_stderr(f"warning: received no ticks for {format_names(missing)}")

    def _require_active_symbols(self, run: Run, period: str = "", extra_hint: str = "") -> None:
        missing = self._find_missing_symbols(run)
        if missing and len(self._symbols) - len(missing) < self._min_active_count:
            raise ValueError(
                f"received no ticks for {format_names(missing)}{period}: "
                f"{_format_hint(run)}{extra_hint}"
            )

    def _find_missing_symbols(self, run: Run) -> list[str]:
        """Return the symbols with no ticks at all, counting the history and the checkpoint."""
        return [symbol for symbol, count in self._get_tick_counts(run).items() if not count]

    def _find_idle_symbols(self, run: Run) -> list[str]:
        """Return the symbols with no ticks since `start_timer`."""
        counts = self._get_tick_counts(run)
        return [symbol for symbol in counts if counts[symbol] == self._initial_counts[symbol]]

    def _get_tick_counts(self, run: Run) -> dict[str, int]:
        inputs = run.stats.inputs
        return {symbol: inputs[symbol].ticks for symbol in self._symbols}


def _format_hint(run: Run) -> str:
    sources = run.stats.sources
    if any(source.messages or source.ticks for source in sources.values()):
        return f"check the symbol format that {', '.join(sources)} uses"
    return f"{', '.join(sources)} sent no messages, so check the URL and the symbols"
