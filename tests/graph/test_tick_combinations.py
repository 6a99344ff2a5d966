"""Tick streams combined with alert context, events, filters and slower clocks."""

import numpy as np
import polars as pl
import pytest

import streamts as st
from tests.graph.helpers import SECOND
from tests.graph.kinds import both_kinds, build_graph
from tests.graph.test_tick_streams import START, run_single


@both_kinds
def test_alert_context_may_be_the_only_reader_of_a_field_or_key(kind):
    def define(a, b):
        return {"high": st.Alert()(a.ticks > 5, size=a["size"], other=b.ticks)}

    ticks = {"time": [START, START + 1, START + 2], "key": list("aba"), "value": [9, 7, 1]}
    [row] = build_graph(kind, define).run(ticks | {"size": [2, 3, 4]}).to_pylist()
    assert (row["high_fired"], row["high_size"], row["high_other"]) == (True, 2, 7)


def test_combined_events_fire_on_the_row_of_their_bar():
    def define(x):
        high, low = st.Threshold(above=5)(x), st.Threshold(below=0)(x)
        return {
            "either": high.fired | low.fired,
            "both": high.fired & (x > 8),
            "level": high.fired | (x < 0),
        }

    table = run_single(define, [0, 0.1, 0.2, 1, 1.1, 2], [1, 9, 1, -1, 1, 1])
    assert table["either"].to_pylist() == [True, True, False]
    assert table["both"].to_pylist() == [True, False, False]
    assert table["level"].to_pylist() == [False] * 3


def test_held_filter_does_not_filter_the_sizes_of_other_ticks():
    table = run_single(
        lambda x: {"bar": st.OHLCV()(x - x.filter(x["side"] > 0).hold())},
        [0, 0.1],
        [10, 14],
        size=[1, 3],
        side=[1, -1],
    )
    assert table.select(["bar_volume", "bar_vwap"]).to_pylist() == [
        {"bar_volume": 4, "bar_vwap": 3}
    ]


@pytest.mark.parametrize(("aggregate", "expected"), [("mean", 1 / 60), ("count", 60)])
def test_resampled_counts_include_the_empty_bars_of_a_long_gap(aggregate, expected):
    table = run_single(lambda x: {"n": x.count().resample("1min", aggregate)}, [0, 6059], [1, 1])
    assert table["n"][-1].as_py() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda a, b: st.OHLCV()(a.ticks, b["size"]), "size must be a stream on the same ticks"),
        (lambda a, b: st.OHLCV()(a.ticks, 2), "size must be a stream on the same ticks"),
        (lambda a, b: st.returns(a.ticks), "takes bar streams"),
    ],
)
def test_invalid_combination_is_refused(define, message):
    with pytest.raises(TypeError, match=message):
        build_graph("plain", lambda a, b: {"x": define(a, b)})


def test_formula_of_an_event_that_never_fires_is_not_reported_as_too_sparse(caplog):
    def define(a, b):
        drift = st.LeadLagDrift(2)(a, b)
        return {"shift": drift.new_seconds - drift.old_seconds}

    values = 100 + np.random.default_rng(0).normal(size=2000)
    ticks = {"time": START + np.arange(2000) // 2 * 4 * SECOND, "key": ["a", "b"] * 1000}
    table = build_graph("plain", define).run(ticks | {"value": values})
    assert table["shift"].null_count == len(table)
    assert "too sparse" not in caplog.text


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["a", "buy", "sell"])], ids=str)
def test_key_and_side_may_be_polars_categories(dtype):
    frame = pl.DataFrame(
        {"time": [START] * 4, "key": "a", "value": 1.0, "side": ["buy", "sell", None, "buy"]}
    ).cast({"key": dtype, "side": dtype})
    graph = build_graph("plain", lambda a, b: {"flow": a["side"].sum()})
    assert graph.run(frame)["flow"].to_pylist() == [1]
