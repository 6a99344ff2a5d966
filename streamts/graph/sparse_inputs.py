"""The warning about outputs that stay undefined because their inputs tick too rarely."""

import itertools
import logging

from streamts.durations import format_duration
from streamts.graph.engine.partition import Partition
from streamts.graph.node import Node
from streamts.graph.rates import TickColumn
from streamts.graph.stats import read_stats
from streamts.graph.streams import Stream
from streamts.kernels.arrays import Ints
from streamts.kernels.status import WARMING
from streamts.operators.leadlag.tick_reader import TickPairReducer

logger = logging.getLogger("streamts")

MAX_SPARSE_FRACTION = 0.75  # an input with a tick in a larger fraction of the bars is dense
# An output must stay undefined for this many rows and windows before the warning is logged.
MIN_UNDEFINED_ROWS, MIN_UNDEFINED_WINDOWS = 1000, 10
CHECK_PERIOD_ROWS = 100  # a check takes several times as long as a live row


class SparseInputDetector:
    """Logs one warning if an output stays undefined because its inputs tick too rarely."""

    def __init__(self, columns: dict[str, Stream], every: int | None, has_values: Ints) -> None:
        """`has_values` is a view that tells whether each column has had a value in any row."""
        self._every, self._names, self._has_values = every, list(columns), has_values
        self._checked_period = 0
        self.undefined_columns = {
            name: stream.node
            for name, stream in columns.items()
            if stream.node
            and not (stream.node.operator.has_events or _may_stay_undefined(stream.node))
        }

    def check_outputs(self, partition: Partition, row_count: int, is_final: bool) -> None:
        """`row_count` is the number of rows that have been output so far."""
        if row_count // CHECK_PERIOD_ROWS == self._checked_period and not is_final:
            return
        self._checked_period = row_count // CHECK_PERIOD_ROWS
        for name in itertools.compress(self._names, self._has_values.tolist()):
            self.undefined_columns.pop(name, None)
        names = [
            name for name, node in self.undefined_columns.items() if _is_starved(node, is_final)
        ]
        if not names:
            return
        inputs = read_stats(partition).inputs.items()
        sparsest = sorted((stats.share or 0.0, key) for key, stats in inputs)[:5]
        # An input with no tick at all has a warning of its own, which names it.
        if sparsest[0][0] > MAX_SPARSE_FRACTION or (is_final and not sparsest[0][0]):
            return
        self.undefined_columns.clear()
        diagnosis = (
            "{} is still undefined, because its inputs are too sparse: {} of the {}.".format(
                ", ".join(names[:5]) + f" (and {len(names) - 5} more)" * (len(names) > 5),
                ", ".join(f"{key!r} ticked in {fraction:.1%}" for fraction, key in sparsest),
                f"{format_duration(self._every)} bars" if self._every else "rows",
            )
        )
        logger.warning(
            "%s Use %s, streamts.returns(a, b) for shared intervals, or x.hold(limit).",
            diagnosis,
            "a longer `every`" if self._every else "Graph(every=...)",
            extra={"event": "sparse_inputs", "diagnosis": diagnosis},
        )


def _may_stay_undefined(node: Node) -> bool:
    """Return whether it is an aggregate, or reads an event, a tick lead or an optional field."""
    if node.operator.lookback == 1 and any(
        s.node and "fired" in s.node.streams for s in node.inputs
    ):
        return True
    nodes = node, *_find_ancestors(node)
    if any(isinstance(n.operator, TickPairReducer) for n in nodes):
        return True
    sources = [stream.source for n in nodes for stream in n.inputs]
    is_optional = any(isinstance(s, TickColumn) and not s.is_required for s in sources)
    return bool(node.rates.selection or is_optional)


def _is_starved(node: Node, is_final: bool) -> bool:
    state, lookback = node.operator.state, node.operator.lookback or 1
    min_rows = lookback if is_final else max(MIN_UNDEFINED_WINDOWS * lookback, MIN_UNDEFINED_ROWS)
    is_sparse = state.rows >= min_rows and state.missing > state.rows / 2
    return is_sparse and not _awaits_warm_up(node)


def _awaits_warm_up(node: Node) -> bool:
    """Return whether an upstream node has simply not had enough rows yet."""
    for ancestor in _find_ancestors(node):
        state, lookback = ancestor.operator.state, ancestor.operator.lookback or 0
        is_supplied = state.missing <= state.rows / 2
        is_warming = state.rows - state.missing < 2 * lookback or state.status == WARMING
        if state.rows < lookback or (is_supplied and is_warming):
            return True
    return False


def _find_ancestors(node: Node) -> set[Node]:
    ancestors, stack = set[Node](), [node]
    while stack:
        parents = {stream.node for stream in stack.pop().inputs if stream.node} - ancestors
        ancestors |= parents
        stack += parents
    return ancestors
