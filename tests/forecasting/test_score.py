import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamts as st


def test_forecast_is_scored_against_next_row():
    scores = st.Score().update_many([0, 2, 6], [1, 3, 99], [0, 2, 0], [2, 4, 0], [4, 2, 0])
    assert_allclose(np.array(scores)[:, -1], [2, 5**0.5, 2 / 3, 0.5, 3, 10**0.5, 2])
    assert np.isnan(np.array(scores)[:, 0]).all()


def test_row_array_and_graph_results_match(load_series):
    y = load_series("airline-passengers")
    y[70] = np.nan

    def create_models():
        return st.SARIMAX((0, 1, 1), (0, 1, 1, 12)), st.SeasonalNaive(12)

    expected = st.Score().update_many(y, *(model.update_many(y) for model in create_models()))
    assert expected.mase[-1] < 0.5
    score, pair = st.Score(), create_models()
    rows = [score.update(value, *(model.update(value) for model in pair)) for value in y]
    assert_allclose(np.transpose(rows), expected)
    graph = st.Graph(every="1s")
    stream = graph.input("y")
    graph.output(score=st.Score()(stream, *(model(stream) for model in create_models())))
    table = graph.run(st.simulate.ticks({"y": y})).to_pandas()
    assert_allclose(table.iloc[:, 1:].to_numpy(float).T, expected)


def test_point_forecasts_have_no_coverage_and_use_naive_baseline():
    y = st.simulate.random_walk(50, seed=0)
    graph = st.Graph(every="1s")
    graph.output(score=st.Score()(graph.input("y"), graph.input("y")))
    last = graph.run(st.simulate.ticks({"y": y})).to_pylist()[-1]
    assert (last["score_mase"], last["score_coverage"], last["score_scored"]) == (1, None, 49)
    assert st.Score().update_many(y, y).mae[-1] == pytest.approx(np.abs(np.diff(y)).mean())


def test_mase_is_nan_for_zero_baseline_error():
    assert np.isnan(st.Score().update_many([1, 1, 1], [2, 2, 2]).mase).all()


def test_rejects_wrong_input_count():
    with pytest.raises(TypeError, match=r"\(actual, model\).*got 1 input"):
        st.Score().update_many([1, 2])
