"""The terminal view of the pair monitor."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamts.app.cli.terminal import build_table, build_text
from streamts.app.cli.views.findings import (
    OutputRow,
    describe_interval,
    describe_receipt_lead,
    describe_relationship,
)
from streamts.app.cli.views.monitor import MonitorView
from streamts.app.formatting import format_number, format_price, format_pvalue
from streamts.durations import SECOND
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL
from streamts.runtime.alerts.lead_sentences import describe_delays
from streamts.runtime.run import Run
from streamts.runtime.stats import RunStats
from streamts.time_format import UNDEFINED, format_seconds

BLOCK_CHARACTERS = " ▁▂▃▄▅▆▇█"
STATISTICS_WIDTH, GAUGE_WIDTH, COLUMN_GAP, MIN_CHART_WIDTH = 33, 14, 3, 30
MIN_FULL_HEIGHT = 10


class PairView(MonitorView):
    def list_findings(self) -> list[str]:
        findings = [f"Over the whole run: {self.describe_history('')}."] * self.exceeds_window
        findings += self.list_feed_findings()
        findings += self._describe_receipt_lead(self.get_last_row())
        return [*findings, f"At the end, over {self.format_period()}: {self.format_summary()}"]

    def format_summary(self) -> str:
        headline, detail = self._format_headline(self.get_last_row())
        return f"{headline} ({detail})." if detail else f"{headline}."

    def render_body(self, run: Run, stats: RunStats, width: int, height: int) -> RenderableType:
        # Per-tick statistics are null in an empty bar, so use their latest non-null values.
        row, latest = self.get_last_row(), run.latest
        headline, detail = self._format_headline(row)
        style = "bold green" if row.get("lead_significant") else "bold"
        feeds = self._render_feeds(row, latest, stats)
        notes = [build_text(note) for note in self._list_notes(run, row)]
        header: list[RenderableType] = [build_text(headline, style), build_text(detail, "dim")]
        header += [*notes, "", feeds, ""]
        if height - len(notes) < MIN_FULL_HEIGHT:  # leave room for the alerts
            return Group(*header[:-1])
        statistics = self._render_statistics(row, latest)
        chart_width = width - STATISTICS_WIDTH - COLUMN_GAP
        chart_height = min(max(height - 9 - len(notes), 4), 8)
        if chart_width < MIN_CHART_WIDTH:
            return Group(*header, statistics)
        grid = Table.grid(padding=(0, COLUMN_GAP))
        grid.add_row(self._render_chart(latest, chart_width, chart_height), statistics)
        return Group(*header, grid)

    def _list_notes(self, run: Run, row: OutputRow) -> list[str]:
        notes = [discovery.format_brief() for discovery in self.get_price_discovery(run)]
        if delays := self.get_delays():
            notes += [f"Latency: {describe_delays(delays)}", *self._describe_receipt_lead(row)]
        if self.exceeds_window and not run.is_running:
            notes.insert(0, f"Whole run: {self.describe_history('').partition('; ')[0]}")
        return notes

    def _format_headline(self, row: OutputRow) -> tuple[str, str]:
        (a, b), is_related = self.symbols, bool(row.get("lead_significant"))
        details = [] if row.get("corr") is None else [f"correlation {row['corr']:.2f}"]
        if is_related:
            details.append(f"lead {describe_interval(row)} at 95%")
        if is_related and row["lead_beyond_range"]:
            details.append("may be out of range: try a longer --max-lag")
        if details and not is_related:
            details.append(f"at lags of up to {format_seconds(self.max_lag / SECOND)}")
        return describe_relationship(a, b, row, is_related), ", ".join(details)

    def _describe_receipt_lead(self, row: OutputRow) -> list[str]:
        a, b = self.symbols
        text = describe_receipt_lead(a, b, row)
        return [f"On receipt times, {text}."] if text else []

    def _render_feeds(self, row: OutputRow, latest: OutputRow, stats: RunStats) -> Table:
        def build_cells(prefix: str, symbol: str) -> list[object]:
            tick_count = stats.inputs[symbol].ticks
            acf, abs_acf = (latest[f"{prefix}_{name}"] or [None] * 2 for name in ("acf", "abs_acf"))
            return [
                build_text(symbol, "bold"),
                format_price(latest[f"{prefix}_price"]),
                f"{tick_count:,}" if tick_count else build_text("none yet", "red"),
                format_number(row.get(f"{prefix}_share"), ".0%"),
                format_seconds(row.get(f"{prefix}_age_seconds")),
                format_number(acf[1], "+.2f"),
                format_number(abs_acf[1], "+.2f"),
            ]

        headings = "Symbol", "Price", "Ticks", "Bars ticked", "Age", "ACF(1)", "Vol ACF(1)"
        return build_table(headings, map(build_cells, "ab", self.symbols, strict=True))

    def _render_statistics(self, row: OutputRow, latest: OutputRow) -> Table:
        def render_test_result(pvalue: float | None) -> Text:
            if pvalue is None:
                return build_text(UNDEFINED)
            return build_text(
                f"{'yes' if pvalue < SIGNIFICANCE_LEVEL else 'no'}, {format_pvalue(pvalue)}"
            )

        evidence = row.get("drift_evidence")
        filled = round((evidence or 0) * GAUGE_WIDTH)
        gauge = Text.assemble(("━" * filled, "yellow"), ("─" * (GAUGE_WIDTH - filled), "dim"))
        adf_subject = "spread" if row.get("differences") else "ratio"
        entries = {
            "Signs of drift": build_text("learning") if evidence is None else gauge,
            "Same-bar corr": build_text(format_number(latest["rolling_corr"])),
            f"Stationary {adf_subject}": render_test_result(latest["adf_pvalue"]),
            "Cointegrated": render_test_result(latest["coint_pvalue"]),
            "Hedge ratio": build_text(format_number(latest["coint_hedge_ratio"], ".3f")),
            "Spread z-score": build_text(format_number(latest["coint_zscore"], "+.2f")),
        }
        table = Table.grid(padding=(0, 2))
        for name, value in entries.items():
            table.add_row(build_text(name, "dim"), value)
        return table

    def _render_chart(self, latest: OutputRow, width: int, height: int) -> RenderableType:
        """Chart the absolute cross-correlation by lag: red if negative, dim if insignificant."""
        lag_count = self.schema.field("cross_corr").type.list_size
        values = [value or 0.0 for value in latest["cross_corr"] or [None] * lag_count]
        stride = -(-lag_count // width)
        peaks = [max(values[i : i + stride], key=abs) for i in range(0, lag_count, stride)]
        band, column_width = latest["cross_band"] or 1.0, width // len(peaks)
        y_max, width = max(*map(abs, peaks), 3 * band), column_width * len(peaks)
        lines = [Text(no_wrap=True) for _ in range(height)]
        for value in peaks:
            eighths = max(round(abs(value) / y_max * 8 * height), 1)
            # Some of the many lags exceed the confidence band by chance, so require twice the band.
            style = "dim" if abs(value) <= 2 * band else "cyan" if value > 0 else "red"
            for level, line in enumerate(reversed(lines)):
                block = BLOCK_CHARACTERS[min(max(eighths - 8 * level, 0), 8)]
                line.append(block * column_width, style)
        max_lag = format_seconds(lag_count // 2 * self.bar_length / SECOND)
        title = build_text(f"Correlation by lag, ±{max_lag}", "dim")
        (a, b), half_width = self.symbols, width // 2
        left, right = build_text(f"◂ {b} first"), build_text(f"{a} first ▸")
        left.align("left", half_width)
        right.align("right", width - half_width - 1)
        return Group(title, *lines, Text.assemble(left, "0", right, style="dim"))
