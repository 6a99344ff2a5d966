"""What the views of the pair monitor share, for one pair or many."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamts.app.cli.symbol_timeout import SymbolTimeout
from streamts.app.cli.views.lead_history import A_LEADS, B_LEADS, NO_LEADER, LeadHistory
from streamts.app.cli.views.level_notices import LevelNotices
from streamts.app.cli.views.venue_tracker import VenueTracker
from streamts.app.cli.views.view import TerminalView
from streamts.app.formatting import format_list
from streamts.app.price_discovery import PriceDiscovery
from streamts.graph.base import GraphBase, get_executor
from streamts.graph.keyed.definition import PAIR_SEPARATOR
from streamts.kernels.arrays import Ints
from streamts.operators.leadlag.prices import require_bar_length
from streamts.runtime.alerts.lead_sentences import describe_delays
from streamts.runtime.columns import encode_keys
from streamts.runtime.run import Run
from streamts.runtime.stats import RunStats
from streamts.time_format import format_approximate_duration, format_seconds

MIN_LISTED_FRACTION = 0.005


class MonitorView(TerminalView):
    """Base class of the monitor's views. At least two of `symbols` must tick within `timeout`."""

    def __init__(
        self, graph: GraphBase, symbols: Sequence[str], timeout: float | None = None
    ) -> None:
        bar_length = require_bar_length(graph.every)
        title = " / ".join(symbols) if len(symbols) < 4 else f"{len(symbols)} symbols"
        super().__init__(title, bar_length, SymbolTimeout(symbols, timeout, min_active_count=2))
        self.symbols, self.bar_length, self._graph = symbols, bar_length, graph
        self.pairs_by_key = {
            PAIR_SEPARATOR.join(pair) if len(symbols) > 2 else "": pair
            for pair in itertools.combinations(symbols, 2)
        }
        self.pair_indices = {key: index for index, key in enumerate(self.pairs_by_key)}
        self.lead_history = LeadHistory(len(self.pairs_by_key))
        self._level_notices = LevelNotices(self.pairs_by_key, symbols)
        self._venues = VenueTracker(symbols, bar_length)
        columns = get_executor(graph).builder.columns
        self.has_receipt_times = "receipt_lead_seconds" in columns  # daily bars have no timing
        lead = columns["lead_lag"].operator
        self.max_lag: int = lead.max_lag * bar_length
        self._window: int = lead.window * bar_length

    async def write(self, batch: pa.RecordBatch) -> None:
        pair_indices = self._find_pair_indices(batch)
        self._level_notices.inspect_rows(batch, pair_indices)
        self.lead_history.add_rows(batch, pair_indices)
        self._venues.add_rows(batch, pair_indices)
        await super().write(batch)

    def format_period(self) -> str:
        """Describe the window that the last row's lead and correlation cover."""
        length = min(self._compute_run_length(), self._window)
        duration = format_approximate_duration(length, self.bar_length)
        return f"the {duration} up to {super().format_period()}"

    def count_anomalies(self, stats: RunStats) -> dict[str, int]:
        skipped_count = sum(self._level_notices.count_skipped_values().values())
        return super().count_anomalies(stats) | {"bad print": skipped_count}

    @property
    def exceeds_window(self) -> bool:
        return self._compute_run_length() > self._window

    def describe_history(self, key: str) -> str:
        """Describe the leads of the pair `key` over all rows of this run."""
        (a, b), clauses = self.pairs_by_key[key], []
        templates = {
            A_LEADS: "{a} led {b} on {rows}, by a median of {lead}",
            B_LEADS: "{b} led {a} on {rows}, by a median of {lead}",
            NO_LEADER: "{a} and {b} were related with no clear leader on {rows}, "
            "with a median lead of {lead} either way",
        }
        for kind, template in templates.items():
            fraction, seconds = self.lead_history.summarize_rows(self.pair_indices[key], kind)
            if fraction >= MIN_LISTED_FRACTION:
                rows, lead = f"{fraction:.0%} of rows", format_seconds(seconds)
                clauses.append((fraction, template.format(a=a, b=b, rows=rows, lead=lead)))
        texts = [text for _, text in sorted(clauses, reverse=True)]
        return "; ".join(texts) or f"{a} and {b} showed no significant link"

    def list_feed_findings(self) -> list[str]:
        """Return the summary's sentences on price discovery, latency and outliers."""
        findings = [
            f"{discovery.format_headline()}: over the last "
            f"{format_approximate_duration(discovery.end - discovery.start, self.bar_length)}, "
            f"{discovery.format_shares()}."
            for discovery in self.get_price_discovery(None)
        ]
        if delays := self.get_delays():
            findings.append(f"Latency from timestamp to receipt: {describe_delays(delays)}.")
        if counts := self._level_notices.count_skipped_values():
            entries = [f"{count:,} of {name}" for name, count in counts.items()]
            findings.append(f"Ticks rejected as outliers: {format_list(entries)}.")
        return findings

    def get_price_discovery(self, run: Run | None) -> list[PriceDiscovery]:
        """Return the shares, which may be some seconds old while `run` is running."""
        if len(self._level_notices.keys_with_differences) == len(self.pairs_by_key):
            return []
        is_running = run is not None and run.is_running
        return self._venues.poll_shares() if is_running else self._venues.estimate_shares()

    def get_delays(self) -> dict[str, float]:
        """Return the latest delay of each symbol that has one, from the first symbol's pairs."""
        if not self.has_receipt_times:
            return {}
        delays: dict[str, float | None] = {}
        for key, pair in itertools.islice(self.pairs_by_key.items(), len(self.symbols) - 1):
            row = self.get_last_row(key, columns := ["a_delay_seconds", "b_delay_seconds"])
            delays |= dict(zip(pair, map(row.get, columns), strict=True))
        return {name: delay for name, delay in delays.items() if delay is not None}

    def _compute_run_length(self) -> int:
        stats = self._graph.stats  # includes the rows of a history or a checkpoint
        return max((stats.rows + stats.skipped_rows) // len(self.pairs_by_key), 1) * self.bar_length

    def _find_pair_indices(self, batch: pa.RecordBatch) -> Ints:
        if not self.is_keyed:
            return np.zeros(len(batch), np.int64)
        keys, key_indices = encode_keys(batch)
        return np.array([self.pair_indices[key] for key in keys], np.int64).take(key_indices)
