from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import streamts as st
from streamts.checks import check_oracle
from streamts.checks.harness import OperatorHarness
from tests.oracles.transforms import compute_rolling


def compute_last(operator, *inputs):
    return operator.update_many(*inputs)[-1]


def test_expired_outlier_causes_no_rounding_error():
    x = [3, 5, 7e11, 2, 4, 6, 8, 10]
    assert compute_last(st.RollingVar(4), x) == pytest.approx(20 / 3, rel=1e-14)
    assert compute_last(st.RollingStd(4), x) == pytest.approx(2.581988897471611, rel=1e-14)


def test_large_offset_preserves_accuracy():
    x, y = 2e9 + np.array([0.25, 0.5, 0.75, 1]), 3e9 + np.array([0.5, 0.25, 1, 0.75])
    actual = (
        compute_last(st.RollingCorr(4), x, y),
        compute_last(st.RollingCov(4), x, y),
        compute_last(st.RollingVar(4), x),
    )
    assert actual == pytest.approx((0.6, 0.0625, 5 / 48), rel=1e-14)


@pytest.mark.parametrize("start", [0, 2])
def test_constant_window_has_exactly_zero_variance(start):
    x, y = [97.3, 101.9, *[100.1] * 5][start:], [*range(1, 8)][start:]
    corr = st.RollingCorr(5)
    assert compute_last(st.RollingVar(5), x) == 0.0
    assert np.isnan(compute_last(corr, x, y))
    assert corr.status == "constant"


@pytest.mark.parametrize("invalid", [np.nan, np.inf, -np.inf, 1e308, None])
def test_invalid_value_is_counted_as_missing_and_skipped(invalid):
    corr = st.RollingCorr(3)
    assert compute_last(corr, [5, invalid, 7, 1, 2, 3], [0, 0, 1, 1, 3, 2]) == pytest.approx(0.5)
    assert corr.missing == 1


def test_incomplete_pair_is_excluded_from_all_sums():
    corr = st.RollingCorr(5, min_periods=4)
    assert compute_last(corr, [9, 1, 2, 3, 4], [None, 2, 1, 4, 3]) == pytest.approx(0.6)


def test_correlation_magnitude_is_at_most_one():
    x = np.random.default_rng(1).normal(size=5000) * 1e-3 + 7
    assert np.nanmax(np.abs(st.RollingCorr(7).update_many(x, -3 * x))) == 1.0


@pytest.mark.parametrize("window", [2, 7, 8, 9, 255, 256, 257, 600, "264s", "513s"])
def test_matches_oracle_at_simd_and_tile_boundaries(window):
    check_oracle(OperatorHarness(st.RollingCorr(window)), compute_rolling)


def test_duration_window_expires_rows_by_time():
    rng = np.random.default_rng(2)
    x = pd.Series(rng.normal(size=3000), pd.date_range("2026", periods=3000, freq="s"))
    x[rng.random(3000) < 0.7] = x.iloc[1000:1200] = np.nan
    expected = x.rolling("40s", min_periods=2).std().where(x.notna())
    assert_allclose(
        st.RollingStd("40s", 2).copy_for_graph(10**9).update_many(x), expected, rtol=1e-9
    )


def test_daily_return_correlation_matches_reference_value(data):
    closes = [
        pd.read_csv(data / f"daily/{coin}-USD.csv")["Close"][-365:] for coin in ("BTC", "ETH")
    ]
    returns = [st.LogReturn().update_many(prices) for prices in closes]
    assert compute_last(st.RollingCorr(364), *returns) == pytest.approx(0.864015, abs=1e-6)


def test_small_log_return_has_full_precision():
    old = 63551.02
    new = old * np.array([1 + 1e-12, 1.0399, 1.05, 0.961, 0.4, 1e-30, 9])
    actual = [compute_last(st.LogReturn(), [old, price]) for price in new]
    expected = [float((Decimal(price) / Decimal(old)).ln()) for price in new]
    assert_allclose(actual, expected, rtol=1e-15)


@pytest.mark.parametrize(
    "column",
    [
        [1, None, 3],
        np.array([1, np.nan, 3], np.float32),
        np.array([1, 0, np.nan, 0, 3])[::2],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, None, 3], dtype="float64[pyarrow]"),
        pl.Series([1, None, 3]),
        pa.array([1, None, 3]),
        pa.chunked_array([[1.0, None], [3.0]]),
    ],
    ids=lambda column: type(column).__module__,
)
def test_accepts_every_column_type(column):
    assert_allclose(st.RollingMean(2).update_many(column), [np.nan, np.nan, 2])
    mean = st.RollingMean(2)
    if not isinstance(column, np.ma.MaskedArray):
        assert_allclose([mean.update(value) for value in column], [np.nan, np.nan, 2])
