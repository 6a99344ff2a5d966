"""Properties that all forecasters share."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamts as st

FORECASTER_FACTORIES = {
    "Mean": st.Mean,
    "Naive": st.Naive,
    "LinearTrend": st.LinearTrend,
    "SeasonalMean": lambda **options: st.SeasonalMean(7, **options),
    "SeasonalNaive": lambda **options: st.SeasonalNaive(7, **options),
    "AR": lambda **options: st.AR(2, **options),
    "SARIMAX": lambda **options: st.SARIMAX((1, 0, 1), **options),
}
for_each_forecaster = pytest.mark.parametrize(
    "create_model", FORECASTER_FACTORIES.values(), ids=FORECASTER_FACTORIES
)


@for_each_forecaster
@pytest.mark.parametrize("adaptive", [False, True, 4])
def test_predict_matches_row_result_and_preserves_state(create_model, adaptive):
    y, model = st.simulate.arma(300, [0.5], seed=0), create_model(adaptive=adaptive)
    assert np.isnan(model.predict(3)).all()
    batch_result = create_model(adaptive=adaptive).update_many(y)
    for t, value in enumerate(y):
        row, prediction = model.update(value), model.predict(9)
        assert_allclose([row.forecast, row.low, row.high], np.array(prediction)[:, 0], rtol=1e-12)
        assert_allclose(row.high, batch_result.high[t], rtol=1e-12)
    assert_array_equal(copy.deepcopy(model).predict(9), prediction)


@for_each_forecaster
@pytest.mark.parametrize("adaptive", [False, True])
def test_coverage_on_bitcoin_returns(create_model, adaptive, btc_returns):
    fit = create_model(adaptive=adaptive).update_many(btc_returns)
    coverage = st.Score().update_many(btc_returns, fit).coverage[-1]
    assert coverage == pytest.approx(0.95, abs=0.005 if adaptive else 0.02)


@for_each_forecaster
def test_adaptive_intervals_cover_heavy_tails_at_each_horizon(create_model):
    y = st.simulate.random_walk(3000, seed=0) + np.random.default_rng(0).standard_t(1.5, 3000)

    def measure_coverage(model):
        hits = []
        for t, value in enumerate(y[:-5]):
            model.update(value)
            prediction = model.predict(5)
            hits.append(
                (prediction.low <= y[t + 1 : t + 6]) & (y[t + 1 : t + 6] <= prediction.high)
            )
        return np.mean(hits[100:], axis=0)

    assert np.abs(measure_coverage(create_model(level=0.8)) - 0.8).max() > 0.03
    assert_allclose(measure_coverage(create_model(level=0.8, adaptive=5)), 0.8, atol=0.015)


@pytest.mark.parametrize(
    "create_model",
    [st.SeasonalMean, st.SeasonalNaive, lambda s: st.SARIMAX((1, 0, 1), (0, 1, 1, s))],
    ids=["mean", "naive", "SARIMAX"],
)
def test_phase_is_preserved_across_real_sensor_gaps(create_model, ambient_temperature):
    """A strong daily pattern is added, so that a phase error of one hour fails the test."""
    seasonal_series = ambient_temperature + 100.0 * ambient_temperature.index.hour
    graph = st.Graph(every="1h")
    node = create_model("1d")(graph.input("t"))
    graph.output(error=node.residual)
    ticks = {
        "time": seasonal_series.index,
        "key": ["t"] * len(seasonal_series),
        "value": seasonal_series.to_numpy(),
    }
    errors = graph.run(ticks)["error"].drop_null().to_numpy()
    assert len(errors) >= len(seasonal_series) - 26
    assert np.abs(errors).max() < 20
    on_grid = create_model(24).update_many(seasonal_series.asfreq("1h")).residual
    assert_allclose(errors, on_grid[np.isfinite(on_grid)], atol=1e-9)
    # Without NaN rows for the gaps, the phase is lost.
    assert np.nanmax(np.abs(create_model(24).update_many(seasonal_series).residual)) > 100


def test_predict_accepts_duration_in_graph():
    graph = st.Graph(every="1s")
    node = st.LinearTrend()(graph.input("a"))
    graph.output(trend=node)
    graph.run(st.simulate.ticks({"a": [1.0, 2.0, 3.0]}))
    assert node.operator.predict("2s").mean.tolist() == [4, 5]


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: st.SeasonalMean(0), "season must be an integer from 1"),
        (lambda: st.SeasonalNaive(0), "season must be an integer from 1"),
        (lambda: st.Decompose(2.5), "season must be an integer"),
        (lambda: st.SeasonalMean("1d").update(1), "season must be a number of rows"),
        (lambda: st.Mean(level=95), "level must be a number from 0.01"),
        (lambda: st.Naive(adaptive=0.5), "adaptive must be an integer"),
        (lambda: st.Naive().predict(0), "horizon must be an integer from 1"),
        (lambda: st.Naive(adaptive=True).predict(level=0.5), "level must be 0.95, .* got 0.5"),
        (lambda: st.AR("hqic"), "order must be an integer, 'aic' or 'bic'"),
        (lambda: st.AR(2, max_order=5), "max_order must be None unless"),
        (lambda: st.SARIMAX(1), r"order must be \(p, d, q\)"),
        (lambda: st.SARIMAX((1, 4, 0)), "d in order must be an integer from 0 to 3"),
        (lambda: st.SARIMAX((1, 0, 0), (0, 1, 1)), r"must be \(P, D, Q, season\)"),
        (
            lambda: st.SARIMAX((1, 0, 0), (0, 1, 1, 0)),
            "season in seasonal_order must be an integer from 2",
        ),
        (lambda: st.SARIMAX((1, 0, 0), (64, 0, 0, 10**6)), "over the limit"),
        (lambda: st.SARIMAX((1, 0, 0), exog_lag=1), "exog_lag must be an integer from 0 to 0"),
        (lambda: st.SARIMAX((1, 0, 0), exog=2).predict(3), r"shape \(3, 2\), got None"),
        (lambda: st.SARIMAX((1, 0, 0), exog=1).predict(1, [None]), "exog has a missing value"),
        (lambda: st.SARIMAX((1, 0, 0)).predict(1, [1]), "exog must be None"),
    ],
)
def test_rejects_invalid_arguments(invalid_call, message):
    with pytest.raises(ValueError, match=message):
        invalid_call()
