"""Tick streams, aggregates and slower clocks equal pandas, for any arrival order and restart."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamts as st
from tests.graph.helpers import SECOND
from tests.graph.kinds import both_kinds, build_graph

AGGREGATES = "first", "last", "min", "max", "sum", "mean", "count"
START = 1_800_000_000 * SECOND


def define_outputs(a, b):
    a, b = a.ticks, b.ticks
    buys = a.filter(a["side"] > 0)
    return {
        "bar": st.OHLCV()(a),
        **{name: getattr(b["size"], name)() for name in AGGREGATES},
        **{f"slow_{name}": a.resample("1min", name) for name in AGGREGATES},
        "imbalance": (a["size"] * a["side"]).sum(),
        "buy_volume": buys["size"].sum(),
        "buy_change": buys.diff(),
        "mean_of_5": st.RollingMean(5)(b),
        "slow_change": b.last().resample("1min").diff(),
        "held": b.last().resample("1min").resample("5min", "max").hold(),
    }


def compute_expected(frame):
    """Return the outputs of `define_outputs` by pandas."""
    frame = frame.sort_values("time", kind="stable").set_index("time")
    frame["side"] = frame["side"].map({"buy": 1.0, "sell": -1.0})
    index = pd.date_range(frame.index[0].floor("1s"), frame.index[-1], freq="1s")
    a, b = (frame[frame["key"] == key] for key in "ab")
    buys = a[a["side"] > 0]

    def aggregate(series, name, every="1s"):
        bars = pd.date_range(index[0].floor(every), index[-1], freq=every)
        fill_value = 0 if name in ("sum", "count") else np.nan
        return (
            series.groupby(series.index.floor(every)).agg(name).reindex(bars, fill_value=fill_value)
        )

    def move_to_closing_rows(series, every):
        return series.shift(1, pd.Timedelta(every) - pd.Timedelta("1s")).reindex(index)

    names = {"open": "first", "high": "max", "low": "min", "close": "last", "count": "count"}
    minutes = aggregate(b["value"], "last", "1min")
    expected = {f"bar_{field}": aggregate(a["value"], name) for field, name in names.items()}
    expected |= {name: aggregate(b["size"], name) for name in AGGREGATES}
    for name in AGGREGATES:
        expected[f"slow_{name}"] = move_to_closing_rows(aggregate(a["value"], name, "1min"), "1min")
    return pd.DataFrame(
        expected
        | {
            "bar_volume": aggregate(a["size"], "sum"),
            "bar_vwap": aggregate(a["size"] * a["value"], "sum") / aggregate(a["size"], "sum"),
            "imbalance": aggregate(a["size"] * a["side"], "sum"),
            "buy_volume": aggregate(buys["size"], "sum"),
            "buy_change": aggregate(buys["value"].diff(), "last"),
            "mean_of_5": aggregate(b["value"].rolling(5).mean(), "last"),
            "slow_change": move_to_closing_rows(minutes.diff(), "1min"),
            "held": move_to_closing_rows(aggregate(minutes, "max", "5min"), "5min").ffill(),
        }
    )


def assert_equals_pandas(table, frame):
    actual, expected = table.to_pandas().set_index("time"), compute_expected(frame)
    assert list(actual.index) == list(expected.index)
    for name in expected:
        np.testing.assert_allclose(
            actual[name].astype(float), expected[name], 1e-9, 1e-9, err_msg=name
        )


def read_markets(data, first, second, count):
    frames = [
        pd.read_parquet(data / "markets" / f"{name}.parquet").assign(key=key)
        for key, name in zip("ab", (first, second), strict=True)
    ]
    frame = pd.concat(frames).rename(columns={"price": "value"})
    return frame.sort_values("time", kind="stable").iloc[:count].reset_index(drop=True)


def simulate_trades(seed, count=3000):
    """Return simulated trades in bursts, many of which share a timestamp."""
    rng = np.random.default_rng(seed)
    gaps = rng.choice([0, 1, 30, 900, 4000], count, p=[0.3, 0.2, 0.3, 0.17, 0.03]) * 10**6
    columns = {
        "time": pd.to_datetime(START + gaps.cumsum(), utc=True),
        "key": rng.choice(["a", "b"], count),
        "value": 100 + rng.normal(size=count).cumsum(),
        "size": rng.choice([1.0, 2.5, 0.1], count),
        "side": rng.choice(["buy", "sell"], count),
    }
    return pd.DataFrame(columns)


def shuffle_within_lateness(frame, rng):
    """Delay each timestamp by under a second. Ticks that share one keep their order."""
    codes, unique_times = pd.factorize(frame["time"])
    delays = pd.to_timedelta(rng.integers(0, 999, len(unique_times))[codes], "ms")
    return frame.iloc[
        np.argsort((frame["time"] + delays).to_numpy("datetime64[ns]"), kind="stable")
    ]


def push_with_restarts(create_graph, frame, rng):
    graph, batches = create_graph(), []
    for rows in np.split(np.arange(len(frame)), np.sort(rng.integers(len(frame), size=12))):
        graph.push_many(frame.iloc[rows])
        batches.append(graph.drain())
        if rng.random() < 0.5:
            snapshot, graph = graph.snapshot(), create_graph()
            graph.restore(snapshot)
    batches.append(graph.close())
    assert graph.stats.late == graph.stats.wild == 0
    return pa.Table.from_batches(batches)


@both_kinds
@pytest.mark.parametrize(
    "names", [("btc_venues/coinbase", "btc_venues/kraken"), ("deribit/btc", "deribit/eth")], ids=str
)
def test_real_trades_equal_pandas_in_any_order_and_across_restarts(data, kind, names):
    frame, rng = read_markets(data, *names, 30_000), np.random.default_rng(0)
    table = build_graph(kind, define_outputs).run(frame)
    assert_equals_pandas(table, frame)
    shuffled = shuffle_within_lateness(frame, rng)
    assert push_with_restarts(lambda: build_graph(kind, define_outputs), shuffled, rng).equals(
        table
    )


@both_kinds
@pytest.mark.parametrize("seed", range(4))
def test_simulated_trades_equal_pandas_in_any_order_and_across_restarts(kind, seed):
    frame, rng = simulate_trades(seed), np.random.default_rng(seed)
    table = build_graph(kind, define_outputs).run(frame)
    assert_equals_pandas(table, frame)
    shuffled = shuffle_within_lateness(frame, rng)
    assert push_with_restarts(lambda: build_graph(kind, define_outputs), shuffled, rng).equals(
        table
    )


def run_single(define, seconds, values, every="1s", **fields):
    graph = st.Graph(every=every)
    graph.output(**define(graph.input_ticks("a")))
    times = [START + round(second * SECOND) for second in seconds]
    return graph.run({"time": times, "key": ["a"] * len(times), "value": values, **fields})


@pytest.mark.parametrize("key_count", [1, 3])
def test_runs_of_a_sorted_table_equal_single_ticks(key_count):
    rng, frame = np.random.default_rng(0), simulate_trades(0)
    frame["key"] = rng.integers(key_count, size=len(frame)).astype(str)
    frame.loc[rng.integers(len(frame), size=50), "value"] = np.nan

    def define(x):
        return {"bar": st.OHLCV()(x), "last": x, "mean": st.RollingMean("5s")(x["size"])}

    sorted_graph, pushed = (st.KeyedGraph(define, every="1min") for _ in range(2))
    pushed.push_many(frame)
    order = [("key", "ascending"), ("time", "ascending")]
    assert sorted_graph.run(frame).sort_by(order).equals(pa.table(pushed.close()).sort_by(order))
    assert sorted_graph.stats == pushed.stats


def test_last_tick_equals_the_bar_input():
    graph = st.Graph(every="1s")
    graph.output(bars=graph.input("a"), ticks=graph.input_ticks("a"))
    table = graph.run(simulate_trades(0))
    assert table["bars"].equals(table["ticks"])


def test_event_within_a_bar_fires_on_its_row_with_the_values_of_that_tick():
    table = run_single(
        lambda x: {"t": st.Threshold(above=5)(x)}, [0, 1.1, 1.2, 1.3, 3], [1, 1, 9, 2, 1]
    )
    assert table["t_fired"].to_pylist() == [False, True, False, False]
    assert table["t_cleared"].to_pylist() == [False, True, None, False]
    assert table["t_active"].to_pylist() == [False, False, None, False]
    assert table["t_value"].to_pylist() == [1, 9, None, 1]


def test_vector_result_is_sampled_at_the_end_of_each_bar():
    values = np.random.default_rng(0).normal(size=40)
    table = run_single(lambda x: {"r": st.ACF(2, 10)(x).acf}, np.arange(40) / 4, values)
    expected = st.ACF(2, 10).update_many(values).acf[11::4]
    np.testing.assert_allclose(table["r"].to_pylist()[2:], expected)


def test_event_pending_at_the_end_of_the_ticks_gets_a_row():
    values = [5, 1, 9, 4, 0, 1, 2, 1]
    operator = st.SubsequenceDTW([0, 1, 2, 1], band=1, max_cost=0.1)
    table = run_single(lambda x: {"m": operator(x)}, np.arange(8) / 10, values)
    assert table["m_fired"].to_pylist() == [False, True]


def test_hold_gives_the_prevailing_quote_at_each_trade():
    table = run_single(
        lambda x: {"cost": (x - x["bid"].hold()).sum()},
        [0, 0.1, 0.2, 1.5],
        [None, 11, None, 15],
        bid=[10, None, 12, None],
    )
    assert table["cost"].to_pylist() == [1, 3]


def test_mid_and_delay_are_derived_from_a_table():
    graph = st.Graph(every="1s")
    graph.output(mid=graph.input("a"), delay=graph.input_ticks("a")["delay"].mean())
    ticks = {
        "time": [START],
        "key": ["a"],
        "bid": [1],
        "ask": [2],
        "received": [START + 25 * 10**7],
    }
    assert graph.run(ticks).drop_columns("time").to_pylist() == [{"mid": 1.5, "delay": 0.25}]


def test_receipt_times_may_be_integers_of_another_unit_or_absent():
    received = [START // 10**6 + 250, None]
    table = run_single(lambda x: {"delay": x["delay"]}, [0, 1], [1, 2], received=received)
    assert table["delay"].to_pylist() == [0.25, None]


def test_boolean_side_is_refused():
    with pytest.raises(TypeError, match="got booleans"):
        run_single(lambda x: {"side": x["side"]}, [0], [1], side=[True])


def test_volume_is_missing_without_sizes():
    table = run_single(lambda x: {"bar": st.OHLCV()(x)}, [0, 2], [3, 4])
    assert table["bar_volume"].to_pylist() == [None, 0, None]
    assert table["bar_high"].to_pylist() == [3, None, 4]


@both_kinds
def test_push_takes_fields(kind):
    graph = build_graph(kind, lambda a, b: {"flow": (a["size"] * a["side"]).sum()})
    graph.push("a", START, 1.0, {"size": 3, "side": "SELL"})
    graph.push("a", START + 1, 1.0)
    graph.push("a", START + 2, 1.0, {"size": 5, "side": 1})
    assert graph.close()["flow"].to_pylist() == [2]


def test_each_distinct_time_is_a_bar_without_every():
    table = run_single(lambda x: {"n": x.count()}, [0, 0, 1e-9, 7], [1, 2, 3, 4], every=None)
    assert table["n"].to_pylist() == [2, 1, 1]


def test_slow_bars_are_counted_across_a_skipped_gap():
    minutes = [0, 1, 2, 500, 501, 502, 503]
    table = run_single(
        lambda x: {"close": x.resample("1min"), "change": x.resample("1min").diff(500)},
        [60 * minute for minute in minutes],
        minutes,
    )
    assert len(table) < 1000
    assert table["close"].drop_null().to_pylist() == minutes[:-1]
    assert table["change"].drop_null().to_pylist() == [500] * 3


def test_zeros_of_empty_bars_reach_a_window_in_a_long_gap():
    table = run_single(lambda x: {"rate": st.RollingMean(2000)(x.count())}, [0, 5000], [1, 1])
    assert table["rate"].to_pylist()[-2:] == [0, 1 / 2000]


@pytest.mark.parametrize(
    ("define", "error", "message"),
    [
        (lambda a, b: a.ticks - b.ticks, TypeError, "different times"),
        (lambda a, b: a.ticks - a, TypeError, r"^\(ticks\('a'\) - 'a'\) combines streams"),
        (lambda a, b: a.ticks.filter(b > 1), TypeError, r"^ticks\('a'\)\.filter\(\('b' > 1.0\)\)"),
        (lambda a, b: st.where(a.ticks, b, 0), TypeError, r"^where\(ticks\('a'\), 'b', 0.0\)"),
        (lambda a, b: st.monitor.pair_outputs(a.ticks, b), TypeError, "^pair_outputs takes two"),
        (lambda a, b: st.monitor.pair_outputs(a, b.ticks), TypeError, "^pair_outputs takes two"),
        (lambda a, b: a.diff().sum(), TypeError, "needs a tick stream"),
        (lambda a, b: st.Age("1h")(a.ticks), st.ArgumentError, "a number of ticks"),
        (lambda a, b: a.resample("1500ms"), st.ArgumentError, "every"),
        (lambda a, b: a.resample("2s").resample("3s"), st.ArgumentError, "whole bars of 2s"),
        (lambda a, b: a.resample("2s", "total"), st.ArgumentError, "aggregate"),
    ],
)
def test_invalid_wiring_is_refused(define, error, message):
    with pytest.raises(error, match=message):
        build_graph("plain", lambda a, b: {"x": define(a, b)})


@both_kinds
def test_field_that_the_source_lacks_is_refused_at_the_start(kind):
    graph = build_graph(kind, lambda a, b: {"x": a["volume"].sum()})
    with pytest.raises(ValueError, match=r"field 'volume' .* only the fields side, size"):
        graph.run(simulate_trades(0, 10))
