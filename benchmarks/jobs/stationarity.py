"""The KPSS and cointegration tests. ADF is in the `operators` group."""

from statsmodels.tsa.stattools import coint, kpss

import streamts as st
from benchmarks.data import WINDOW, simulate_returns
from benchmarks.peers.statsmodels_windows import compare_with_statsmodels


def run_jobs(options, row_count=50_000):
    walks = simulate_returns(row_count).cumsum(axis=1)
    for operator, inputs, peer_function in [
        (st.KPSS(WINDOW), walks[:1], lambda x: kpss(x)[0]),
        (st.KPSS(WINDOW, trend="ct"), walks[:1], lambda x: kpss(x, "ct")[0]),
        (st.Cointegration(WINDOW, 1), walks, lambda x, y: coint(x, y, "c", "aeg", 1, None)[0]),
        (st.Cointegration(WINDOW), walks, lambda x, y: coint(x, y)[0]),
    ]:
        yield compare_with_statsmodels(operator, inputs, peer_function)
