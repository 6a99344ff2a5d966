import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

import streamts as st

TIMES = pd.date_range("2024-01-01 09:00", periods=5, freq="h", tz="Asia/Tokyo")
VALUES = [1.0, 2.0, np.nan, 4.0, 3.0]


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        pd.Series(TIMES),
        TIMES.tz_convert(None).to_numpy(),
        pa.array(TIMES),
        pl.Series(pa.array(TIMES)),
    ],
    ids=["index", "pandas", "numpy", "arrow", "polars"],
)
def test_converts_timestamps_to_utc(times):
    [line] = st.plot.prices({"a": (times, VALUES)}, scale="rebased").lines
    assert line.get_xdata()[0] == np.datetime64("2024-01-01T00:00")
    assert line.get_ydata().tolist() == [100, 200, 400, 300]


def test_downsampling_preserves_extremes_and_endpoints():
    values = np.random.default_rng(1).normal(size=1_000_003)
    values[[123_457, 765_432]] = 50, -60
    x, y = st.plot.prices({"a": (np.arange(values.size), values)}).lines[0].get_data()
    assert x.size <= 1602
    assert {0, 123_457, 765_432, values.size - 1} <= set(x)
    assert (y == values[x]).all()


def test_leading_first_series_has_positive_lag():
    x, y = st.simulate.market(500, lag=3, corr=0.9, seed=1)
    corr = st.CrossCorr(5, 400).update_many(np.diff(x), np.diff(y)).corr[-1]
    ax = st.plot.cross_correlation(corr, names=("a", "b"), step=10, unit="s")
    lags, heights = ax.lines[1].get_data()
    assert (lags[heights.argmax()], ax.get_title("right")) == (30, "a leads →")
    path = st.dtw_path(x[3:], x[:-3], band=10).path
    assert np.median(st.plot.dtw_path(path, 10).lines[-1].get_ydata()) == 3


@pytest.mark.parametrize("name", ["$x^$", "_hidden", r"\frac{"])
def test_names_are_not_parsed_as_mathtext(name):
    names, axes = (name, name), Figure().subplots(5)
    st.plot.prices({name: (TIMES, VALUES)}, ax=axes[0])
    st.plot.cross_correlation(VALUES, names=names, ax=axes[1])
    st.plot.lead_lag(TIMES, np.eye(5), VALUES, names=names, ax=axes[2])
    st.plot.lead_matrix(names, np.eye(2), ax=axes[3])
    st.plot.dtw_path([[0, 0], [1, 1]], names=names, ax=axes[4])
    axes[0].figure.savefig(io.BytesIO())
    assert axes[0].get_legend().get_texts()[0].get_text() == name


@pytest.mark.parametrize(
    ("draw_chart", "message"),
    [
        (
            lambda: st.plot.returns(TIMES, [1, 2]),
            "times must be of length 2, like the values, got 5",
        ),
        (lambda: st.plot.prices({}, scale="log"), "scale must be"),
        (lambda: st.plot.cross_correlation([1, 2]), "corr must be of odd length.*got 2"),
        (lambda: st.plot.lead_lag(TIMES, np.eye(3)), r"corr must be of shape \(5, lags\)"),
        (lambda: st.plot.lead_matrix(["a"], np.eye(2)), r"leads must be of shape \(1, 1\)"),
        (lambda: st.plot.dtw_path([1, 2]), r"path must be of shape \(n, 2\)"),
        (lambda: st.plot.dtw_path([[0, 0], [5, 5]], times=TIMES), "times must be of length 6"),
        (lambda: st.plot.acf([1.0], 0.1), "values must be of length 2 or more"),
        (lambda: st.plot.acf([1, 0.5, 0.2], [0.1] * 3), "band must be a number or of length 2"),
        (lambda: st.plot.lead_lag(TIMES, np.eye(5), [1]), "lead must be of length 5"),
        (lambda: st.plot.prices({"a": VALUES}), r"series\['a'\] must be a pair \(times, values\)"),
        (lambda: st.plot.prices({"a": ([0, 1], [0, 1])}, "rebased"), "'a' starts at 0"),
    ],
)
def test_rejects_invalid_arguments(draw_chart, message):
    with pytest.raises(ValueError, match=message):
        draw_chart()


def test_spread_without_values_draws_empty_line():
    assert st.plot.spread(TIMES, np.full(5, np.nan)).lines[-1].get_ydata().size == 0


def test_report_imports_matplotlib_lazily_and_never_pyplot():
    code = """
import sys, streamts.app.report
assert "matplotlib" not in sys.modules
import streamts.app.report.page
streamts.plot.acf([1, 0.5])
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
