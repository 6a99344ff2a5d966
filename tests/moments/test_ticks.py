"""The variants that expire or decay ticks by time."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamts as st
from streamts.durations import SECOND
from tests.oracles.moments import fit_line

WINDOW = 10 * SECOND


def compute_regression(window, y, x):
    beta = window(y).cov(x) / window(x).var()
    alpha = window(y).mean() - beta * window(x).mean()
    return [beta, alpha, y - alpha - beta * x, window(y).corr(x) ** 2]


PANDAS_WINDOWS = {
    st.RollingSum: lambda window, x: window(x).sum(),
    st.RollingMean: lambda window, x: window(x).mean(),
    st.RollingVar: lambda window, x: window(x).var(),
    st.RollingStd: lambda window, x: window(x).std(),
    st.RollingZScore: lambda window, x: (x - window(x).mean()) / window(x).std(),
    st.RollingCov: lambda window, x, y: window(x).cov(y),
    st.RollingCorr: lambda window, x, y: window(x).corr(y),
    st.RollingRegression: compute_regression,
    st.RealizedVolatility: lambda window, x: np.sqrt(window(np.log(x).diff() ** 2).sum()),
}


def compute_covariance(weights, x, y):
    products = weights @ (
        (x - np.average(x, weights=weights)) * (y - np.average(y, weights=weights))
    )
    return products / (weights.sum() - weights @ weights / weights.sum())


WEIGHTED_STATISTICS = {
    st.EWMean: lambda w, x: np.average(x, weights=w),
    st.EWVar: lambda w, x: compute_covariance(w, x, x),
    st.EWStd: lambda w, x: compute_covariance(w, x, x) ** 0.5,
    st.EWZScore: lambda w, x: (
        (x[-1] - np.average(x, weights=w)) / compute_covariance(w, x, x) ** 0.5
    ),
    st.EWCov: compute_covariance,
    st.EWCorr: lambda w, x, y: (
        compute_covariance(w, x, y)
        / (compute_covariance(w, x, x) * compute_covariance(w, y, y)) ** 0.5
    ),
    st.RollingRegression: lambda w, y, x: list(fit_line(y, x, w).values()),
}
OPERATORS = [
    *(operator_class("10s") for operator_class in PANDAS_WINDOWS),
    *(operator_class(halflife="10s") for operator_class in WEIGHTED_STATISTICS),
]


def simulate_ticks(operator, row_count=3000):
    """Return times with ties, bursts, gaps and spacings of exactly the window, and the inputs."""
    rng = np.random.default_rng(0)
    spacings = rng.choice([0, 0.25, 1, 10, 25], row_count, p=[0.3, 0.45, 0.22, 0.02, 0.01])
    spacings[1000:2200] = 2**-9
    values = 20 + rng.normal(size=(operator.arity, row_count))
    return (spacings.cumsum() - 3) * SECOND, values


def compute_with_pandas(operator, time, inputs):
    series = [pd.Series(values, pd.to_datetime(time.astype(np.int64))) for values in inputs]

    def create_window(values):
        return values.rolling(operator.window, min_periods=operator.min_periods)

    return np.array(PANDAS_WINDOWS[type(operator)](create_window, *series))


@pytest.mark.parametrize("operator_class", PANDAS_WINDOWS)
def test_time_window_with_min_periods_equals_pandas(operator_class):
    operator = operator_class("10s", min_periods=4)
    time, inputs = simulate_ticks(operator)
    actual = operator.for_ticks(SECOND).update_many(time, *inputs)
    assert_allclose(actual, compute_with_pandas(operator, time, inputs), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("operator_class", PANDAS_WINDOWS)
def test_default_time_window_is_defined_by_its_span(operator_class):
    operator = operator_class("10s")
    time, inputs = simulate_ticks(operator)
    oldest = np.searchsorted(time, time - WINDOW, "right")
    is_defined = time - time[0] >= WINDOW
    if operator_class not in (st.RollingSum, st.RealizedVolatility):
        is_defined &= time - time[oldest] >= WINDOW / 2
    if operator_class in (st.RollingCorr, st.RollingRegression):
        is_defined &= np.arange(time.size) - oldest >= 2
    expected = np.where(is_defined, compute_with_pandas(operator, time, inputs), np.nan)
    actual = operator.for_ticks(SECOND).update_many(time, *inputs)
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("operator_class", WEIGHTED_STATISTICS)
def test_weights_decay_by_tick_time(operator_class):
    operator = operator_class(halflife="10s")
    time, inputs = simulate_ticks(operator)
    actual = np.transpose(operator.for_ticks(SECOND).update_many(time, *inputs))
    for end in range(3, time.size, 53):
        weights = 0.5 ** ((time[end - 1] - time[:end]) / WINDOW)
        expected = WEIGHTED_STATISTICS[operator_class](weights, *inputs[:, :end])
        assert_allclose(actual[end - 1], expected, rtol=1e-9)


@pytest.mark.parametrize("operator", OPERATORS, ids=repr)
def test_chunking_restore_and_missing_rows_change_no_bit(operator):
    time, inputs = simulate_ticks(operator)
    expected = operator.for_ticks(SECOND).update_many(time, *inputs)
    variant, chunks = operator.for_ticks(SECOND), []
    splits = np.cumsum(np.random.default_rng(1).choice([1, 2, 7, 8, 30, 600], 25))
    for chunk in np.split(np.vstack([time, inputs]), splits, axis=1):
        chunks.append(variant.update_many(*chunk))
        variant.skip(3)
        variant = copy.deepcopy(variant)
    assert_array_equal(np.concatenate(chunks, axis=-1), expected)


def test_time_window_has_no_error_from_a_high_level_or_an_expired_outlier():
    x = 2e9 + np.array([0, 7e11, 0.25, 0.5, 0.75, 1, 1, 1, 1])
    variances = st.RollingVar("4s").for_ticks(SECOND).update_many(np.arange(9.0) * SECOND, x)
    assert variances[5] == pytest.approx(5 / 48, rel=1e-14)
    assert variances[8] == 0.0


def test_buffer_shrinks_after_a_burst():
    total = st.RollingSum("1s", min_periods=1).for_ticks(SECOND)
    assert total.update_many(np.zeros(200_000), np.ones(200_000))[-1] == 200_000
    assert total.update_many(np.arange(1.0, 2000) * SECOND, np.ones(1999))[-1] == 1
    assert total.state.buffer.size < 10_000


def test_row_counts_need_no_variant():
    for operator in st.RollingSum(5), st.EWMean(5), st.RollingRegression(halflife=5):
        assert operator.for_ticks(SECOND) is operator


def test_recorded_trades_equal_pandas(data):
    trades = pd.read_parquet(data / "markets/btc_venues/kraken.parquet").set_index("time")
    trades = trades.sort_index(kind="stable")
    time = (trades.index - trades.index[0]).as_unit("ns").asi8
    volume = st.RollingSum("1min", 1).for_ticks(SECOND).update_many(time, trades["size"])
    assert_allclose(volume, trades["size"].rolling("1min").sum(), rtol=1e-9, atol=1e-12)
    mean = st.EWMean("1min").for_ticks(SECOND).update_many(time, trades["price"])
    assert_allclose(mean, trades["price"].ewm(halflife="1min", times=trades.index).mean(), 1e-12)


def define_outputs(stream):
    large_trades = stream.ticks.filter(stream.ticks["size"] > 19.5)
    return {
        "total": st.RollingSum("10s")(large_trades["size"]),
        "mean": st.EWMean(5)(large_trades),
        "std": st.EWStd("2500ms")(large_trades),
        "fit": st.RollingRegression("10s")(large_trades, large_trades["size"]),
    }


def build_plain_graph():
    graph = st.Graph(every="3s")
    graph.output(**define_outputs(graph.input("a")))
    return graph


@pytest.mark.parametrize(
    "build_graph", [build_plain_graph, lambda: st.KeyedGraph(define_outputs, every="3s")]
)
def test_graph_has_the_result_of_each_bars_last_tick_across_a_restore(build_graph):
    time, (value, size) = simulate_ticks(st.RollingCov(2))
    time += 60 * SECOND
    stamps = time.astype(np.int64).astype("datetime64[ns]")
    ticks = pd.DataFrame({"time": stamps, "key": "a", "value": value, "size": size})
    graph, restored = build_graph(), build_graph()
    graph.push_many(ticks[:1500])
    batches = [graph.drain()]
    restored.restore(graph.snapshot())
    restored.push_many(ticks[1500:])
    rows = pd.concat(batch.to_pandas() for batch in [*batches, restored.close()])
    time, value, size = (column[size > 19.5] for column in (time, value, size))
    expected = {
        "total": st.RollingSum("10s").for_ticks(None).update_many(time, size),
        "mean": st.EWMean(5).update_many(value),
        "std": st.EWStd("2500ms").for_ticks(None).update_many(time, value),
        "fit_beta": st.RollingRegression("10s").for_ticks(None).update_many(time, value, size).beta,
    }
    is_last = np.diff(time // (3 * SECOND), append=np.inf) > 0
    for name, results in expected.items():
        assert_array_equal(rows[name].dropna(), results[is_last & np.isfinite(results)], name)
