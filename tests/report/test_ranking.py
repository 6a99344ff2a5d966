import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from benchmarks.studies.ranking import simulate_factor_market
from streamts.app.report import build_report
from streamts.app.report.inference import adjust_holm
from tests.report.inputs import simulate_followers


def test_ranks_series_by_lead_count():
    report = build_report(
        simulate_followers({"late": 9, "noise": None, "first": 0, "b": 4, "c": 4})
    )
    result = report.json()
    ranks = [(item["rank"], item["name"]) for item in result["ranking"]]
    assert ranks == [(1, "first"), (2, "b"), (2, "c"), (4, "late"), (None, "noise")]
    pairs = {tuple(item["pair"]): item for item in result["pairs"]}
    assert (pairs["late", "first"]["leader"], pairs["late", "first"]["lead_seconds"]) == (
        "first",
        -9,
    )
    assert pairs["b", "c"]["leader"] is None
    assert pairs["b", "c"]["related_pvalue"] < 0.001
    assert report.findings[0].startswith("first leads 3 of the other 4.")
    assert report.findings[-1].startswith("6 of the 10 pairs are related.")


@pytest.mark.parametrize("delay", [None, 0])
def test_reports_no_leader_without_true_lead(delay):
    report = build_report(simulate_followers({f"s{i}": delay for i in range(25)}, rows=600))
    assert report.findings[0].startswith("No series can be shown to lead another.")
    assert not any(item["leader"] for item in report.json()["pairs"])


def test_multiple_testing_correction_rejects_weak_lead():
    ticks = simulate_followers({f"s{i}": i for i in range(12)}, rows=200)
    pairs = build_report(ticks).json()["pairs"]
    weak = [item for item in pairs if item["lead_interval_seconds"][0] > 0 and not item["leader"]]
    first, second = weak[0]["pair"]
    single_pair = build_report({first: ticks[first], second: ticks[second]}).json()
    assert single_pair["leader"] == first
    assert single_pair["related_pvalue"] < weak[0]["related_pvalue"]


def test_holm_adjustment_matches_statsmodels():
    pvalues = np.random.default_rng(1).random(40) ** 4
    assert adjust_holm(list(pvalues)) == pytest.approx(multipletests(pvalues, method="holm")[1])


def test_detects_lead_equal_to_sparse_tick_spacing():
    result = build_report(
        simulate_factor_market(15_000, weight=1, activity=0.2, lead=5, seed=0)
    ).json()
    leaders = [item["leader"] for item in result["pairs"] if item["leader"]]
    assert set(leaders) == {"0"}
    assert len(leaders) >= 5
