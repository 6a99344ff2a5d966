import numpy as np

import streamts as st
from tests.oracles import apply_rolling, is_covered, register_oracle
from tests.oracles.transforms import parse_rows

STATISTICS = {
    st.RollingMin: lambda op, x: x.min(),
    st.RollingMax: lambda op, x: x.max(),
    st.RollingMedian: lambda op, x: np.median(x),
    st.RollingQuantile: lambda op, x: np.quantile(x, op.quantile),
    st.Drawdown: lambda op, x: x[-1] / x.max() - 1,
}


@register_oracle(*STATISTICS)
def compute_order_statistic(op, x):
    def compute_window(window):
        is_present = np.isfinite(window)
        has_enough = is_present.sum() >= (op.min_periods or 1) and is_covered(op, is_present)
        if is_present[-1] and has_enough:
            return {"value": STATISTICS[type(op)](op, window[is_present])}
        return None

    window = parse_rows(op.window)
    return apply_rolling(compute_window, [x], window, op.min_periods or window or 1)
