"""What the simulations measure: the operators on arrays, or the pair monitor on the same ticks."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import streamts as st
from streamts import simulate
from streamts.durations import SECOND
from streamts.monitor import pair_outputs

DRIFT_FLAGS = "fired", "moved", "reversed", "lost"


class Subject(NamedTuple):
    estimate: Callable[..., Any]  # (x, y, max_lag): the fields of `lead_lag`
    detect: Callable[..., Any]  # (x, y, max_lag, budget): the columns of `LeadLagDrift`
    detect_each: Callable[..., Any]  # (x, y, max_lags, budget): `fired` for each of `max_lags`


def detect_on_arrays(x: np.ndarray, y: np.ndarray, max_lag: int, budget: int) -> Any:
    return st.LeadLagDrift(max_lag, budget).update_many(x, y)


def detect_each_on_arrays(
    x: np.ndarray, y: np.ndarray, max_lags: Sequence[int], budget: int
) -> Any:
    return [detect_on_arrays(x, y, max_lag, budget).fired for max_lag in max_lags]


@functools.cache
def build_graph(name: str, fields: tuple[str, ...], **settings: Any) -> st.Graph:
    """Return a graph that computes only these `fields` of the monitor's output `name`."""
    graph = st.Graph("1s")
    node = pair_outputs(graph.input("x"), graph.input("y"), **settings)[name]
    graph.output(**{field: getattr(node, field) for field in fields})
    return graph


@functools.cache
def build_shared_graph(max_lags: tuple[int, ...], budget: int) -> st.Graph:
    """Return the monitor's drift operator for each of `max_lags`, on one copy of its inputs."""
    graph = st.Graph("1s")
    drift = pair_outputs(graph.input("x"), graph.input("y"), false_alarm_every=budget)["drift"]
    for max_lag in max_lags:
        operator = st.LeadLagDrift(**drift.operator.get_arguments() | {"max_lag": max_lag})
        graph.output(**{f"lag_{max_lag}": operator(*drift.inputs[-2:]).fired})
    return graph


def run_graph(graph: st.Graph, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """Return each output of `graph`, for each second from the first tick on."""
    table = graph.run(simulate.ticks({"x": x, "y": y}))
    rows = table["time"].to_numpy().view(np.int64) // SECOND - int(simulate.START.timestamp())
    columns = np.full((table.num_columns - 1, rows[-1] + 1), np.nan)
    for column, values in zip(columns, table.columns[1:], strict=True):
        column[rows] = values.cast("float64").to_numpy()
    return dict(zip(table.column_names[1:], columns, strict=True))


def estimate_with_monitor(x: np.ndarray, y: np.ndarray, max_lag: int) -> Any:
    fields = "significant", "leader", "low", "high"
    columns = run_graph(build_graph("lead", fields, max_lag=max_lag, window=x.size), x, y)
    return SimpleNamespace({field: column[-1] for field, column in columns.items()})


def detect_with_monitor(x: np.ndarray, y: np.ndarray, max_lag: int, budget: int) -> Any:
    fields = *DRIFT_FLAGS, "lag", "new_lag"
    graph = build_graph("drift", fields, max_lag=max_lag, false_alarm_every=budget)
    columns = run_graph(graph, x, y)
    return SimpleNamespace(columns | {field: columns[field] == 1 for field in DRIFT_FLAGS})


def detect_each_with_monitor(
    x: np.ndarray, y: np.ndarray, max_lags: Sequence[int], budget: int
) -> Any:
    columns = run_graph(build_shared_graph(tuple(max_lags), budget), x, y)
    return [column == 1 for column in columns.values()]


BAR_OPERATORS = Subject(st.lead_lag, detect_on_arrays, detect_each_on_arrays)
MONITOR = Subject(estimate_with_monitor, detect_with_monitor, detect_each_with_monitor)
