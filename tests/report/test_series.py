"""pandas Series are paired by their timestamps."""

import pandas as pd
import pytest

from streamts import simulate
from streamts.app.report import build_report
from streamts.app.settings import Settings, choose


def simulate_daily_series():
    dates = pd.bdate_range("2021-01-04", periods=750)
    return [pd.Series(prices, dates) for prices in simulate.market(750, 0, 0.9, seed=1)]


@pytest.mark.parametrize("step", [1, -1], ids=["oldest_first", "newest_first"])
def test_series_with_different_holidays_are_aligned(step):
    x, y = simulate_daily_series()
    series = {"x": x.drop(x.index[5]), "y": y.drop(y.index[700])[::step]}
    changes = pd.concat(series, axis=1, join="inner").sort_index().pct_change()
    report = build_report(series).json()
    assert report["corr"] == pytest.approx(changes.corr().iloc[0, 1], abs=0.005)
    assert report["leader"] is None
    assert choose(series) == Settings("1d", "10d")


def test_series_without_timestamps_are_rejected():
    x, y = (series.reset_index(drop=True) for series in simulate_daily_series())
    with pytest.raises(TypeError, match="needs timestamps as its index"):
        build_report({"x": x, "y": y})
