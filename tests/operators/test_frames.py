"""pandas and polars inputs are aligned on their times, or refused with a remedy."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamts as st

DAYS = pd.bdate_range("2020-01-01", periods=400, name="day")
RNG = np.random.default_rng(0)
COMMON = RNG.normal(size=400)
A = pd.Series(COMMON, DAYS, name="a")
B = pd.Series(COMMON + 0.1 * RNG.normal(size=400), DAYS, name="b")
MISMATCHED_PAIRS = {
    "holidays": (A.drop(DAYS[10]), B.drop(DAYS[390])),
    "newest first": (A, B[::-1]),
}
parametrize_pairs = pytest.mark.parametrize(
    ("a", "b"), MISMATCHED_PAIRS.values(), ids=MISMATCHED_PAIRS
)


def convert_to_polars(series):
    return pl.from_pandas(series.reset_index())


@parametrize_pairs
def test_transform_aligns_series(a, b):
    joined = pd.concat([a, b], axis=1, sort=True).dropna()
    expected = joined.a.rolling(300).corr(joined.b).reindex(DAYS)
    actual = st.RollingCorr(300).transform(a, b)
    pd.testing.assert_series_equal(actual, expected.rename("value"), check_freq=False)
    frame = st.RollingCorr(300).transform(convert_to_polars(a), convert_to_polars(b))
    assert frame["day"].to_list() == list(DAYS)
    np.testing.assert_allclose(frame["value"], expected)


@parametrize_pairs
def test_lead_lag_aligns_series(a, b):
    prices = [100 + series.sort_index().cumsum().reindex(series.index) for series in (a, b)]
    result = st.lead_lag(*prices, max_lag=5)
    assert (result.lag, result.leader) == (0, 0)
    assert result.corr > 0.98


@parametrize_pairs
@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: st.RollingCorr(9).update_many(a, b),
        lambda a, b: st.Score().update_many(a, b),
        st.euclidean,
        st.dtw,
        st.dtw_path,
        st.dtw_matrix,
        lambda a, b: st.soft_dtw(a, b, 1.0),
        lambda a, b: st.soft_dtw_divergence(a, b, 1.0),
        lambda a, b: st.soft_dtw_gradient(a, b, 1.0),
        lambda a, b: st.WarpRegression().fit(a, b),
        lambda a, b: st.WarpRegression().fit(a, mask=0 * b + 1),
        lambda a, b: st.plot.returns(a.index, b),
        lambda a, b: st.plot.spread(a.index.to_series(), b),
        lambda a, b: st.plot.rolling_correlation(a.index, b),
        lambda a, b: st.plot.prices({"b": (a.index, b)}),
        lambda a, b: st.plot.lead_lag(a.index, np.zeros((len(a), 3)), b),
    ],
)
def test_positional_call_refuses_different_indexes(call, a, b):
    with pytest.raises(ValueError, match=r"index.*to_numpy"):
        call(a, b)


def test_separate_periods_are_compared_by_position():
    assert st.euclidean(A[:50], B[50:100]) == st.euclidean(A.values[:50], B.values[50:100])


def test_shared_index_is_processed_in_time_order_and_kept():
    expected = A.rolling(5).mean()[::-1]
    mean = st.RollingMean(5)
    pd.testing.assert_series_equal(mean.transform(A[::-1]), expected)
    np.testing.assert_allclose(mean.transform(convert_to_polars(A[::-1]))["a"], expected)
    assert mean.status == st.RollingMean(5).status


def test_index_that_is_not_time_keeps_its_order():
    series = pd.Series([1.0, 4.0, 9.0], index=[2, 0, 1])
    pd.testing.assert_series_equal(st.Diff().transform(series), series.diff())


def test_single_input_operator_runs_on_each_column():
    frame = pd.concat([A, B], axis=1)
    pd.testing.assert_frame_equal(st.RollingMean(5).transform(frame), frame.rolling(5).mean())
    assert list(st.Threshold(above=0).transform(frame))[::4] == ["a_fired", "b_fired"]


def test_columns_are_named_by_field_and_element():
    frame = pd.concat([A, B], axis=1)
    actual = st.CrossCorr(1, 50).transform(frame)
    assert list(actual) == ["corr_-1", "corr_0", "corr_1", "band"]
    np.testing.assert_array_equal(actual.values[:, :3], st.CrossCorr(1, 50).update_many(A, B).corr)
    assert list(st.CorrMatrix(2, 50).transform(frame))[1] == "value_a_b"


def test_polars_series_gives_nulls():
    actual = st.Diff().transform(pl.Series("x", [1, 3, None, 4]))
    assert (actual.name, actual.to_list()) == ("x", [None, 2, None, None])


def test_score_takes_a_forecast_frame():
    expected = st.Score().update_many(A, st.Mean().update_many(A))
    actual = st.Score().transform(A, st.Mean().transform(A))
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected._asdict(), DAYS))


def test_time_zones_are_aligned_by_instant():
    a, b = A.tz_localize("UTC"), B.tz_localize("UTC").tz_convert("Asia/Tokyo")
    np.testing.assert_array_equal(st.Arithmetic("-").transform(a, b), A - B)
    assert st.Arithmetic("-").transform(a[1:], b[:-1]).count() == 398


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (B.tz_localize("UTC"), "tz_localize"),
        (B.reset_index(drop=True), "no common time order"),
        (pd.concat([B, B]), "repeated labels"),
        (B.to_numpy()[1:], "has no index"),
    ],
)
def test_transform_refuses_inputs_that_cannot_be_aligned(b, message):
    with pytest.raises(ValueError, match=message):
        st.RollingCorr(5).transform(A, b)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_transform_refuses_several_time_columns(convert):
    frame = convert(A[::-1].reset_index().assign(close_time=DAYS[::-1]))
    with pytest.raises(TypeError, match="the column 'day' must hold numbers"):
        st.RollingMean(5).transform(frame)


def test_arrays_import_neither_library():
    script = (
        "import sys, streamts as st\n"
        "st.RollingCorr(2).update_many([1, 2], [3, 4]), st.euclidean([1], [2])\n"
        "assert not {'pandas', 'polars'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
