import numpy as np
import pandas as pd
import pytest

import streamts as st
from benchmarks.studies import outliers
from streamts.durations import DAY, SECOND
from tests.oracles.cleaning import filter_outliers


def simulate_prices(count=1000, seed=0, volatility=1e-4):
    return 100 * np.exp(volatility * np.random.default_rng(seed).normal(size=count).cumsum())


def find_rejected_rows(values):
    return np.flatnonzero(st.OutlierFilter().update_many(values).fired).tolist()


@pytest.mark.parametrize("factor", [100, 0.01, 0, -1])
@pytest.mark.parametrize(
    "prices",
    [
        simulate_prices(),
        simulate_prices(volatility=0.03),
        simulate_prices().round(1),
        -simulate_prices(),
        np.full(1000, 20.5),
    ],
    ids=["ticks", "daily", "quantized", "negative", "constant"],
)
def test_rejects_only_bad_prints(prices, factor):
    rows, values = [20, 500, 502, 900], prices.copy()
    values[rows] *= factor
    result = st.OutlierFilter().update_many(values)
    assert np.flatnonzero(result.fired).tolist() == rows
    np.testing.assert_array_equal(result.value, np.where(result.fired, np.nan, prices))
    assert result.rejected[-1] == len(rows)


@pytest.mark.parametrize("factor", [0.95, 0.5, 0.05, 10, -0.3])
def test_accepts_jump_at_third_value(factor):
    prices = simulate_prices()
    prices[500:] *= factor
    assert find_rejected_rows(prices) == [500, 501]


def test_accepts_constant_level_at_fifth_value():
    assert find_rejected_rows([*simulate_prices(500), *[0.0] * 50]) == [500, 501, 502, 503]


def test_accepts_end_of_dropout_at_once():
    prices = simulate_prices()
    prices[500:600] = prices[700] = 0.0
    assert find_rejected_rows(prices) == [500, 501, 502, 503, 700]


def test_follows_crash_after_two_values():
    prices = simulate_prices()
    prices[500:] *= 0.98 ** np.minimum(np.arange(1, 501), 60)
    assert find_rejected_rows(prices) == [500, 501]


def test_bad_print_does_not_confirm_jump():
    prices = simulate_prices()
    prices[500:] *= 0.9
    prices[502] *= 100
    assert np.nanmax(st.OutlierFilter().update_many(prices).value) < 101


def test_rejects_at_most_seven_consecutive_values():
    prices = [*simulate_prices(500), *10.0 ** np.arange(3, 40)]
    assert find_rejected_rows(prices)[:8] == [*range(500, 507), 508]


def test_recovers_from_invalid_first_value():
    prices = simulate_prices()
    prices[[0, 40]] *= 100, 1.05
    assert find_rejected_rows(prices) == [40]


def test_learns_that_frequent_pulses_are_normal():
    assert max(find_rejected_rows(([1.0] * 9 + [0.0]) * 100)) < 200


@pytest.mark.parametrize("seed", range(5))
def test_rejects_next_to_nothing_in_clean_simulations(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=20_000)
    assert find_rejected_rows(noise) == find_rejected_rows(noise.cumsum()) == []
    assert len(find_rejected_rows(rng.standard_t(3, 20_000).cumsum())) <= 20


@pytest.mark.parametrize(("gap", "is_rejected"), [(SECOND, True), (DAY // 2, False)])
def test_threshold_widens_with_gap(gap, is_rejected):
    prices, times = simulate_prices(), np.arange(1000) * SECOND
    prices[500:] *= 0.9
    times[500:] += gap
    on_ticks = st.OutlierFilter().for_ticks(SECOND).update_many(times, prices)
    graph = st.Graph(every="1s")
    graph.output(clean=st.OutlierFilter()(graph.input("a")))
    table = graph.run({"time": times, "key": ["a"] * 1000, "value": prices})
    assert on_ticks.fired.any() == any(table["clean_fired"].to_pylist()) == is_rejected


def test_tick_variant_matches_oracle_across_restores(data):
    trades = pd.read_parquet(data / "markets/equities/aig.parquet")[:40_000]
    times = (trades.time - trades.time[0]).dt.as_unit("ns").to_numpy().astype(float)
    operator, chunks = st.OutlierFilter().for_ticks(SECOND), []
    for rows in np.array_split(np.arange(len(times)), 37):
        chunks.append(operator.update_many(times[rows], trades.price[rows]).value)
        snapshot, operator = operator.snapshot(), st.OutlierFilter().for_ticks(SECOND)
        operator.restore(snapshot)
    expected = filter_outliers(times, trades.price)
    assert expected["fired"].any()
    np.testing.assert_array_equal(np.concatenate(chunks), expected["value"])


@pytest.mark.parametrize("name", ["BTC-USD", "ETH-USD"])
def test_keeps_every_daily_close(data, name):
    assert find_rejected_rows(pd.read_csv(data / f"daily/{name}.csv").iloc[:, -1]) == []


def test_restores_correlations_of_raw_tape(data):
    tape = outliers.load_tape(data)
    correlations = outliers.compute_correlations(tape["spy"], tape["aig"], is_held=True)
    assert correlations["raw"] < 0.3 * correlations["on_exchange"]
    assert correlations["filtered"] > 0.85 * correlations["on_exchange"]
    assert all(prices.filtered.isna().mean() < 3e-4 for prices in tape.values())


def test_bar_keeps_last_accepted_tick():
    prices = simulate_prices()
    values = prices.copy()
    values[[504, 709]] = 0.0, 1e4
    graph = st.Graph(every="1s")
    clean = st.OutlierFilter()(graph.input_ticks("a"))
    graph.output(price=clean.value.last(), fired=clean.fired, rejected=clean.rejected)
    table = graph.run(
        {"time": np.arange(1000) * SECOND // 10, "key": ["a"] * 1000, "value": values}
    )
    expected = prices[9::10].copy()
    expected[70] = prices[708]
    assert table["price"].to_pylist() == expected.tolist()
    assert np.flatnonzero(table["fired"].to_pylist()).tolist() == [50, 70]
    assert table["rejected"][-1].as_py() == 2
