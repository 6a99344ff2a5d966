"""`LeadLag` and `lead_lag` on exact timestamps."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamts as st
from benchmarks.studies.lead_lag import markets
from benchmarks.studies.lead_lag.markets import Feed
from streamts.durations import SECOND
from streamts.operators.leadlag.tick_sample import estimate_tick_lead
from tests.leadlag.tick_cases import (
    MILLISECOND,
    build_graph,
    run_operator,
    simulate_reacting_feeds,
    simulate_sampled_feeds,
)
from tests.oracles.lead_lag_ticks import compute_cell_correlation


@pytest.mark.parametrize("rates", [(4, 2), (2, 3)])
@pytest.mark.parametrize("step", [1, 100])
def test_correlations_match_oracle(rates, step):
    feeds = []
    for times, values in simulate_sampled_feeds(200, (70, 70), rates):
        times, rows = np.unique(times // MILLISECOND // step * step, return_index=True)
        feeds.append(Feed(times, np.log(values[rows])))
    # Equal first and last timestamps leave no increment outside of the other series' span.
    for feed in feeds:
        feed.times[[0, -1]] = -30_000, 230_000
    a, b = feeds
    arrays = a.times * MILLISECOND, a.values, b.times * MILLISECOND, b.values
    sample = estimate_tick_lead(*arrays, 10 * SECOND, SECOND, log=False, max_gap=math.inf)
    low, expected = -10_000, []
    for middle in sample.lag_seconds * 1000:
        high = round(2 * middle - low)
        expected.append(compute_cell_correlation(*a, *b, low, high))
        low = high + step
    assert low == 10_000 + step
    np.testing.assert_allclose(sample.correlations, expected, atol=1e-9)


@pytest.mark.parametrize(("lag", "corr"), [(40, 0.8), (-300, -0.8), (7310, 0.8)])
def test_lead_lag_finds_simulated_lead(lag, corr):
    a, b = simulate_sampled_feeds(600, (lag, lag), (40, 20), corr)
    result = st.lead_lag(a.to_series(), b.to_series(), "20s")
    assert result.seconds == pytest.approx(lag / 1000, abs=0.01)
    assert result.low_seconds < lag / 1000 < result.high_seconds
    assert (result.lag, result.leader) == (round(lag / 1000), np.sign(lag))
    assert result.corr == pytest.approx(corr, abs=0.2)
    assert result.significant is True


def test_periodic_ticks_give_their_offset():
    x, y = st.simulate.market(5000, lag=0, corr=0.8, seed=1)
    times = np.arange(5000) * 100 * MILLISECOND
    rows = run_operator(
        st.LeadLag("5s", "5min"), Feed(times, x), Feed(times + 137 * MILLISECOND, y)
    )
    assert rows["seconds"].median() == pytest.approx(0.137, rel=0.15)


def test_lead_lag_reads_tables_and_unsorted_series():
    a, b = (feed.to_series() for feed in simulate_sampled_feeds(100, (40, 40)))
    expected = st.lead_lag(a, b, "1s")
    frame = pd.DataFrame({"time": b.index, "price": b.to_numpy(), "size": 1.0})
    for y in b[::-1], frame, pa.table(frame), pl.from_pandas(frame):
        assert st.lead_lag(a, y, "1s") == expected
    assert math.isnan(st.lead_lag(a, b[:0], "1s").seconds)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (pd.Series.to_numpy, "y must be a pandas Series with a DatetimeIndex"),
        (lambda series: series.tz_localize("UTC"), "both have a time zone"),
        (lambda series: -series, "must not be negative"),
    ],
)
def test_lead_lag_rejects_invalid_series(convert, message):
    a, b = (feed.to_series() for feed in simulate_sampled_feeds(10, (0, 0)))
    with pytest.raises(ValueError, match=message):
        st.lead_lag(a, convert(b), "1s")


@pytest.mark.parametrize("every", ["100ms", "1s", "1min"])
def test_window_follows_lead_for_any_bar_length(every):
    feeds = simulate_sampled_feeds(1200, (200, -100))
    rows = run_operator(st.LeadLag("5s", "5min"), *feeds, every)
    assert rows["seconds"].loc[:200].isna().all()
    assert rows["seconds"].loc[360:530].between(0.15, 0.25).all()
    assert rows["seconds"].loc[960:].between(-0.14, -0.06).all()
    assert (rows["leader"].loc[960:] == -1).all()
    assert rows["corr"].iloc[-1] == pytest.approx(0.8, abs=0.1)


def test_lead_beyond_range_is_flagged():
    feeds = simulate_sampled_feeds(600, (1200, 1200), (2, 1))
    last_rows = [run_operator(st.LeadLag(lag, "9min"), *feeds).iloc[-1] for lag in ("1s", "5s")]
    assert [row["beyond_range"] for row in last_rows] == [True, False]


def test_ticks_on_grid_match_bar_operators():
    pair = st.simulate.market(3000, {0: 3, 1500: -2}, activity=(1, 0.8), seed=1)
    feeds = [Feed(np.arange(3000) * SECOND, x).select(np.isfinite(x)) for x in pair]
    for operator in st.LeadLag(8, 500, 100), st.LeadLagDrift(8, 10**6):
        rows = run_operator(operator, *feeds)
        expected = operator.copy_for_graph(SECOND).update_many(*pair)
        for field, column in expected._asdict().items():
            actual = rows[field].fillna(False) if column.dtype == bool else rows[field]
            np.testing.assert_array_equal(actual.astype(float), column, err_msg=field)
    assert rows["fired"].sum() == 1


@pytest.mark.parametrize("operator", [st.LeadLag("5s", "10min"), st.LeadLagDrift("5s")], ids=repr)
def test_restore_and_chunking_change_no_row(operator):
    ticks = markets.merge_feeds(*simulate_reacting_feeds(3000, (20, 700)))
    expected, graph = build_graph(operator).run(ticks), build_graph(operator)
    batches = []
    for start in range(0, len(ticks), 587):
        graph.push_many(ticks.slice(start, 587))
        batches.append(graph.drain())
        snapshot, graph = graph.snapshot(), build_graph(operator)
        graph.restore(snapshot)
    assert pa.Table.from_batches([*batches, graph.close()]).equals(expected)
    assert expected["out_seconds"][1400].as_py() < 0.36 < expected["out_seconds"][-1].as_py()


def test_crowded_buffer_and_irregular_timestamp_keep_lead():
    pair = st.simulate.market(60_000, lag=30, corr=0.8, seed=1)
    a, b = (Feed(np.arange(60_000) * 10 * MILLISECOND, x) for x in pair)
    a.times[30_000] += 3 * MILLISECOND
    rows = run_operator(st.LeadLag("1min", "5min"), a, b)
    assert rows["seconds"].loc[300:].between(0.27, 0.33).all()


def test_real_leader_is_named_and_thinned_copy_has_none(data):
    coinbase, kraken = (markets.load_feed(data, f"btc_venues/{v}") for v in ("coinbase", "kraken"))
    first, second = markets.compute_leader_shares(markets.run_monitor(coinbase, kraken))
    assert first >= 0.8
    assert second <= 0.02
    rows = markets.run_monitor(kraken, markets.thin_feed(kraken, 0.1, seed=0))
    assert markets.compute_leader_shares(rows) == (0, 0)
