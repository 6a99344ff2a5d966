"""The terminal view of the lead-lag ranking of more than two symbols."""

from typing import Any, NamedTuple

from rich.console import Group, RenderableType
from rich.table import Table

from streamts.app.cli.terminal import build_table, build_text
from streamts.app.cli.views.findings import (
    OutputRow,
    describe_interval,
    describe_receipt_lead,
)
from streamts.app.cli.views.lead_history import A_LEADS, B_LEADS
from streamts.app.cli.views.monitor import MonitorView
from streamts.app.cli.views.view import truncate_rows
from streamts.app.formatting import format_number
from streamts.app.ranking import LEAD_COLUMNS, evaluate_pairs, rank_symbols
from streamts.runtime.alerts.lead_sentences import describe_lead
from streamts.runtime.run import Run
from streamts.runtime.stats import RunStats
from streamts.time_format import format_seconds

RANKING_COLUMNS = ["corr", *LEAD_COLUMNS]
MAX_SUMMARY_PAIRS, MAX_NOTES = 10, 3
MIN_SIDE_BY_SIDE_WIDTH = 110  # in terminal columns; below it, the two tables are stacked


class PairStatus(NamedTuple):
    """The latest result for a pair. If `has_leader`, then `first` is the leader."""

    first: str
    second: str
    row: OutputRow
    is_related: bool
    has_leader: bool


class RankingView(MonitorView):
    def list_findings(self) -> list[str]:
        return [*self._list_run_findings(), *self.list_feed_findings(), *self._list_end_findings()]

    def _list_run_findings(self) -> list[str]:
        """Rank by the pairs in which one symbol led on most rows, if they exceed the window."""
        leads = [
            (fraction, key, order)
            for index, (key, (a, b)) in enumerate(self.pairs_by_key.items())
            for kind, order in ((A_LEADS, (a, b)), (B_LEADS, (b, a)))
            if (fraction := self.lead_history.summarize_rows(index, kind).fraction) > 0.5
        ]
        if not (leads and self.exceeds_window):
            return []
        leads.sort(reverse=True)
        ranking = self._format_ranking([order for *_, order in leads])
        histories = [f"{self.describe_history(key)}." for _, key, _ in leads[:MAX_SUMMARY_PAIRS]]
        return [f"Ranking over the whole run: {ranking}.", *histories]

    def _format_ranking(self, leads: list[tuple[str, str]]) -> str:
        return ", ".join(
            f"{name} (leads {lead_count}, follows {follow_count})"
            for name, lead_count, follow_count in rank_symbols(self.symbols, leads)
        )

    def _list_end_findings(self) -> list[str]:
        pairs = self._evaluate_pairs()
        leads = [_describe_pair(pair) for pair in pairs if pair.has_leader]
        if not leads:
            return [f"At the end, over {self.format_period()}: no symbol clearly leads another."]
        heading = f"Ranking at the end, over {self.format_period()}"
        return [
            f"{heading}: {self._format_ranking(_list_leads(pairs))}.",
            *leads[:MAX_SUMMARY_PAIRS],
        ]

    def render_body(self, run: Run, stats: RunStats, width: int, height: int) -> RenderableType:
        pairs, is_wide = self._evaluate_pairs(), width >= MIN_SIDE_BY_SIDE_WIDTH
        notes = [build_text(found.format_brief()) for found in self.get_price_discovery(run)]
        if not run.is_running:
            notes[:0] = map(build_text, self._list_run_findings()[:1])
        notes, delays = notes[:MAX_NOTES], self.get_delays()
        height -= len(notes)
        symbol_rows = [
            [
                build_text(name, "bold green" if lead_count > follow_count else "bold"),
                lead_count,
                follow_count,
                f"{feed.ticks:,}" if feed.ticks else build_text("none yet", "red"),
                format_seconds(feed.age and round(feed.age, 3)),
                *[format_seconds(delays.get(name))] * bool(delays),
            ]
            for name, lead_count, follow_count in rank_symbols(self.symbols, _list_leads(pairs))
            for feed in [stats.inputs[name]]
        ]
        max_symbol_rows = height - 1 if is_wide else height // 2 - 1
        symbol_rows = truncate_rows(symbol_rows, len(symbol_rows), max_symbol_rows)
        max_pair_rows = height - 1 if is_wide else height - len(symbol_rows) - 3
        pair_rows = [self._build_pair_cells(pair) for pair in pairs[: max(max_pair_rows, 1)]]
        pair_rows = truncate_rows(pair_rows, len(pairs), max_pair_rows)
        symbol_table = build_table(
            ["Symbol", "Leads", "Follows", "Ticks", "Age", *["Latency"] * bool(delays)], symbol_rows
        )
        pair_table = build_table(["Pair", "Lead", "95% interval", "Corr"], pair_rows)
        if not is_wide:
            return Group(*notes, symbol_table, "", pair_table)
        grid = Table.grid(padding=(0, 4))
        grid.add_row(symbol_table, pair_table)
        return Group(*notes, grid)

    def _evaluate_pairs(self) -> list[PairStatus]:
        """Apply the report's tests to each pair. Sort by significance, then by correlation."""
        columns = RANKING_COLUMNS + ["receipt_lead_seconds"] * self.has_receipt_times
        rows = [self.get_last_row(key, columns) for key in self.pairs_by_key]
        verdicts = evaluate_pairs(rows, self.schema.field("cross_corr").type.list_size)
        pairs = []
        for (a, b), row, (is_related, has_leader) in zip(
            self.pairs_by_key.values(), rows, verdicts, strict=True
        ):
            first, second = (b, a) if has_leader and row["lead_leader"] < 0 else (a, b)
            pairs.append(PairStatus(first, second, row, is_related, has_leader))
        return sorted(
            pairs, key=lambda p: (not p.has_leader, not p.is_related, -abs(p.row.get("corr") or 0))
        )

    def _build_pair_cells(self, pair: PairStatus) -> list[Any]:
        first, second, row, is_related, has_leader = pair
        if not is_related:
            state = "warming up" if row.get("lead_seconds") is None else "no link"
            return [build_text(cell, "dim") for cell in (f"{first} · {second}", state, "", "")]
        lead = format_seconds(abs(row["lead_seconds"])) + "+" * row["lead_beyond_range"]
        return [
            f"{first} {'→' if has_leader else '·'} {second}",
            build_text(lead, "green") if has_leader else "no leader",
            describe_interval(row, has_leader),
            format_number(row["corr"]),
        ]


def _list_leads(pairs: list[PairStatus]) -> list[tuple[str, str]]:
    return [(pair.first, pair.second) for pair in pairs if pair.has_leader]


def _describe_pair(pair: PairStatus) -> str:
    first, second, row, *_ = pair
    text = describe_lead(first, second, abs(row["lead_seconds"]))
    text += f"{' or more' * row['lead_beyond_range']} (correlation {row['corr']:.2f})"
    a, b = (first, second) if row["lead_leader"] > 0 else (second, first)
    if receipt_text := describe_receipt_lead(a, b, row):
        text += f"; on receipt times, {receipt_text}"
    return f"{text}."
