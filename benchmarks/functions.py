"""Time every batch function: `python -m benchmarks.functions [FILTER ...]`.

Each figure is one call on simulated series. Only jobs whose name contains a FILTER are run. A dash
means that the function rejects that size, or would take too long.
"""

import logging
import math
import sys
import timeit
from functools import partial

import numpy as np

import streamts as st
from benchmarks.data import simulate_returns
from benchmarks.timing import format_duration
from streamts.warp.simulate import warped_sine

ROW_COUNTS = 20, 100, 10_000, 1_000_000
BAND = 10
MIN_SAMPLE_SECONDS, SLOW_CALL_SECONDS = 0.003, 0.1


def main(filters):
    logging.disable()  # short MCMC chains log convergence warnings
    print(f"| Function | {' | '.join(f'{row_count:,} rows' for row_count in ROW_COUNTS)} |")
    print("|---" * (1 + len(ROW_COUNTS)) + "|")
    for name, prepare_call, max_rows in generate_jobs():
        if not filters or any(substring in name for substring in filters):
            cells = [
                format_duration(time_call(prepare_call(count))) if count <= max_rows else "-"
                for count in ROW_COUNTS
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def generate_jobs():
    """Yield `(name, prepare_call, max_rows)`. `prepare_call(row_count)` returns a call to time."""
    unlimited = ROW_COUNTS[-1]
    yield "`euclidean`", bind_walks(st.euclidean), unlimited
    yield "`euclidean`, normalised", bind_walks(st.euclidean, normalize=True), unlimited
    yield "`dtw`, no band", bind_walks(st.dtw), 10_000
    for function in st.dtw, st.dtw_path:
        yield f"`{function.__name__}`, band {BAND}", bind_walks(function, band=BAND), unlimited
    yield "`dtw_matrix`, no band", bind_walks(st.dtw_matrix), 10_000
    for function, max_rows in [
        (st.soft_dtw, unlimited),
        (st.soft_dtw_divergence, unlimited),
        (st.soft_dtw_gradient, 10_000),
    ]:
        name = f"`{function.__name__}`, band {BAND}"
        yield name, bind_walks(function, gamma=1.0, band=BAND), max_rows
    yield "`ar_roots`, a coefficient a row", prepare_ar_roots, 100
    for function in st.simulate.random_walk, st.simulate.market:
        yield f"`simulate.{function.__name__}`", bind_row_count(function), unlimited
    prepare_arma = bind_row_count(st.simulate.arma, [0.5, 0.2], [0.3])
    yield "`simulate.arma`, order (2, 1)", prepare_arma, unlimited
    for name, prepare_call, max_rows in [
        ("`simulate.ticks`, two keys", prepare_ticks, unlimited),
        ("`dtw_search`, query 8", partial(prepare_search, query_length=8, k=1), unlimited),
        (
            "`dtw_search`, query 8, k=1,000",
            partial(prepare_search, query_length=8, k=1000),
            unlimited,
        ),
        ("`lead_lag`, ±10 lags", prepare_lead_lag, unlimited),
        ("`WarpRegression.fit`", prepare_fit, 10_000),
        ("`WarpRegression.fit`, period estimated", partial(prepare_fit, has_period=False), 10_000),
        ("`WarpRegression.predict`, horizon 100", prepare_predict, 10_000),
        ("`WarpRegression.sample`, one chain of 100", prepare_sample, 10_000),
    ]:
        yield name, partial(prepare_call, missing_fraction=0.0), max_rows
        yield f"{name}, 30% missing", partial(prepare_call, missing_fraction=0.3), max_rows


def time_call(call):
    """Return the minimum seconds per `call`. A fast call is looped, and a slow one runs twice."""
    first_time = timeit.timeit(call, number=1)  # may include compilation
    second_time = timeit.timeit(call, number=1)
    if second_time > SLOW_CALL_SECONDS:
        return min(first_time, second_time)
    loop_count = math.ceil(MIN_SAMPLE_SECONDS / second_time)
    return min(timeit.repeat(call, number=loop_count, repeat=3)) / loop_count


def mask_rows(series, missing_fraction):
    """Return `series` with exactly `missing_fraction` of its rows set to NaN."""
    row_count = series.shape[-1]
    is_missing = np.random.default_rng(3).permutation(row_count) < missing_fraction * row_count
    return np.where(is_missing, np.nan, series)


def simulate_walks(row_count):
    return simulate_returns(row_count, seed=4).cumsum(axis=1)


def bind_walks(function, **options):
    """Return a `prepare_call` that passes two random walks and `options` to `function`."""
    return lambda row_count: partial(function, *simulate_walks(row_count), **options)


def bind_row_count(function, *arguments):
    """Return a `prepare_call` that passes the row count and `arguments` to `function`."""
    return lambda row_count: partial(function, row_count, *arguments, seed=0)


def prepare_ar_roots(order):
    return partial(st.ar_roots, simulate_returns(order)[0] / order)


def prepare_ticks(row_count, missing_fraction):
    x, y = mask_rows(simulate_walks(row_count), missing_fraction)
    return partial(st.simulate.ticks, {"x": x, "y": y})


def prepare_search(row_count, missing_fraction, query_length, k):
    series = mask_rows(simulate_walks(row_count)[0], missing_fraction)
    return partial(st.dtw_search, series, simulate_walks(query_length)[1], band=2, k=k)


def prepare_lead_lag(row_count, missing_fraction):
    x, y = st.simulate.market(row_count, activity=(1 - missing_fraction,) * 2, seed=4)
    return partial(st.lead_lag, x, y, max_lag=10)


def prepare_fit(row_count, missing_fraction, has_period=True):
    period = min(row_count / 3, 100)
    y = warped_sine(row_count, period, sigma_t=0.1 * period**0.5, seed=500).y
    model = st.WarpRegression(period if has_period else None)
    return partial(model.fit, mask_rows(y, missing_fraction))


def prepare_predict(row_count, missing_fraction):
    return partial(prepare_fit(row_count, missing_fraction)().predict, 100)


def prepare_sample(row_count, missing_fraction):
    return partial(prepare_fit(row_count, missing_fraction)().sample, draws=100, chains=1)


if __name__ == "__main__":
    main(sys.argv[1:])
