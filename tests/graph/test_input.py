"""The ticks and arguments that a graph accepts and rejects."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamts as st
from streamts.graph.arrow.conversion import as_ticks
from tests.graph.helpers import (
    build_identity_graph,
)


@pytest.mark.parametrize("convert", [pa.table, pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_run_accepts_unsorted_frames(convert, unit):
    times = np.array([2000, 0, 1000], "datetime64[ms]").astype(f"datetime64[{unit}]")
    frame = convert(
        {"size": [7, 8, 9], "value": [3, 1, 2], "key": ["a", "a", "other"], "time": times}
    )
    graph = build_identity_graph("a", every="1s")
    assert graph.run(frame)["a"].to_pylist() == [1, None, 3]
    assert graph.stats["unknown"] == 1


def test_run_accepts_wide_frame():
    days = pd.date_range("2026-01-05", periods=3, tz="Asia/Tokyo", name="Date")
    table = build_identity_graph("a", "b", every="1d").run(
        pd.DataFrame({"a": [1, 2, 3], "b": [4, None, 6]}, days)
    )
    assert table.select(["a", "b"]).to_pydict() == {"a": [1, 2, 3], "b": [4, None, 6]}
    with pytest.raises(ValueError, match="a column of numbers for each key"):
        build_identity_graph("a").run(pd.DataFrame({"symbol": ["a"] * 3, "price": [1, 2, 3]}, days))


def test_dates_in_file_are_read_in_graph_time_zone(tmp_path):
    (tmp_path / "a.csv").write_text("date,close\n2026-01-05,1\n2026-01-06,2\n")
    table = build_identity_graph("a", every="1d", tz="America/New_York").run(
        st.connectors.File(tmp_path / "a.csv")
    )
    assert table["time"][0].as_py().isoformat() == "2026-01-05T05:00:00+00:00"


def test_any_string_is_valid_key():
    keys = [
        "",
        "\0",
        "a",
        "\0a",
        "é€",
        "12345678",
        "012345678",
        "112345678",
        "x" * 99 + "/temperature",
    ]
    keys += [f"plant/{i}/temperature" for i in range(300)]
    graph = st.Graph()
    graph.output(**{str(i): graph.input(key) for i, key in enumerate(keys)})
    tick_keys = [*keys, "b", "212345678", "plant/300/temperature"]
    table = graph.run(
        {"time": [0] * len(tick_keys), "key": tick_keys, "value": range(len(tick_keys))}
    )
    assert list(table.to_pylist()[0].values())[1:] == list(range(len(keys)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda g, a: st.Graph(every=5), ValueError, "every must be a duration"),
        (lambda g, a: st.Graph(every="1M"), ValueError, "every must be a duration"),
        (
            lambda g, a: st.Graph(tz="Mars/Olympus"),
            ValueError,
            "tz must be the name of a time zone",
        ),
        (lambda g, a: a.lag("1500ms"), ValueError, "multiple of the bar length, 1s"),
        (lambda g, a: st.Graph().input("a").hold("5s"), ValueError, "a duration needs a Graph"),
        (lambda g, a: a + st.Graph().input("a"), ValueError, "another graph"),
        (lambda g, a: st.RollingCorr(5)(a), TypeError, "takes 2 input"),
        (lambda g, a: st.RollingMean(5)(st.ADF(20)(a)), TypeError, "select one of stat, pvalue"),
        (lambda g, a: st.ACF(3)(a).acf + 1, TypeError, "a vector per row"),
        (lambda g, a: st.ADF(20)(a).p_value, AttributeError, "only stat, pvalue"),
        (lambda g, a: 0 < a < 1, TypeError, "combine comparisons with &"),
        (lambda g, a: g.output(time=a), ValueError, "already a column named 'time'"),
        (lambda g, a: g.output(b=st.ADF(20)), TypeError, "must be a stream or a node"),
        (lambda g, a: st.Graph().drain(), ValueError, "needs an input and an output"),
        (lambda g, a: (g.drain(), g.input("b")), RuntimeError, "has started"),
        (lambda g, a: g.push("a", 1.5e9, 1), ValueError, "time_ns must be an integer"),
        (lambda g, a: g.push("a", 1, "high"), TypeError, "expected a number"),
        (lambda g, a: g.push(1, "a", 1.0), (TypeError, ValueError), "key must be a string"),
        (lambda g, a: g.push_many({"time": [1], "value": [1]}), ValueError, "key is not among"),
        (
            lambda g, a: g.push_many({"time": [1, None], "key": ["a"] * 2, "value": [1, 2]}),
            ValueError,
            "row 1 has no time",
        ),
        (
            lambda g, a: g.push_many({"time": [1.5], "key": ["a"], "value": [1]}),
            TypeError,
            "time must hold",
        ),
        (
            lambda g, a: g.push_many({"time": [1], "key": ["a"], "value": ["x"]}),
            ValueError,
            "value column",
        ),
    ],
)
def test_rejects_invalid_call(call, error, message):
    graph = build_identity_graph("a", every="1s")
    with pytest.raises(error, match=message):
        call(graph, graph.input("a"))


def test_single_round_epoch_in_milliseconds_is_not_nanoseconds():
    graph = st.Graph(every="1s")
    graph.output(a=graph.input("a"))
    rows = graph.run({"time": [1_700_000_000_000], "key": ["a"], "value": [1]})
    assert rows["time"][0].as_py().year == 2023


@pytest.mark.parametrize("convert", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"time": [1_700_000_001, 1_700_000_002_000]},
        {"time": [5, 6]},
        {"key": [1, 2]},
        {"value": [1, 2]},
        {"value": [True, False]},
        {"value": [None, 2.5]},
        {"value": ["1.5", "2"]},
    ],
    ids=str,
)
def test_dict_converts_to_same_ticks_as_table(convert, columns):
    data = {"time": [17 * 10**17] * 2, "key": ["é€", ""], "value": [1.5, 2.5]} | columns
    ticks = as_ticks({name: convert(values) for name, values in data.items()})
    assert pa.table(ticks) == as_ticks(pa.table(data))


@pytest.mark.parametrize("name", ["time", "key", "value"])
def test_rejects_columns_of_different_lengths(name):
    ticks = {"time": [1], "key": ["a"], "value": [1.0]}
    with pytest.raises(ValueError, match="length"):
        build_identity_graph("a").push_many(ticks | {name: 2 * ticks[name]})
