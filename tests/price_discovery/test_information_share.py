import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.vector_ar.vecm import VECM

import streamts as st
from tests.oracles.price_discovery import compute_shares, fit_information_shares


def simulate_venues(count, row_count=300):
    """Return log prices as [input, row], in which each venue follows the previous one."""
    rng = np.random.default_rng(count)
    prices = [rng.normal(size=row_count).cumsum()]
    for _ in range(count - 1):
        prices.append((prices[-1] + np.r_[0, prices[-1][:-1]]) / 2)
    return prices + 0.5 * rng.normal(size=(count, row_count))


@pytest.mark.parametrize(("count", "lags"), [(2, 12), (4, 0), (5, 3), (8, 1)])
def test_equals_a_fit_with_every_ordering(count, lags):
    prices = simulate_venues(count)
    result = st.InformationShare(250, lags).update_many(*prices)
    for name, expected in fit_information_shares(prices.T[-250:], lags).items():
        np.testing.assert_allclose(getattr(result, name)[-1], expected, atol=1e-10)


def test_shares_of_three_bitcoin_venues(data):
    venues = {
        name: pd.read_parquet(
            data / f"markets/btc_venues/{name}.parquet", columns=["time", "price"]
        )
        .set_index("time")["price"]
        .resample("1s")
        .last()
        for name in ("coinbase", "kraken", "bitstamp")
    }
    prices = np.log(pd.DataFrame(venues).ffill().dropna())
    last = st.InformationShare(len(prices), 10).transform(prices).iloc[-1]
    shares = last[[f"share_{name}" for name in venues]].to_numpy()
    assert shares.round(3).tolist() == [0.863, 0.038, 0.099]
    assert last[["share_low_coinbase", "share_high_coinbase"]].round(3).tolist() == [0.750, 0.998]
    # Johansen's method also estimates the cointegrating vectors, which are nearly the spreads.
    fit = VECM(prices.to_numpy(), k_ar_diff=10, coint_rank=2, deterministic="co").fit()
    np.testing.assert_allclose(shares, compute_shares(fit.alpha, fit.sigma_u)["share"], atol=0.005)


def test_input_count_follows_from_each_kind_of_call():
    prices, template = simulate_venues(3, 60), st.InformationShare(40, 1)
    expected = st.InformationShare(40, 1, inputs=3).update_many(*prices).share

    graph = st.Graph(every="1s")
    graph.output(share=template(*map(graph.input, "abc")).share)
    ticks = {"time": np.repeat(np.arange(60) * 10**9, 3), "key": list("abc") * 60}
    rows = graph.run({**ticks, "value": prices.T.ravel()})
    assert rows["share"][59].as_py() == expected[59].tolist()
    assert template.inputs is None

    template.skip(2)
    update = template.update
    np.testing.assert_array_equal([update(*row).share for row in prices.T[:50]], expected[:50])
    assert (template.inputs, template.missing) == (3, 2)
    with pytest.raises(TypeError, match="takes 3 input"):
        template.update_many(*prices[:2])

    restored = st.InformationShare(40, 1)
    restored.restore(template.snapshot())
    np.testing.assert_array_equal(restored.update_many(*prices[:, 50:]).share, expected[50:])

    other = st.InformationShare(41, 1)
    with pytest.raises(st.SnapshotError):
        other.restore(template.snapshot())
    assert other.inputs is None


@pytest.mark.parametrize("count", [1, 9])
def test_rejects_an_input_count_out_of_range(count):
    with pytest.raises(st.ArgumentError, match="inputs must be an integer from 2 to 8"):
        st.InformationShare(100, 1).update_many(*simulate_venues(count))


def test_constant_price_or_spread_is_degenerate():
    a, b = simulate_venues(2)
    for third in np.ones_like(a), a + 0.1, b:
        operator = st.InformationShare(100, 1)
        operator.update_many(a, b, third)
        assert operator.status == "degenerate"
