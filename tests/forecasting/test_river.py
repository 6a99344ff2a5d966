import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from river import base, checks, datasets, drift, evaluate, feature_extraction, metrics, stats, utils
from river import time_series as river_models

import streamts as st
from streamts.integrations.river import from_river, to_river

Y = st.simulate.arma(200, [0.6], seed=0)
X = st.simulate.arma(200, seed=1)


def run_in_graph(operator, *columns):
    graph = st.Graph(every="1s")
    named_columns = {str(i): column for i, column in enumerate(columns)}
    graph.output(out=operator(*map(graph.input, named_columns)))
    return graph.run(st.simulate.ticks(named_columns)).to_pandas()


def test_statistic_adapters_match_river():
    mean, corr = to_river(st.RollingMean(10)), to_river(st.RollingCorr(200))
    assert isinstance(mean, stats.base.Univariate)
    assert isinstance(corr, stats.base.Bivariate)
    assert mean.get() is None
    linked, pearson = stats.Shift(1) | copy.deepcopy(mean), stats.PearsonCorr()
    for x, y in zip(X, Y, strict=True):
        for statistic in mean, linked:
            statistic.update(y)
        for statistic in corr, pearson:
            statistic.update(x, y)
    assert mean.get() == pytest.approx(Y[-10:].mean())
    assert linked.get() == pytest.approx(Y[-11:-1].mean())
    assert corr.get() == pytest.approx(pearson.get())
    assert pickle.loads(pickle.dumps(mean)).get() == mean.get()
    assert mean.clone().get() is None


def test_field_adapter_works_in_grouped_aggregation():
    feature = feature_extraction.Agg("value", "key", to_river(st.ADF(100), "pvalue"))
    for x, y in zip(X.cumsum(), Y, strict=True):
        feature.learn_one({"key": "walk", "value": x})
        feature.learn_one({"key": "stationary", "value": y})
    expected = {"value_adf_pvalue_by_key": st.ADF(100).update_many(Y).pvalue[-1]}
    assert feature.transform_one({"key": "stationary"}) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("run", [evaluate.evaluate, river_models.evaluate])
def test_river_evaluates_forecaster_adapter(run):
    def compute_errors(model):
        return run(datasets.AirlinePassengers(), model, metrics.MAE(), horizon=12).get()

    sarimax_errors = compute_errors(to_river(st.SARIMAX((0, 1, 1), (0, 1, 1, 12))))
    assert len(sarimax_errors) == 12
    assert np.mean(sarimax_errors) < np.mean(compute_errors(to_river(st.SeasonalNaive(12))))


@pytest.mark.parametrize("lag", [0, 1])
def test_features_map_to_exogenous_inputs(lag):
    y = Y + 3 * np.roll(X, lag)
    operator = st.SARIMAX((1, 0, 0), exog=1, exog_lag=lag)
    adapted = to_river(operator, features=["x"])
    for x, value in zip(X, y, strict=True):
        adapted.learn_one(value, {"x": x, "other": "text"})
    operator.update_many(y, X)
    expected = operator.predict(2, [1, 2][: 2 - lag]).mean
    assert_allclose(adapted.forecast(2, [{"x": 1}, {"x": 2}]), expected)
    assert_allclose(adapted.forecast(1, [{"x": 1}]), expected[:1])


def test_forecaster_adapter_passes_river_checks():
    checks.check_estimator(to_river(st.AR(2)))


def test_lead_lag_detector_accepts_pairs():
    market = st.simulate.market(12_000, lag={0: 2, 6000: 7}, seed=0)
    detector, fired = to_river(st.LeadLagDrift(max_lag=10)), []
    assert isinstance(detector, base.DriftDetector)
    for row, pair in enumerate(zip(market.x, market.y, strict=True)):
        detector.update(pair)
        if detector.drift_detected:
            fired.append((row > 6000, detector.result.old_lag, detector.result.new_lag))
    assert_allclose(fired, [(True, 2, 7)], atol=0.5)


