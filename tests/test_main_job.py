"""End-to-end test: recorded Binance frames from a socket, through five operators, to Arrow.

The expected values are computed independently, with pandas, statsmodels and the naive oracles.
"""

import asyncio
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamts as st
from streamts.connectors import Binance
from streamts.connectors.replay import replay
from tests.oracles import forecasting
from tests.oracles.alignment import compute_subsequence_dtw, compute_window_costs, select_matches
from tests.oracles.dependence import compute_acf
from tests.oracles.stationarity import compute_adf

SYMBOLS = ["BTCUSDT", "ETHUSDT"]
WINDOW = 100
DROP_PATTERN, BAND, MAX_COST = np.repeat([1.0, 0.0], 10), 2, 4.0


def create_operators():
    return {
        "acf": st.ACF(lags=10, window=WINDOW),
        "ar": st.AR(order=2, window=WINDOW),
        "adf": st.ADF(window=WINDOW),
        "drop": st.SubsequenceDTW(DROP_PATTERN, band=BAND, max_cost=MAX_COST),
    }


async def stream_recording(recording):
    graph, operators = st.Graph(every="100ms"), create_operators()
    btc, eth = (graph.input(symbol).hold("1min") for symbol in SYMBOLS)
    spread = btc.log() - eth.log()
    graph.output(
        corr=st.RollingCorr(window=WINDOW)(btc.log_return(), eth.log_return()),
        acf=operators["acf"](eth.log_return()),
        ar=operators["ar"](spread),
        adf=operators["adf"](spread),
        drop=operators["drop"](eth),
    )
    async with replay(recording) as server:
        source = Binance(SYMBOLS, url=server.url, reconnect=False)
        async with graph.stream(source) as run:
            batches = [batch async for batch in run]
    assert all(batch.schema == graph.schema for batch in batches)
    assert (graph.stats.ticks, graph.stats.late) == (source.stats.ticks, 0)
    return pa.Table.from_batches(batches)


@pytest.fixture(scope="module")
def prices(data):
    lines = (data / "frames" / "binance.ndjson").read_text().splitlines()
    events = [json.loads(line)["data"] for line in lines]
    trades = pd.DataFrame([event for event in events if event["e"] == "trade"])
    trades["time"] = pd.to_datetime(trades["T"], unit="ms", utc=True).dt.as_unit("ns")
    last = trades.astype({"p": float}).groupby(["time", "s"])["p"].last().unstack()
    return last.resample("100ms").last().ffill()


@pytest.fixture(scope="module")
def expected(prices):
    operators, returns = create_operators(), np.log1p(prices.diff() / prices.shift())
    spread = np.log(prices["BTCUSDT"]) - np.log(prices["ETHUSDT"])
    pairs = returns.dropna()
    corr = pairs["BTCUSDT"].rolling(WINDOW).corr(pairs["ETHUSDT"])
    columns = {"corr": corr.reindex(prices.index).to_numpy()}
    for name, oracle, series in [
        ("acf", compute_acf, returns["ETHUSDT"]),
        ("ar", forecasting.compute_ar, spread),
        ("adf", compute_adf, spread),
        ("drop", compute_subsequence_dtw, prices["ETHUSDT"]),
    ]:
        start = int(series.notna().argmax()) if name != "drop" else 0
        with np.errstate(invalid="ignore"):
            results = oracle(operators[name], series.to_numpy()[start:])
        for field, values in results.items():
            padding = np.full((start, *values.shape[1:]), np.nan)
            columns[f"{name}_{field}"] = np.concatenate([padding, values])
    columns["ar_order"] = np.where(np.isnan(columns["ar_sigma"]), np.nan, operators["ar"].order)
    is_constant = np.isnan(columns["acf_acf"][:, 0])  # the ETH price is constant for over 10 s
    columns["acf_band"][is_constant] = np.nan
    return columns


def convert_to_floats(column):
    rows = column.to_pylist()
    if pa.types.is_fixed_size_list(column.type):
        rows = [row or [None] * column.type.list_size for row in rows]
    return np.array(rows, float)


def test_streamed_output_matches_batch_reference(data, prices, expected):
    table = asyncio.run(stream_recording(data / "frames" / "binance.ndjson"))
    table, [flushed] = table[:-1], table[-1:].to_pylist()
    # A match is still pending at the end of the recording, and is flushed as an extra row.
    costs = compute_window_costs(prices["ETHUSDT"], DROP_PATTERN, BAND)
    start, cost = select_matches(costs, len(DROP_PATTERN), MAX_COST)[-1]
    assert (flushed["drop_start"], flushed["drop_cost"]) == (start, pytest.approx(cost, 1e-8))
    assert table["time"].to_pylist() == list(prices.index)
    assert set(table.column_names) == {"time", *expected}
    for name, expected_values in expected.items():
        actual_values = convert_to_floats(table[name])
        defined_count = np.isfinite(actual_values).reshape(len(actual_values), -1).all(axis=1).sum()
        assert defined_count >= (2 if name.startswith("drop") else 300), name
        scale = np.nanmax(np.abs(expected_values)) if name != "adf_pvalue" else 1
        np.testing.assert_allclose(
            actual_values, expected_values, rtol=1e-8, atol=1e-10 * scale, err_msg=name
        )
