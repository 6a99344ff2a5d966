import itertools
import math

import numpy as np
import pytest

import streamts as st
from tests.oracles.transforms import compute_hold

ROWS = np.array(list(itertools.product([-2.0, 0.0, 0.5, 3.0, math.nan], repeat=3)))
A, B, C = ROWS.T


def run_graph(define):
    """Return the stream `define(a, b, c)` on each of `ROWS`, with NaN for null."""
    graph = st.Graph()
    graph.output(out=define(*map(graph.input, "abc")), row=graph.input("row"))
    values = np.column_stack([ROWS, np.arange(len(ROWS))])
    times = np.repeat(np.arange(len(ROWS)), 4)
    table = graph.run({"time": times, "key": [*"abc", "row"] * len(ROWS), "value": values.ravel()})
    return table["out"].to_numpy()


CASES = {
    "where": (st.where, np.where(np.isnan(A), np.nan, np.where(A != 0, B, C))),
    "where, constants": (
        lambda a, b, c: st.where(a > 0, 1, -1),
        np.where(np.isnan(A), np.nan, np.where(A > 0, 1, -1)),
    ),
    "where, one branch": (lambda a, b, c: st.where(a > 0, b), np.where(A > 0, B, np.nan)),
    "where, constant condition": (lambda a, b, c: st.where(False, a, b), B),
    "minimum": (lambda a, b, c: st.minimum(a, b), np.minimum(A, B)),
    "minimum, infinity": (lambda a, b, c: st.minimum(math.inf, b), B),
    "maximum": (lambda a, b, c: st.maximum(a, b), np.maximum(A, B)),
    "maximum, constant": (lambda a, b, c: st.maximum(0.25, b), np.maximum(0.25, B)),
    "clip": (st.clip, np.clip(A, B, C)),
    "clip, constant bounds": (lambda a, b, c: st.clip(a, -1, 1), np.clip(A, -1, 1)),
    "clip, constant value": (lambda a, b, c: st.clip(-1, 0.25, c), np.clip(-1, 0.25, C)),
    "clip, upper only": (lambda a, b, c: st.clip(a, upper=b), np.clip(A, None, B)),
    "clip, infinite bound": (lambda a, b, c: st.clip(a, 0, math.inf), np.clip(A, 0, None)),
    "sign": (lambda a, b, c: st.sign(a), np.sign(A)),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    define, expected = CASES[name]
    np.testing.assert_array_equal(run_graph(define), expected)


def test_rejects_reversed_bounds():
    with pytest.raises(st.ArgumentError, match="upper must be at least lower, 2"):
        st.clip(st.Graph().input("a"), 2, 1)


def test_requires_a_stream():
    with pytest.raises(TypeError, match=r"got ndarray, int; .* use numpy\.maximum"):
        st.maximum(A, 0)


def test_hold_without_limit_spans_a_gap_whose_rows_are_omitted():
    graph = st.Graph(every="1s")
    graph.output(held=st.Hold()(graph.input("a")), b=graph.input("b"))
    times = np.array([0, 1, 86_400, 86_401]) * 10**9
    table = graph.run({"time": times, "key": [*"abbb"], "value": [7, 1, 2, 3]})
    assert len(table) < 100
    assert set(table["held"].to_pylist()) == {7}


def test_hold_without_limit_passes_the_checks():
    st.checks.check_operator(st.Hold(), compute_hold)
