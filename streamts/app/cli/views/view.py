"""The base terminal view: the panel that all runs share, and a generic table of outputs."""

from typing import Any

import numpy as np
import pyarrow as pa
from rich import box
from rich.console import ConsoleDimensions, Group, RenderableType
from rich.panel import Panel
from rich.text import Text

from streamts.app.cli.messages import escape_control_characters, print_stderr
from streamts.app.cli.symbol_timeout import SymbolTimeout
from streamts.app.cli.terminal import build_table, build_text
from streamts.app.cli.views.findings import OutputRow
from streamts.app.formatting import format_number
from streamts.durations import SECOND
from streamts.runtime.alerts.event import AlertEvent
from streamts.runtime.columns import encode_keys, get_times
from streamts.runtime.protocols import Sink
from streamts.runtime.run import Run
from streamts.runtime.stats import RunStats
from streamts.time_format import format_bar_timestamp

MAX_VISIBLE_ALERTS = 3
MAX_KEYS = 5000  # the number of keys whose last row is retained
MAX_WIDTH = 122
RESERVED_LINES = 7  # the borders, the alert heading and its margin, and three lines below the panel
KEY_COLUMN_WIDTH = 14


class TerminalView(Sink):
    """A sink that retains the last row of each key, for rendering."""

    def __init__(self, title: str, every: int | None, symbol_timeout: SymbolTimeout) -> None:
        self.title, self.every, self.symbol_timeout = title, every, symbol_timeout
        self.alert_count = 0
        self.last_timestamp: int | None = None
        self._last_rows: dict[str, tuple[pa.RecordBatch, int]] = {}
        self.is_rendered = False
        """If False, alerts and findings are printed on stderr instead."""

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        self.schema, self.is_keyed = schema, "key" in schema.names

    async def write_alert(self, alert: AlertEvent) -> None:
        if alert.source is None:  # the run logs those of the feeds
            self.alert_count += alert.state == "firing"
            if not self.is_rendered:
                self.print_alert(format_bar_timestamp(alert.time, self.every), alert.message)

    async def write(self, batch: pa.RecordBatch) -> None:
        self.last_timestamp = int(get_times(batch)[-1])
        if not self.is_keyed:
            self._last_rows[""] = batch, len(batch) - 1
            return
        # Copy the last row of each key. Otherwise each key could keep an entire batch in memory.
        keys, key_indices = encode_keys(batch)
        last_rows = batch.take(len(batch) - 1 - np.unique(key_indices[::-1], return_index=True)[1])
        for index, key in enumerate(keys):
            if key in self._last_rows or len(self._last_rows) < MAX_KEYS:
                self._last_rows[key] = last_rows, index

    def get_last_row(self, key: str = "", columns: list[str] | None = None) -> OutputRow:
        if key not in self._last_rows:
            return {}
        batch, index = self._last_rows[key]
        selected = batch.select(columns) if columns else batch.drop_columns("time")
        return selected.slice(index, 1).to_pylist()[0]

    def print_summary(self, run: Run, was_stopped: bool) -> None:
        """Print the findings and counters of `run` on stderr, unless the panel displayed them."""
        if not self.is_rendered:
            for finding in self.list_findings() if self.last_timestamp is not None else ():
                print_stderr(finding)
            print_stderr(
                f"{'Stopped' if was_stopped else 'Done'}: {self._format_counts(run.stats)}."
            )

    def list_findings(self) -> list[str]:
        return []

    def format_period(self) -> str:
        """Describe the time that the last row refers to."""
        return format_bar_timestamp(self.last_timestamp or 0, self.every)

    def count_anomalies(self, stats: RunStats) -> dict[str, int]:
        """Return the counters that are displayed unless they are 0, by their singular noun."""
        sources = stats.sources.values()
        return {
            "alert": self.alert_count,
            "late tick": stats.late,
            "wild tick": stats.wild,
            "dropped tick": sum(source.dropped for source in sources),
            "bad message": sum(source.errors for source in sources),
            "gap": sum(source.gaps for source in sources),
            "reconnection": sum(source.reconnects for source in sources),
        }

    def print_alert(self, time_label: str, message: str) -> None:
        print_stderr(f"alert: {time_label}: {message}")

    def render_body(self, run: Run, stats: RunStats, width: int, height: int) -> RenderableType:
        if self.is_keyed:
            columns = run.schema.names[2:][: max(width // KEY_COLUMN_WIDTH - 1, 1)]
            keys = sorted(self._last_rows)
            rows = [
                [key, *map(_format_cell, self.get_last_row(key, columns).values())]
                for key in keys[:height]
            ]
            return build_table(["key", *columns], truncate_rows(rows, len(keys), height - 1))
        rows = [[name, _format_cell(value)] for name, value in run.latest.items() if name != "time"]
        rows = truncate_rows(rows, len(rows), height - 1)
        return build_table(["Output", "Latest value"], rows, left_aligned_count=2)

    def render_panel(self, run: Run, size: ConsoleDimensions) -> RenderableType:
        stats, width = run.stats, min(size.width, MAX_WIDTH)
        feed_alerts = [[build_text(alert.message, "bold red")] for alert in stats.feed_alerts]
        feed_alerts = truncate_rows(feed_alerts, len(feed_alerts), MAX_VISIBLE_ALERTS)
        alerts = [*self._render_alerts(run), *(line for [line] in feed_alerts)]
        alerts = alerts or [build_text("none so far" if run.is_running else "none", "dim")]
        alert_height = sum(1 if a.no_wrap else -(-a.cell_len // max(width - 10, 1)) for a in alerts)
        body_height = max(size.height - RESERVED_LINES - alert_height, 4)
        body = self.render_body(run, stats, width - 4, body_height)
        time_label = "waiting for ticks" if self.last_timestamp is None else self.format_period()
        return Panel(
            Group(body, "", build_text("Alerts", "dim"), *alerts),
            box.ROUNDED,
            title=Text.assemble(build_text(self.title, "bold not dim"), f" · {time_label}"),
            subtitle=build_text(self._format_counts(stats) + " · Ctrl-C stops" * run.is_running),
            title_align="left",
            subtitle_align="left",
            border_style="dim",
            width=width,
        )

    def _render_alerts(self, run: Run) -> list[Text]:
        lines, is_subsecond = [], self.every and self.every < SECOND
        for alert in [a for a in run.recent_alerts if a.source is None][-MAX_VISIBLE_ALERTS:]:
            label = format_bar_timestamp(alert.time, self.every)
            label = label.split()[1] if is_subsecond else label.removesuffix(" UTC")
            style = "bold yellow" if alert.state == "firing" else "green"
            lines.append(Text(escape_control_characters(f"{label}  {alert.message}"), style))
        for line in lines[:-1]:  # only the latest alert may take several lines
            line.no_wrap, line.overflow = True, "ellipsis"
        return lines

    def _format_counts(self, stats: RunStats) -> str:
        sources = stats.sources.values()
        totals = {"tick": sum(source.ticks for source in sources), "row": stats.emitted_rows}
        anomalies = self.count_anomalies(stats)
        counts = totals | {name: count for name, count in anomalies.items() if count}
        return ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())


def truncate_rows(rows: list[list[Any]], total_count: int, max_rows: int) -> list[list[Any]]:
    """Truncate `rows` to `max_rows`, with a last row that counts those omitted of `total_count`."""
    if total_count <= max_rows:
        return rows
    visible_count = max(max_rows - 1, 1)
    return [*rows[:visible_count], [build_text(f"{total_count - visible_count:,} more", "dim")]]


def _format_cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(format_number(item, ".3g") for item in value)
    return format_number(value, ".6g") if value is None or isinstance(value, float) else str(value)
