"""Functions that add nodes to a graph: shared returns, and Python callbacks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from streamts.durations import SECOND, Span, is_duration, parse_duration
from streamts.graph.streams import Stream
from streamts.operators.arguments import validate_integer
from streamts.operators.python_node import PythonNode
from streamts.operators.transforms.shared_returns import SharedReturns


def returns(*prices: Stream, max_gap: Span | None = None, log: bool = True) -> Any:
    """Return log returns over shared intervals: one each time that all prices have ticked.

    Parameters
    ----------
    *prices : Stream
        One or more price streams of the same graph.
    max_gap : int or duration, optional
        No return spans a longer gap in any price. By default it is about 50 times that price's
        usual spacing.
    log : bool, default True
        Whether to return log returns, which need positive prices, or else differences.

    Returns
    -------
    Stream or tuple of Stream
        The returns of each price. For a single price, the stream itself.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> graph.output(corr=st.RollingCorr(60)(*st.returns(graph.input("a"), graph.input("b"))))
    """
    if not prices or not isinstance(prices[0], Stream):
        raise TypeError("returns takes streams, such as graph.input(key)")
    builder = prices[0].builder
    max_clock_gap: float | None
    if max_gap is None or max_gap == math.inf:
        max_clock_gap = None if max_gap is None else math.inf
    elif is_duration(max_gap) or builder.every is None:
        max_clock_gap = parse_duration("max_gap", max_gap) / (builder.every or SECOND)
    else:
        row_length = prices[0].rate.every or builder.every
        max_clock_gap = validate_integer("max_gap", max_gap) * row_length // builder.every
    streams = tuple(SharedReturns(len(prices), max_clock_gap, log)(builder.clock, *prices))
    return streams if len(streams) > 1 else streams[0]


def apply(
    target: Any, *streams: Stream, returns: Sequence[str] | Mapping[str, type] | None = None
) -> Any:
    """Add a node that calls a Python function or object on each complete row.

    Parameters
    ----------
    target : callable, or object with an ``update`` method
        See `PythonNode` for what it may return, and what an object needs for snapshots.
    *streams : Stream or float
        Its inputs.
    returns : sequence of str, or mapping of str to `float`, `int` or `bool`, optional
        The fields of a tuple result.

    Returns
    -------
    Stream or Node
        A stream if the result is one number, and otherwise a node with a stream for each field.

    Notes
    -----
    A function is assumed to have no state. An exception propagates to the caller that fed the
    graph, which then accepts no more ticks. A keyed graph accepts functions, but not objects.

    A snapshot stores a fingerprint of the code, and a node whose fingerprint has changed starts
    cold. It covers the target, your own functions that it calls, their defaults, the arguments of a
    `functools.partial`, and the numbers, strings and tuples in closures and globals. It ignores
    comments, docstrings, local names, mutable objects and library versions.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph()
    >>> graph.output(rounded=st.apply(round, graph.input("a")))
    >>> graph.run({"time": [1], "key": ["a"], "value": [2.7]})["rounded"].to_pylist()
    [3.0]
    """
    return PythonNode(target, len(streams), returns)(*streams)
