"""Reports on real ticks, with their own timestamps and times of receipt."""

import pandas as pd
import pyarrow as pa
import pytest

import streamts as st
from streamts.app.report import build_report
from tests.report.inputs import build_tables, read_directory


@pytest.fixture(scope="module")
def venues(data):
    """Six hours of bitcoin trades on three venues."""
    frames = {path.stem: pd.read_parquet(path) for path in (data / "markets/btc_venues").iterdir()}
    return {
        name: frame[frame["time"].dt.hour.between(13, 18)]
        .rename(columns={"price": "value"})
        .assign(key=name)
        for name, frame in sorted(frames.items())
    }


def compute_statistics(**frames):
    return build_report({name: pa.table(frame) for name, frame in frames.items()}).json()


def test_coinbase_leads_on_both_clocks_and_discovers_the_price(venues):
    result = compute_statistics(**venues)
    assert result["ranking"][0]["leads"] == ["bitstamp", "kraken"]
    _, _, pair = result["pairs"]
    assert (pair["pair"], pair["receipt"]["leader"]) == (["coinbase", "kraken"], "coinbase")
    assert 0.1 < pair["lead_seconds"] < pair["receipt"]["lead_seconds"] < 0.6
    delays = (venues["kraken"]["received"] - venues["kraken"]["time"]).dt.total_seconds()
    assert result["series"][2]["delay_seconds"] == pytest.approx(delays.median(), abs=1e-4)
    [discovery] = result["price_discovery"]
    assert (discovery["leader"], len(discovery["venues"])) == ("coinbase", 3)
    assert "Price discovery happens mostly on coinbase" in result["findings"][1]


@pytest.mark.parametrize("columns", [["time"], ["time", "received"]], ids=["clock", "market"])
def test_change_tells_a_clock_from_the_market(venues, columns):
    start, bitstamp = pd.Timestamp("2026-01-05 16:00Z"), venues["bitstamp"].copy()
    bitstamp.loc[bitstamp["time"] >= start, columns] += pd.Timedelta("2s")
    result = compute_statistics(coinbase=venues["coinbase"], bitstamp=bitstamp)
    # The real lead also wanders by some tens of milliseconds.
    [change] = [item for item in result["lead_changes"] if abs(item["shift_seconds"]) > 0.2]
    assert change["shift_seconds"] == pytest.approx(2, rel=0.2)
    assert abs(pd.Timestamp(change["since"]) - start) < pd.Timedelta("10min")
    assert change["latency_moved"] is (columns == ["time"])
    sentence = "The latency of bitstamp fell" if columns == ["time"] else "Neither feed's latency"
    assert sentence in " ".join(result["findings"])


def test_river_delays_are_within_a_fifth_of_the_published_ones(data):
    result = build_report(read_directory(data / "markets/river")).json()
    minutes = [pair["lead_seconds"] / 60 for pair in result["pairs"][:3]]
    assert minutes == pytest.approx([60, 135, 210], rel=0.2)
    assert result["price_discovery"] == []


def test_correlated_assets_at_one_price_level_are_not_venues():
    x, y = st.simulate.market(3000, lag=2, corr=0.9, prices=(100, 100), seed=1)
    assert build_report(build_tables(x=x, y=y)).json()["price_discovery"] == []