def test_event_operator_adapts_to_drift_detector():
    detector, fired = to_river(st.SubsequenceDTW([0, 5, 0], 0, 0.1, normalize=False)), []
    for value in 1, 0, 5, 0, 1, 1, 1:
        detector.update(value)
        fired.append(detector.drift_detected)
    assert np.flatnonzero(fired).tolist() == [5]


def test_river_statistics_run_in_graph():
    assert run_in_graph(from_river(stats.Var()), Y)["out"].iloc[-1] == pytest.approx(Y.var(ddof=1))
    rolling = from_river(utils.Rolling(stats.Cov, window_size=50))
    assert run_in_graph(rolling, X, Y)["out"].iloc[-1] == pytest.approx(
        np.cov(X[-50:], Y[-50:])[0, 1]
    )


@pytest.mark.parametrize(
    "model",
    [
        river_models.SNARIMAX(1, 1, 1, m=4, sd=1),
        river_models.HoltWinters(0.3, 0.1, 0.2, seasonality=4),
    ],
    ids=["SNARIMAX", "HoltWinters"],
)
def test_river_forecasters_run_and_are_scored_in_graph(model):
    reference, node = model.clone(), from_river(model.clone())
    for value in Y:
        reference.learn_one(value)
    assert run_in_graph(node, Y)["out_forecast"].iloc[-1] == pytest.approx(reference.forecast(1)[0])
    scores = run_in_graph(lambda y: st.Score()(y, from_river(model.clone())(y)), Y)
    assert scores["out_scored"].iloc[-1] > 190


def test_river_forecaster_receives_features():
    reference = river_models.SNARIMAX(1, 0, 0)
    actual = from_river(reference.clone(), features=["x"]).update_many(Y, X).forecast[-1]
    for x, y in zip(X, Y, strict=True):
        reference.learn_one(y, {"x": x})
    assert actual == pytest.approx(reference.forecast(1, [{"x": X[-1]}])[0])


@pytest.mark.parametrize("detector", [drift.ADWIN(), drift.binary.DDM()], ids=["ADWIN", "DDM"])
def test_river_detectors_emit_events_in_graph(detector):
    errors = np.random.default_rng(0).random(2000) < np.repeat([0.2, 0.8], 1000)
    reference, expected = detector.clone(), []
    for error in errors.tolist():
        reference.update(error)
        expected.append(reference.drift_detected)
    assert any(expected)
    assert (
        run_in_graph(from_river(detector.clone()), errors)["out_fired"].tolist()[:2000] == expected
    )


def test_snapshot_requires_allow_pickle():
    with pytest.raises(st.SnapshotError, match=r"river\.Mean"):
        from_river(stats.Mean()).snapshot()
    first, second = (from_river(stats.Mean(), allow_pickle=True) for _ in range(2))
    first.update_many([1, 2])
    second.restore(first.snapshot())
    assert second.update(6) == 3


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: to_river(st.AR), "must be an Operator instance"),
        (lambda: to_river(st.ADF(50)), "field must be one of 'stat'"),
        (lambda: to_river(st.SARIMAX((1, 0, 0), exog=2)), "features must be the keys of the 2"),
        (lambda: to_river(st.AR(1)).forecast(2, [{}]), "horizon=2 entries, got 1"),
        (lambda: from_river(metrics.MAE()), "estimator must be a river statistic"),
    ],
)
def test_rejects_invalid_arguments(invalid_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        invalid_call()


def test_import_error_names_river_extra():
    code = "import sys; sys.modules['river'] = None; import streamts.integrations.river"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'streamts[river]'" in result.stderr


def test_rejects_string_as_features():
    with pytest.raises(TypeError, match=r"such as \['temp'\]"):
        from_river(river_models.SNARIMAX(1, 0, 0), features="temp")
    with pytest.raises(TypeError, match=r"such as \['t'\]"):
        to_river(st.SARIMAX((1, 0, 0), exog=1), features="t")


def test_to_river_rejects_duration_argument():
    with pytest.raises(ValueError, match="season must be a number of rows"):
        to_river(st.SeasonalNaive("1d"))
