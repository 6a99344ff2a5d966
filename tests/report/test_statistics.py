import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.stattools import acf, adfuller, coint

import streamts as st
from streamts.app.report import build_report
from streamts.app.report.batch import MAX_LEVEL_ROWS
from streamts.app.report.inference import compute_correlation_interval
from tests.report.inputs import build_table, build_tables, read_directory, simulate_pair


def compute_statistics(ticks, **options):
    data = build_report(ticks, **options).json()
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    return data


def test_daily_closes_match_reference_values(data):
    result = compute_statistics(read_directory(data / "daily"), last=365)
    assert result["corr"] == pytest.approx(0.864015, abs=5e-7)
    assert (result["dtw_cost"], result["dtw_band"]) == (pytest.approx(22.160651, abs=5e-7), 30)
    assert result["dtw_mean_lead"] == pytest.approx(0.6303, abs=5e-5)
    adf = result["series"][0]["adf"]
    assert adf["stat"] == pytest.approx(-0.243867, abs=5e-7)
    assert (adf["pvalue"], adf["lags"]) == (pytest.approx(0.9331, abs=5e-5), 0)
    assert (result["lead_seconds"], result["leader"]) == (0, None)
    assert result["findings"][0].startswith("Neither BTC-USD nor ETH-USD measurably leads.")


@pytest.mark.parametrize("order", [1, -1])
def test_bitflyer_leads_btcbox_in_either_order(data, order):
    result = compute_statistics(dict(list(read_directory(data / "ticks").items())[::order]))
    assert (result["lead_seconds"], result["leader"]) == (15 * order, "bitflyer")
    assert result["findings"][0].startswith("bitflyer leads btcbox by about 15 s.")
    low, high = sorted(order * end for end in result["lead_interval_seconds"])
    assert 0 < low < 15 < high
    assert f"interval is {low} s to {high} s" in result["findings"][0]
    assert result["corr"] < 0.1 < 0.9 < result["slow_corr"]["corr"]


@pytest.mark.parametrize("is_price", [True, False])
def test_statistics_match_statsmodels(is_price):
    x, y = np.log(st.simulate.market(600, lag=0, volatility=0.01, seed=2)) - 4.6
    result = compute_statistics(
        build_tables(x=np.exp(x), y=np.exp(y)) if is_price else build_tables(x=x, y=y)
    )
    series, changes = result["series"][0], np.diff(x)
    assert series["changes"] == ("log returns" if is_price else "differences")
    assert result["corr"] == pytest.approx(np.corrcoef(changes, np.diff(y))[0, 1])
    assert series["volatility"] == pytest.approx(changes.std(ddof=1))
    assert series["acf"] == pytest.approx(acf(changes, nlags=30))
    assert series["abs_acf"] == pytest.approx(acf(abs(changes), nlags=30))
    assert series["abs_acf_pvalue"] == pytest.approx(acorr_ljungbox(abs(changes), [30]).iloc[0, 1])
    assert series["adf"]["stat"] == pytest.approx(adfuller(x, result_object=False)[0])
    assert result["cointegration"]["pvalue"] == pytest.approx(coint(x, y)[1])
    assert result["cointegration"]["reverse_pvalue"] == pytest.approx(coint(y, x)[1])


def test_single_series_has_only_univariate_findings():
    result = compute_statistics(build_tables(sensor=st.simulate.arma(500, [0.5], seed=1)))
    assert [result[key] for key in ("corr", "dtw_mean_lead", "lead_seconds")] == [None] * 3
    assert result["findings"][0].startswith("sensor reverts to a mean.")
    assert result["findings"][1].startswith("sensor's changes are autocorrelated.")


def test_negative_values_select_differences():
    x, y = st.simulate.market(2000, lag=4, corr=-0.7, seed=1)
    result = compute_statistics(build_tables("1h", price=x, celsius=40 * (y - y.mean())))
    assert [item["changes"] for item in result["series"]] == ["differences"] * 2
    assert result["findings"][0].startswith("price leads celsius by about 4 hours.")
    assert "opposite direction" in result["findings"][0]


