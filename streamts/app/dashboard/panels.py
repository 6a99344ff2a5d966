"""The charts for a schema: a fixed set for the pair monitor, and one for each other column."""

import functools
from typing import Literal

import msgspec
import pyarrow as pa

from streamts.graph.arrow.schema import get_event_columns, read_alert_rules
lazy from streamts.monitor import pair_monitor

MAX_PANELS = 40


class Panel(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A chart. In the monitor's texts, the page replaces "{a}" and "{b}" with the symbols."""

    title: str
    lines: dict[str, str] = {}  # labels, by column
    band: tuple[str, ...] = ()  # the columns of an interval around the first line
    valid_flag: str | None = None  # the lines and the band are drawn where this column is true
    bound_flag: str | None = None  # where this column is true, the magnitude is a lower bound
    heat_map: str | None = None
    unit: Literal["number", "price", "seconds", "ratio", "percent"] = "number"
    note: str = ""
    baseline: float | None = None
    range: tuple[float, float] | None = None


LEAD_NOTE = "above 0, {a} leads"
MONITOR_PANELS = [
    Panel("Price", {"a_price": "{a}", "b_price": "{b}"}, unit="price"),
    Panel(
        "Lead, with its 95% interval",
        {"lead_seconds": "lead"},
        ("lead_low_seconds", "lead_high_seconds"),
        valid_flag="lead_significant",
        bound_flag="lead_beyond_range",
        unit="seconds",
        note=LEAD_NOTE,
        baseline=0,
    ),
    Panel("Correlation by lag", heat_map="cross_corr", unit="seconds", note=LEAD_NOTE),
    Panel(
        "Correlation of returns",
        {"corr": "at the lead", "rolling_corr": "at lag 0"},
        unit="ratio",
        baseline=0,
    ),
    Panel(
        "Spread p-values",
        {"adf_pvalue": "ADF", "coint_pvalue": "cointegration"},
        unit="ratio",
        note="below 0.05, it reverts",
        baseline=0.05,
        range=(0, 1),
    ),
    Panel("Bars with a tick", {"a_share": "{a}", "b_share": "{b}"}, unit="percent", range=(0, 1)),
]


def is_monitor(schema: pa.Schema) -> bool:
    columns = {*list_line_columns(MONITOR_PANELS), "cross_corr", "lead_significant"}
    return columns <= set(schema.names) and "drift_fired" in read_alert_rules(schema)


def build_panels(schema: pa.Schema) -> list[Panel]:
    omitted = {"time", *get_event_columns(schema)}
    for rule in read_alert_rules(schema).values():
        if rule.kind == "match":  # row numbers, which the alert's evidence shows as times
            omitted.update(rule.columns.values())
    panels, fields = [], [f for f in schema if f.name not in omitted and f.type != pa.string()]
    if is_monitor(schema):
        panels += MONITOR_PANELS
        fields = [f for f in fields if f.name not in _list_monitor_columns()]
    for field in fields:
        if pa.types.is_fixed_size_list(field.type):
            panels.append(Panel(field.name, heat_map=field.name))
        else:
            panels.append(Panel(field.name, {field.name: ""}))
    return panels[:MAX_PANELS]


def list_line_columns(panels: list[Panel]) -> list[str]:
    return [name for p in panels for name in (*p.lines, *p.band, p.bound_flag) if name]


@functools.cache
def _list_monitor_columns() -> set[str]:
    """Return the monitor's column names, both on ticks ("1s") and on bars ("1d")."""
    return {name for every in ("1s", "1d") for name in pair_monitor("a", "b", every).schema.names}
