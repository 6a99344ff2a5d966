"""The monitor on real feeds: delays, the lead on each clock, and readings of any sign."""

import pandas as pd
import pytest

import streamts as st


def read_pair(data, *names):
    frames = [pd.read_parquet(data / "markets" / f"{name}.parquet") for name in names]
    return [
        frame.rename(columns={"price": "value"}).assign(key=key)
        for key, frame in zip("ab", frames, strict=True)
    ]


def run_monitor(*frames, **settings):
    return st.pair_monitor("a", "b", **settings).run(*frames).to_pandas()


def test_delays_and_the_lead_on_the_receipt_clock(data):
    frames = read_pair(data, "btc_venues/coinbase", "btc_venues/bitstamp")
    rows = run_monitor(*frames)
    for key, frame in zip("ab", frames, strict=True):
        expected = (frame["received"] - frame["time"]).dt.total_seconds().median()
        assert rows[f"{key}_delay_seconds"].median() == pytest.approx(expected, abs=0.015)
    by_receipt = run_monitor(*(frame.assign(time=frame["received"]) for frame in frames))
    expected = by_receipt["lead_seconds"].median()
    assert rows["receipt_lead_seconds"].median() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("columns", [["time"], ["time", "received"]], ids=["clock", "market"])
def test_alert_tells_a_clock_from_the_market(data, columns):
    frames = read_pair(data, "btc_venues/coinbase", "btc_venues/bitstamp")
    a, b = (frame[frame["time"].dt.hour.between(10, 17)].copy() for frame in frames)
    b.loc[b["time"].dt.hour >= 15, columns] += pd.Timedelta("2s")
    rows = run_monitor(a, b)
    alert = rows[rows["drift_fired"]].iloc[0]
    is_clock = columns == ["time"]
    assert alert["drift_shift_seconds"] == pytest.approx(2, rel=0.25)
    assert alert["latency_moved"] == is_clock
    assert alert["latency_b_seconds"] == pytest.approx(-2 * is_clock, abs=0.1)
    assert alert["latency_a_seconds"] == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("every", ["1s", "1min"])
def test_delay_moves_before_a_fast_alert(every):
    ticks = st.simulate.market(40_000, lag=3, seed=1).ticks(every="50ms").to_pandas()
    ticks["key"] = ticks["key"].map({"x": "a", "y": "b"})
    ticks["received"] = ticks["time"] + pd.Timedelta("600ms")
    ticks.loc[(ticks["key"] == "b") & (ticks.index > 60_000), "time"] += pd.Timedelta("500ms")
    rows = run_monitor(ticks, every=every, max_lag="5s")
    alert = rows[rows["drift_fired"]].iloc[0]
    assert alert["latency_moved"]
    assert alert["latency_b_seconds"] == pytest.approx(-0.5)


@pytest.mark.parametrize("offset", [0, -20])
@pytest.mark.parametrize(("gauge", "hours"), [("s2", 1), ("s3", 2.25), ("s4", 3.5)])
def test_river_delays_equal_the_publishers(data, caplog, gauge, hours, offset):
    frames = read_pair(data, "river/s1", f"river/{gauge}")
    rows = run_monitor(*(f.assign(value=f["value"] + offset) for f in frames), every="15min")
    assert rows["lead_seconds"].median() == pytest.approx(hours * 3600, rel=0.2)
    assert rows["a_delay_seconds"].isna().all()
    assert not caplog.records


def test_warning_of_sparse_bars_does_not_name_the_lead_on_ticks(data, caplog):
    frames = read_pair(data, "deribit/btc", "deribit/eth")
    ticks, graph = pd.concat(frames).sort_values("time")[:8000], st.pair_monitor("a", "b")
    for start in range(0, len(ticks), 200):
        graph.push_many(ticks[start : start + 200])
        graph.drain()
    assert graph.stats.rows > 2000
    assert "rolling_corr" in caplog.text
    assert "lead_" not in caplog.text


def test_bad_prints_are_counted_and_leave_the_correlation_unchanged():
    ticks = st.simulate.market(1500, lag=2, seed=1).ticks().to_pandas()
    ticks["key"] = ticks["key"].map({"x": "a", "y": "b"})
    expected = run_monitor(ticks).iloc[-1]
    ticks.loc[[1000, 2000], "value"] *= [100, -1]
    actual = run_monitor(ticks).iloc[-1]
    assert actual["a_rejected"] + actual["b_rejected"] == 2
    assert not actual["differences"]
    assert actual["corr"] == pytest.approx(expected["corr"], abs=0.01)