@pytest.mark.parametrize("stock_format", ["file", "zoned table", "closing times"])
def test_daily_series_align_on_shared_dates(tmp_path, stock_format):
    days = pd.date_range("2024-01-01", periods=400)
    coin, stock = (pd.Series(item, days) for item in st.simulate.market(400, 0, 0.9, seed=3))
    stock = stock[days.day_of_week < 5]
    expected = np.log(pd.concat([coin, stock], axis=1, join="inner")).diff().corr().iloc[0, 1]
    local = stock.index.tz_localize("Asia/Tokyo")
    if stock_format == "file":
        pd.DataFrame({"Date": local, "Close": stock.values}).to_csv(tmp_path / "s.csv", index=False)
        table = st.read_ticks(tmp_path / "s.csv")
    elif stock_format == "zoned table":
        table = pa.table({"time": local, "key": ["s"] * len(stock), "value": stock.values})
    else:
        table = build_table(stock.index + pd.Timedelta("21h"), stock)
    result = compute_statistics({"coin": build_table(days, coin), "stock": table})
    assert result["corr"] == pytest.approx(expected)
    assert (result["intervals"], result["lead_seconds"]) == (len(stock) - 1, 0)


def test_excludes_ticks_in_gaps_of_other_series():
    coin, stock = st.simulate.market(10 * 1440, lag=2, corr=0.8, clustering=0, seed=1)
    stock[np.arange(stock.size) % 1440 >= 390] = np.nan
    result = compute_statistics(build_tables("1min", coin=coin, stock=stock))
    assert (result["leader"], result["lead_seconds"]) == ("coin", 120)
    assert result["lead_corr"] == pytest.approx(0.8, abs=0.05)


def test_unrelated_series_have_no_leader():
    result = compute_statistics(simulate_pair(corr=0))
    assert (result["leader"], result["max_lag"]) == (None, "30s")
    assert "No lead between x and y can be established" in result["findings"][0]
    assert "no significant correlation" in result["findings"][1]


@pytest.mark.parametrize(("lag", "widened"), [(5, "20s"), (-15, "20s"), (50, "80s")])
def test_range_widens_to_contain_the_lead(lag, widened):
    result = compute_statistics(simulate_pair(lag=lag), max_lag="5s")
    assert (result["lead_seconds"], result["max_lag"]) == (lag, widened)
    assert len(result["corr_by_lag"]) == 2 * int(widened[:-1]) + 1
    assert "beyond 5 s, so the search had to raise max_lag" in result["findings"][0]


def test_lead_at_the_widest_range_may_be_longer():
    result = compute_statistics(simulate_pair(200, lag=50, corr=0.95), max_lag=50)
    assert result["lead_beyond_range"]
    assert "may be longer: raise max_lag" in result["findings"][0]


def test_reports_time_of_lead_change():
    result = compute_statistics(simulate_pair(6000, lag={0: 3, 3600: -7}))
    [change] = result["lead_changes"]
    assert (change["old_seconds"], change["new_seconds"]) == (3, -7)
    assert "2024-01-01T01:00:00Z" < change["time"] < "2024-01-01T01:10:00Z"
    assert "2024-01-01T00:58:00Z" < change["since"] < "2024-01-01T01:02:00Z"
    assert result["findings"][0].endswith("UTC, y leads x by 7 s.")
    assert any(item.startswith("The lead changed once.") for item in result["findings"])


def test_bar_of_lead_change_is_independent_of_bar_length():
    def find_change_bar(every):
        result = compute_statistics(simulate_pair(6000, every, lag={0: 3, 3600: -7}))
        [change] = result["lead_changes"]
        return (pd.Timestamp(change["time"]) - pd.Timestamp(result["start"])) / pd.Timedelta(every)

    assert find_change_bar("1h") == find_change_bar("1s")


def test_cointegration_requires_nonstationary_levels():
    walk, gap = st.simulate.random_walk(1000, seed=1), st.simulate.arma(1000, [0.8], seed=2)
    assert "They are cointegrated." in " ".join(
        build_report(build_tables(a=walk + gap, b=walk)).findings
    )
    assert "doesn't apply" in " ".join(build_report(build_tables(a=gap, b=gap[::-1])).findings)


