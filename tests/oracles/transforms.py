import operator as python_operator

import numpy as np
import pandas as pd

import streamts as st
from streamts.operators.transforms.levels import Levels
from streamts.operators.transforms.where import Where
from tests.oracles import apply_rolling, is_covered, register_oracle

STATISTICS = {
    st.RollingMean: lambda op, x: x.mean(),
    st.RollingVar: lambda op, x: x.var(ddof=op.ddof),
    st.RollingStd: lambda op, x: x.std(ddof=op.ddof),
    st.RollingZScore: lambda op, x: (x[-1] - x.mean()) / x.std(ddof=op.ddof),
    st.RollingCov: lambda op, x, y: np.cov(x, y, ddof=op.ddof)[0, 1],
    st.RollingCorr: lambda op, x, y: np.corrcoef(x, y)[0, 1],
}
BINARY_FUNCTIONS = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{
        "<": python_operator.lt,
        "<=": python_operator.le,
        ">": python_operator.gt,
        ">=": python_operator.ge,
    },
    **{"==": python_operator.eq, "!=": python_operator.ne},
    **{"minimum": np.minimum, "maximum": np.maximum},
}


def parse_rows(span):
    return int(span.removesuffix("s")) if isinstance(span, str) else span


@register_oracle(*STATISTICS)
def compute_rolling(op, *inputs):
    def compute_window(*windows):
        is_complete = np.isfinite(windows).all(axis=0)
        min_periods = op.min_periods or (
            min(3, parse_rows(op.window)) if isinstance(op, st.RollingCorr) else 1
        )
        if is_complete[-1] and is_complete.sum() >= min_periods and is_covered(op, is_complete):
            return {"value": STATISTICS[type(op)](op, *(x[is_complete] for x in windows))}
        return None

    return apply_rolling(compute_window, inputs, parse_rows(op.window), op.min_periods)


@register_oracle(st.Lag)
def compute_lag(op, x):
    return pd.Series(x).shift(parse_rows(op.lag))


@register_oracle(st.Diff)
def compute_diff(op, x):
    return pd.Series(x).diff(parse_rows(op.lag))


@register_oracle(st.LogReturn)
def compute_log_return(op, x):
    return np.log(x / compute_lag(op, x))


@register_oracle(st.Hold)
def compute_hold(op, x):
    return pd.Series(x).ffill(limit=parse_rows(op.limit))


@register_oracle(st.Transform)
def compute_transform(op, x):
    return getattr(np, op.formula)(x)


@register_oracle(st.Arithmetic, st.Comparison)
def compute_arithmetic(op, x, y):
    undefined = False if isinstance(op, st.Comparison) else np.nan  # a bool array has no NaN
    if op.formula in "&|":
        a, b = (pd.array(np.where(np.isnan(v), None, v != 0), "boolean") for v in (x, y))
        return (a & b if op.formula == "&" else a | b).to_numpy(bool, na_value=False)
    return np.where(np.isnan(x + y), undefined, BINARY_FUNCTIONS[op.formula](x, y))


@register_oracle(Where)
def compute_where(op, condition, if_true, if_false):
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, if_true, if_false))


@register_oracle(st.SharedReturns)
def compute_shared_returns(op, time, *prices):
    filled_prices = pd.DataFrame(np.transpose(prices)).ffill().to_numpy()
    has_tick = np.isfinite(prices)
    after_gap = np.zeros_like(has_tick)
    for series, flags in zip(has_tick, after_gap, strict=True):
        flags[np.flatnonzero(series)[1:]] = np.diff(time[series]) > (op.max_gap or np.inf)
    result, open_row = np.full(filled_prices.shape, np.nan), -1
    for row in range(len(time)):
        interval = slice(open_row + 1, row + 1)
        if has_tick[:, interval].any(axis=1).all():
            if open_row >= 0 and not after_gap[:, interval].any():
                old, new = filled_prices[open_row], filled_prices[row]
                result[row] = np.log(new / old) if op.log else new - old
            open_row = row
    return result


@register_oracle(st.Age)
def compute_age(op, x):
    value_rows = np.flatnonzero(np.isfinite(x))
    rows = np.array([t - max(value_rows[value_rows <= t], default=np.nan) for t in range(len(x))])
    share = apply_rolling(lambda window: {"share": np.isfinite(window).mean()}, [x], op.memory, 1)
    return {"rows": rows, "seconds": rows * op.every / 1e9, **share}


def omit_first_steps(levels, min_size):
    rows = np.flatnonzero(np.isfinite(levels))
    steps, result = np.diff(levels[rows]), np.array(levels)
    for index in np.flatnonzero(steps)[:2]:
        result[rows[index + 1] :] -= steps[index] * (abs(steps[index]) > min_size)
    return result


@register_oracle(Levels)
def compute_levels(op, x, y):
    """The contract's inputs are positive. tests/cli/test_watch_readings.py covers the switch."""
    levels = [values if op.differences else np.log(values) for values in (x, y)]
    scaled = [omit_first_steps(values, 0.0 if op.differences else 0.001) for values in levels]
    fields = dict(zip(("x", "y", "scaled_x", "scaled_y"), levels + scaled, strict=True))
    return fields | {"differences": np.full(len(x), float(op.differences))}
