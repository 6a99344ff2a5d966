"""Snapshots of earlier releases hold other graphs, whose windows the monitor takes over.

Before version 3, the monitor read unfiltered bars. The first monitor of version 3 read the closes
of the levels of filtered ticks.
"""

import functools
from typing import Any

import numpy as np

from streamts.graph.builder import Succession
from streamts.graph.node import Node
from streamts.graph.streams import Stream
from streamts.monitor.outputs import Analysis, build_analysis
from streamts.monitor.series import Series, create_levels, get_closes, get_scaled_streams
from streamts.monitor.settings import MonitorSettings
from streamts.operators.leadlag.tick_reader import TickPairReducer
from streamts.operators.transforms.shared_returns import SharedReturns


def list_successions(
    a: Stream, b: Stream, settings: MonitorSettings, analysis: Analysis
) -> list[Succession]:
    """Build the earlier monitors of the bar streams `a` and `b`, and pair them with `analysis`."""
    versions = [((a, b), settings.log), (analysis.inputs, settings.log)]
    if settings.log is None:
        versions.insert(0, ((a, b), True))  # it was the default
    successions, nodes = [], _list_nodes(analysis)
    for inputs, log in versions:
        old_settings = settings._replace(log=log)
        series = _build_old_series(*inputs, old_settings)
        old_nodes = _list_nodes(build_analysis(inputs, series, old_settings, has_exact_bars=False))
        for name in filter(old_nodes.__contains__, nodes):
            node, old_node = nodes[name], old_nodes[name]
            operators = node.operator, old_node.operator
            convert = functools.partial(_convert_state, *operators, log != settings.log)
            successions.append(Succession(node, old_node, convert))
    return successions


def _build_old_series(a: Stream, b: Stream, settings: MonitorSettings) -> Series:
    prices = get_closes(a), get_closes(b)
    if settings.log:
        return Series(prices, prices, prices, (a, b), None, lambda returns: returns)
    node = create_levels(settings)(a, b)
    levels = get_closes(node.x), get_closes(node.y)
    scaled_bars = get_closes(node.scaled_x), get_closes(node.scaled_y)
    scaled_ticks = get_scaled_streams(node)
    return Series(prices, levels, scaled_bars, scaled_ticks, node.differences, lambda x: x)


def _list_nodes(analysis: Analysis) -> dict[str, Node]:
    """Return the nodes that have a state, by their role."""
    series = analysis.series
    roles = analysis.outputs | {
        "lead": analysis.lead,
        "drift": analysis.drift,
        "bar_lead": analysis.bar_lead,
        "shared_returns": analysis.shared_returns,
    }
    del roles["a_price"], roles["b_price"]
    nodes: dict[str, Any] = {
        name: role if isinstance(role, Node) else role.node for name, role in roles.items()
    }
    if analysis.receipt_lead:
        nodes["receipt_lead"] = analysis.receipt_lead
        nodes["receipt_order"] = analysis.receipt_lead.inputs[-1].node
    if series.differences is not None:
        nodes["tick_levels"] = series.scaled_ticks[0].node
        # The earlier monitors had one `Levels`.
        bar_levels: Any = series.scaled_bars[0].node
        nodes["bar_levels"] = (
            bar_levels if "differences" in bar_levels.streams else nodes["differences"]
        )
    return nodes


def _convert_state(
    operator: Any, old_operator: Any, has_prices: bool, saved: dict[str, Any]
) -> dict[str, Any]:
    """With `has_prices`, the stored node read prices, where `operator` reads their logarithms."""
    if has_prices:
        keys = ("opening", "latest") if isinstance(operator, SharedReturns) else ("price",)
        saved = _take_logarithms(saved, keys)
    if not isinstance(operator, TickPairReducer) or type(operator) is type(old_operator):
        return saved
    reducer = operator.copy_without_state()
    if isinstance(old_operator, TickPairReducer):
        reducer.load_without_exact_bars(saved)
    else:
        reducer.load_bar_state(saved)
    return reducer.save()


def _take_logarithms(saved: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    converted = {k: _take_logarithms(v, keys) for k, v in saved.items() if isinstance(v, dict)}
    return saved | converted | {key: np.log(saved[key]) for key in keys if key in saved}
