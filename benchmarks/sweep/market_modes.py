"""The call modes on recorded ticks. Each `prepare_*` function does the set-up and returns a call.

`ticks` has the keys `KEYS`, of which the first is the busier. On ticks, an operator with several
inputs takes both keys if it can, and otherwise lagged copies of one.
"""

import contextlib
from functools import partial

import numpy as np
import pyarrow.compute as pc

import streamts as st
from benchmarks.sweep import runners
from streamts.durations import SECOND

KEYS = "first", "second"
LIVE_BATCH_SIZE = 100


def prepare_arrays(operator, ticks):
    """Pass a row for each tick, with the latest price of each key, to `update_many`."""
    first, second = (
        pc.fill_null_forward(pc.if_else(pc.equal(ticks["key"], key), ticks["value"], None))
        for key in KEYS
    )
    lagged = (np.roll(first.to_numpy(), lag) for lag in range(2, operator.arity))
    columns = [first.to_numpy(), second.to_numpy(), *lagged][: operator.arity]
    update_many = operator.copy_for_graph(SECOND).update_many
    return lambda: update_many(*columns)


def prepare_graph(prepare_runner, define_outputs, operator, ticks):
    return prepare_runner(partial(build_graph, define_outputs, operator), ticks)


def prepare_keyed_graph(define_outputs, operator, ticks):
    create_graph = partial(st.KeyedGraph, partial(define_outputs, operator), "1s", pairs=[KEYS])
    return runners.prepare_run(create_graph, ticks)


def prepare_live_run(create_graph, ticks):
    return runners.prepare_stream(create_graph, ticks.to_batches(LIVE_BATCH_SIZE))


def build_graph(define_outputs, operator):
    graph = st.Graph(every="1s")
    graph.output(**define_outputs(operator, *map(graph.input, KEYS)))
    return graph


def define_bar_outputs(operator, first, second):
    lagged = (first.lag(lag) for lag in range(2, operator.arity))
    return {"out": operator(*[first, second, *lagged][: operator.arity])}


def define_tick_outputs(operator, first, second):
    with contextlib.suppress(TypeError):
        return define_bar_outputs(operator, first.ticks, second.ticks)
    return define_bar_outputs(operator, first.ticks, first.ticks.lag())


def supports_outputs(define_outputs, operator):
    """Return whether a graph accepts `operator` on the streams of `define_outputs`."""
    try:
        build_graph(define_outputs, operator)
    except TypeError, ValueError:
        return False
    return True


GRAPH_MODES = {
    "graph": partial(prepare_graph, runners.prepare_run),
    "keyed": prepare_keyed_graph,
    "live": partial(prepare_graph, prepare_live_run),
    "command": partial(prepare_graph, runners.prepare_command),
}
