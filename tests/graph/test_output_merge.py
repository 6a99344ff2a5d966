"""`drain` joins the rows of a keyed graph's threads, whether or not they fit in one buffer."""

import numpy as np
import pytest

import streamts as st
from tests.graph.helpers import SECOND


def define_outputs(x):
    return {"acf": st.ACF(2, 4)(x).acf, "x": x}


@pytest.mark.parametrize("key_count", [2, 30, 1300])
def test_drained_rows_are_same_for_any_thread_count(key_count):
    keys, rng = [f"key {i}" for i in range(key_count)], np.random.default_rng(0)
    graphs = [st.KeyedGraph(define_outputs, "1s", 0, keys=keys, threads=n) for n in (1, 2, 3)]
    for second in range(8):
        values = rng.normal(size=key_count)
        ticks = {"time": np.full(key_count, second * SECOND), "key": keys, "value": values}
        for graph in graphs:
            graph.push_many(ticks)
        expected, *actual = (graph.drain() for graph in graphs)
        assert actual == [expected, expected]
    assert (len(expected), expected["acf"].null_count) == (key_count, 0)
