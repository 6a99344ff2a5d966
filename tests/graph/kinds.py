"""One definition as a `Graph` and as a `KeyedGraph`, for behavior that both must share."""

import pytest

import streamts as st

both_kinds = pytest.mark.parametrize("kind", ["plain", "keyed"])


def build_graph(kind, define=lambda a, b: {"a": a, "b": b}, **settings):
    """Return a graph of the inputs "a" and "b". The keyed kind has them as its only pair."""
    settings = {"every": "1s", **settings}
    if kind == "keyed":
        return st.KeyedGraph(define, pairs=[("a", "b")], **settings)
    graph = st.Graph(**settings)
    graph.output(**define(graph.input("a"), graph.input("b")))
    return graph