def test_downsampled_dtw_reports_lead_in_original_rows():
    walk = st.simulate.random_walk(4 * MAX_LEVEL_ROWS + 20, seed=1)
    result = compute_statistics(build_tables(a=walk[20:], b=walk[:-20]))
    assert (result["dtw_stride"], result["lead_seconds"]) == (4, 20)
    assert result["dtw_mean_lead"] == pytest.approx(20, abs=0.5)


def test_ignores_row_order_duplicates_and_missing_values():
    clean = simulate_pair(300)
    gaps = build_table(clean["x"]["time"].to_numpy()[:50], [np.nan] * 50).set_column(
        1, "key", pa.array(["x"] * 50)
    )
    unclean = pa.concat_tables([clean["x"].take(np.arange(300)[::-1]), clean["x"], gaps])
    assert compute_statistics({**clean, "x": unclean}) == compute_statistics(clean)


@pytest.mark.parametrize("kind", ["identical", "line", "one step", "shortest", "huge"])
def test_degenerate_series_render_without_nan(kind):
    walk = st.simulate.random_walk(60, start=100, seed=1)
    a, b = {
        "identical": (walk, walk),
        "line": (np.arange(60.0), walk),
        "one step": (np.repeat([1.0, 2.0], 30), walk),
        "shortest": (walk[:20], walk[20:40]),
        "huge": ((walk - 100) * 1e100, walk[::-1] * 1e-100),
    }[kind]
    report = build_report(build_tables("1d", a=a, b=b))
    json.dumps(report.json(), allow_nan=False)
    assert "n/a" not in " ".join(report.findings)
    assert ">nan" not in report.html()


def test_correlation_test_is_calibrated_under_volatility_clustering():
    pvalues = []
    for seed in range(300):
        x, y = np.diff(np.log(st.simulate.market(500, 0, 0, clustering=0.8, seed=seed)))
        pvalues.append(compute_correlation_interval(np.corrcoef(x, y)[0, 1], x, y).pvalue)
    assert 0.02 < np.mean(np.array(pvalues) <= 0.05) < 0.1


WALK = st.simulate.random_walk(100, seed=1)
SECONDS = np.arange(100) * 10**9


@pytest.mark.parametrize(
    ("ticks", "options", "message"),
    [
        ({}, {}, "from 1 to 50 series, got 0"),
        (build_tables(**{f"s{i}": WALK for i in range(51)}), {}, "from 1 to 50 series, got 51"),
        (build_tables(a=[]), {}, "'a' has too few rows"),
        (build_tables(a=WALK[:10]), {}, "'a' has too few rows: 10 at bars of 1s"),
        (build_tables(a=WALK, b=WALK[:5]), {}, "too few rows in the overlapping period"),
        (build_tables(a=WALK, b=np.ones(100)), {}, "'b' is constant"),
        (build_tables(a=np.append(WALK, np.ones(30))), {"last": 30}, "'a' is constant"),
        (
            {**build_tables(a=WALK), "b": build_table(SECONDS, WALK)},
            {},
            "don't overlap.*'b' ends at 1970",
        ),
        ({"a": st.simulate.market(100).ticks()}, {}, "'a' has 2 keys"),
        (build_tables(a=WALK), {"last": 5}, "last must be an integer from 20"),
        (build_tables(a=WALK), {"every": "soon"}, "every must be a duration"),
        (build_tables(a=WALK), {"log": True}, "'a' must be positive for log returns"),
        (build_tables(a=WALK, b=WALK), {"every": "1us"}, "the limit is 3,000,000"),
        (build_tables(a=WALK, b=WALK), {"max_lag": "1h"}, "at most 50 bars of 1s.*got 3600"),
    ],
)
def test_invalid_input_raises_one_line_error(ticks, options, message):
    with pytest.raises(ValueError, match=message) as error:
        build_report(ticks, **options)
    assert "\n" not in str(error.value)
