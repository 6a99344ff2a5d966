import itertools

import polars as pl

import streamts as st


def test_and_or_not_follow_three_valued_logic():
    pairs = list(itertools.product([1.0, 0.0, None], repeat=2))
    graph = st.Graph()
    a, b = graph.input("a") > 0, graph.input("b") > 0
    graph.output(either=a | b, both=a & b, neither=~(a | b), row=graph.input("row"))
    rows = graph.run(
        {
            "time": [row for row in range(len(pairs)) for _ in range(3)],
            "key": ["a", "b", "row"] * len(pairs),
            "value": [value for row, pair in enumerate(pairs) for value in (*pair, float(row))],
        }
    )
    x, y = (pl.Series(values) > 0 for values in zip(*pairs, strict=True))
    assert rows["either"].to_pylist() == (x | y).to_list()
    assert rows["both"].to_pylist() == (x & y).to_list()
    assert rows["neither"].to_pylist() == (~(x | y)).to_list()
