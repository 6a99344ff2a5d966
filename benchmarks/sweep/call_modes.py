"""The call modes on simulated prices. Each `prepare_*` function does the set-up and returns a call.

`operator` has a full window, and `inputs` holds its next values, with shape `(arity, row_count)`.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

import streamts as st
from benchmarks.data import START_TIME, build_ticks
from benchmarks.sweep import runners
from streamts.durations import SECOND
from streamts.graph.engine.timeline_rules import START_COUNT

KEY_COUNT, MAX_ROWS = 20, 256_000
FIRST_VALUE_ROWS = 20  # enough that a sparse input has a value


class CallMode(NamedTuple):
    prepare_call: Callable
    max_rows: int
    time_budget: float = 0.006  # seconds per run; well above the fixed cost of a run
    key_count: int = 1


def prepare_update(operator, inputs):
    update, rows = start_operator(operator, inputs).update, inputs.T.tolist()
    return lambda: all(update(*row) is not None for row in rows)


def prepare_update_many(batch_size, operator, inputs):
    update_many = start_operator(operator, inputs).update_many
    starts = range(0, inputs.shape[1], batch_size)
    chunks = [list(inputs[:, start : start + batch_size]) for start in starts]
    return lambda: all(update_many(*columns) is not None for columns in chunks)


def prepare_table(prepare_runner, operator, inputs):
    return prepare_runner(partial(build_graph, operator), build_sparse_ticks(inputs))


def prepare_stream(batch_size, operator, inputs):
    return runners.prepare_stream(partial(build_graph, operator), build_batches(inputs, batch_size))


def prepare_push_many(batch_size, operator, inputs):
    create_graph = partial(start_graph, build_graph(operator), inputs)
    return runners.prepare_push_many(create_graph, build_batches(inputs, batch_size))


def prepare_keyed_graph(batch_size, operator, inputs):
    """Divide the rows of `inputs` equally among `KEY_COUNT` keys or pairs."""
    partitions = np.vstack(np.split(inputs, KEY_COUNT, axis=1))
    ticks = build_sparse_ticks(partitions)
    if batch_size == MAX_ROWS:
        return runners.prepare_run(partial(build_keyed_graph, operator), ticks)
    create_graph = partial(start_graph, build_keyed_graph(operator), partitions)
    return runners.prepare_push_many(create_graph, ticks.to_batches(batch_size * operator.arity))


def build_graph(operator):
    graph = st.Graph(every="1s")
    graph.output(out=operator(*map(graph.input, build_keys(operator.arity))))
    return graph


def build_keyed_graph(operator):
    keys = build_keys(KEY_COUNT * operator.arity)
    pairs = list(itertools.batched(keys, 2, strict=True)) if operator.arity == 2 else None
    graph = st.KeyedGraph(lambda *x: {"out": operator(*x)}, every="1s", pairs=pairs)
    graph.add(*(pairs or keys))
    return graph


def start_operator(operator, inputs):
    """Return a copy of `operator` that has run a row, which may rebuild an index of its window."""
    copy = operator.copy_for_graph(SECOND)
    copy.update_many(*build_first_rows(inputs))
    return copy


def start_graph(graph, inputs):
    """Push the first ticks, which also establish each key's timeline, and return `graph`."""
    start_time = START_TIME - START_COUNT * SECOND
    graph.push_many(build_ticks(build_keys(len(inputs)), build_first_rows(inputs), start_time))
    graph.drain()
    return graph


def build_first_rows(inputs):
    """Return `START_COUNT` rows that repeat a value of each input, if it has one."""
    return np.fmax.reduce(inputs[:, :FIRST_VALUE_ROWS], axis=1, keepdims=True).repeat(
        START_COUNT, axis=1
    )


def build_keys(key_count):
    return [f"key{i}" for i in range(key_count)]


def build_sparse_ticks(inputs):
    """Return a tick table of `inputs` that omits the missing values."""
    table = build_ticks(build_keys(len(inputs)), inputs)
    return table.filter(pc.is_finite(table["value"])).combine_chunks()


def build_batches(inputs, batch_size):
    """Return the ticks of `inputs` in batches that each span `batch_size` rows."""
    batch = build_sparse_ticks(inputs).to_batches()[0]
    start_times = START_TIME + np.arange(0, inputs.shape[1], batch_size) * SECOND
    offsets = np.unique([*np.searchsorted(batch["time"].cast("int64"), start_times), len(batch)])
    return [batch.slice(start, end - start) for start, end in itertools.pairwise(offsets)]


ENGINE_MODES = {
    "`update`": CallMode(prepare_update, 6_400),
    "Arrays of 1": CallMode(partial(prepare_update_many, 1), 640),
    "of 100": CallMode(partial(prepare_update_many, 100), 32_000),
    "one array": CallMode(partial(prepare_update_many, MAX_ROWS), MAX_ROWS),
    "Graph, 1": CallMode(partial(prepare_push_many, 1), 320),
    "graph 100": CallMode(partial(prepare_push_many, 100), 19_200),
    "graph table": CallMode(partial(prepare_table, runners.prepare_run), MAX_ROWS, 0.025),
    # The `max_rows` of a keyed mode is per key.
    "Keyed, 1": CallMode(partial(prepare_keyed_graph, 1), 16, key_count=KEY_COUNT),
    "keyed 100": CallMode(partial(prepare_keyed_graph, 100), 640, key_count=KEY_COUNT),
    "keyed table": CallMode(
        partial(prepare_keyed_graph, MAX_ROWS), MAX_ROWS // KEY_COUNT, 0.03, KEY_COUNT
    ),
}
# What these add to a graph depends on the operator's output columns only.
RUNTIME_MODES = {
    "Live, 1": CallMode(partial(prepare_stream, 1), 640, 0.02),
    "live 100": CallMode(partial(prepare_stream, 100), 32_000, 0.02),
    "live table": CallMode(partial(prepare_stream, MAX_ROWS), MAX_ROWS, 0.02),
    "Command": CallMode(partial(prepare_table, runners.prepare_command), MAX_ROWS, 0.3),
}
