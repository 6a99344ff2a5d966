"""Charts of series and of operator results.

Each function draws on `ax`, or on a new figure that is not registered with pyplot, and returns the
axes. Times are numpy, pandas, polars or Arrow timestamps, or numbers. Series names are drawn
literally, never parsed as mathtext.

Examples
--------
>>> import streamts as st
>>> result = st.ACF(lags=10).update_many(st.simulate.arma(500, ar=[0.7], seed=1))
>>> st.plot.acf(result.acf[-1], result.band[-1]).get_xlabel()
'lag'
"""

from streamts.plot.alignment import dtw_path
from streamts.plot.lags import acf, cross_correlation, lead_lag, lead_matrix
from streamts.plot.lines import prices, returns, rolling_correlation, spread

__all__ = [
    "acf",
    "cross_correlation",
    "dtw_path",
    "lead_lag",
    "lead_matrix",
    "prices",
    "returns",
    "rolling_correlation",
    "spread",
]
