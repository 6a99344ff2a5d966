"""Print the accuracy tables that the docstrings of `SARIMAX` and `Forecaster` summarize.

python -m benchmarks.studies.forecasting
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from river.time_series import SNARIMAX
from scipy.signal import lfilter
from statsmodels.tsa.statespace import sarimax

import streamts as st
from benchmarks.data import DATA_DIRECTORY

MODELS = {
    "airline-passengers": ((0, 1, 1), (0, 1, 1, 12)),
    "sunspots_yearly": ((2, 0, 1), (0, 0, 0, 0)),
    "nyc_taxi": ((1, 0, 1), (0, 1, 1, 48)),
}
RETURN_FORECASTERS = [
    (st.Mean, ()),
    (st.Naive, ()),
    (st.LinearTrend, ()),
    (st.SeasonalMean, (7,)),
    (st.SeasonalNaive, (7,)),
    (st.AR, (2,)),
    (st.SARIMAX, ((1, 0, 1),)),
]


class SarimaProcess(NamedTuple):
    """A seasonal ARIMA process with unit-variance innovations, in statsmodels' sign convention."""

    ar: Sequence[float] = ()
    ma: Sequence[float] = ()
    sar: Sequence[float] = ()
    sma: Sequence[float] = ()
    d: int = 0
    sd: int = 0
    season: int = 0

    @property
    def orders(self) -> tuple[Any, Any]:
        seasonal = len(self.sar), self.sd, len(self.sma), self.season
        return (len(self.ar), self.d, len(self.ma)), seasonal

    @property
    def coef(self) -> list[float]:
        return [*self.ar, *self.ma, *self.sar, *self.sma]

    def simulate(self, row_count: int, seed: int = 0) -> Any:
        season = max(self.season, 1)
        y = np.random.default_rng(seed).normal(size=-(-row_count // season) * season)
        for ar, ma, d, stride in (
            (self.ar, self.ma, self.d, 1),
            (self.sar, self.sma, self.sd, season),
        ):
            y = lfilter([1, *ma], [1, *np.negative(ar)], y.reshape(-1, stride), axis=0)
            for _ in range(d):
                y = y.cumsum(axis=0)
        return y.ravel()[:row_count]


MISSING_DATA_PROCESSES = [
    SarimaProcess(ma=[0.8]),
    SarimaProcess(ar=[1.2, -0.6], ma=[0.4]),
    SarimaProcess(ar=[0.5], ma=[0.3], d=1),
    SarimaProcess(ma=[-0.4], sma=[-0.6], d=1, sd=1, season=12),
    SarimaProcess(ar=[0.7], ma=[0.4], sar=[0.5, -0.3], sma=[0.4], season=7),
    SarimaProcess(ar=[0.9], ma=[0.4], sma=[-0.8], sd=1, season=24),
]


def mask_random_blocks(y: Any, missing_fraction: float = 0.3, length: int = 1) -> Any:
    """Set a random `missing_fraction` of the `length`-row blocks to NaN, except the last row."""
    is_missing = np.random.default_rng(99).random(y.size) < missing_fraction
    is_missing = is_missing[np.arange(y.size) // length]
    is_missing[-1] = False
    return np.where(is_missing, np.nan, y)


def compute_second_half_coverage(y: Any, fit: Any) -> float:
    """Return the coverage of the one-step prediction intervals in the second half of `y`."""
    second_half = slice(y.size // 2, None)
    actual, low, high = y[1:][second_half], fit.low[:-1][second_half], fit.high[:-1][second_half]
    return float(np.mean(((low <= actual) & (actual <= high))[np.isfinite(actual + low)]))


def fit_maximum_likelihood(y: Any, process: SarimaProcess) -> Any:
    """Return the coefficients and sigma that maximize statsmodels' exact likelihood of `y`."""
    model = sarimax.SARIMAX(y, None, *process.orders)
    with warnings.catch_warnings(action="ignore"):
        parameters = model.fit([*process.coef, 1], disp=False, low_memory=True, return_params=True)
    return np.r_[parameters[:-1], np.sqrt(parameters[-1])]


def compute_second_half_rmse(
    y: Any, order: Any, seasonal: Any, parameters: Any = None
) -> list[float]:
    """Return the one-step RMSE of streamts, river and statsmodels in the second half of `y`.

    `parameters`, if not None, replaces statsmodels' maximum-likelihood fit.
    """
    split_index = len(y) // 2
    forecasts = st.SARIMAX(order, seasonal).update_many(y).forecast
    errors_by_library = (
        y[split_index:] - forecasts[split_index - 1 : -1],
        compute_river_errors(y, split_index, order, seasonal),
        compute_statsmodels_errors(y, split_index, order, seasonal, parameters),
    )
    return [float(np.sqrt(np.mean(np.square(errors)))) for errors in errors_by_library]


def compute_river_errors(y: Any, split_index: int, order: Any, seasonal: Any) -> list[float]:
    model, errors = SNARIMAX(*order, max(seasonal[3], 1), *seasonal[:3]), []
    for row, value in enumerate(y.tolist()):
        if row >= split_index:
            errors.append(value - model.forecast(1)[0])
        model.learn_one(value)
    return errors


def compute_statsmodels_errors(
    y: Any, split_index: int, order: Any, seasonal: Any, parameters: Any
) -> Any:
    """Return the one-step errors from `split_index` on, of a model fitted to the earlier rows.

    As in streamts, the model has an intercept unless it is differenced.
    """
    trend = "n" if order[1] or seasonal[1] else "c"
    settings = {"simple_differencing": True, "concentrate_scale": True, "trend": trend}
    train_model, full_model = (
        sarimax.SARIMAX(x, None, order, seasonal, **settings) for x in (y[:split_index], y)
    )
    with warnings.catch_warnings(action="ignore"):
        if parameters is None:
            parameters = train_model.fit(disp=False, low_memory=True, return_params=True)
        return full_model.filter(parameters, low_memory=True).resid[split_index - len(y) :]


def load_values(path: Path) -> Any:
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)


def main() -> None:
    print("| Series | Order | streamts | river | statsmodels |\n" + "|---" * 5 + "|")
    for name, orders in MODELS.items():
        errors = compute_second_half_rmse(
            load_values(DATA_DIRECTORY / "series" / f"{name}.csv"), *orders
        )
        print(f"| {name} | {orders} |", *(f"{error:.4g} |" for error in errors))
    returns = np.diff(np.log(load_values(DATA_DIRECTORY / "daily" / "BTC-USD.csv")))
    print("\n| Forecaster | Normal | Adaptive |\n" + "|---" * 3 + "|")
    for forecaster_class, arguments in RETURN_FORECASTERS:
        fits = (
            forecaster_class(*arguments, adaptive=adaptive).update_many(returns)
            for adaptive in (False, True)
        )
        coverages = (st.Score().update_many(returns, fit).coverage[-1] for fit in fits)
        cells = (f"{coverage:.1%} |" for coverage in coverages)
        print(f"| `{forecaster_class(*arguments)!r}` |", *cells)
    print("\n| Order | Truth | streamts | statsmodels | Coverage |\n" + "|---" * 5 + "|")
    for process in MISSING_DATA_PROCESSES:
        y = mask_random_blocks(process.simulate(20_000))
        fit = st.SARIMAX(*process.orders).update_many(y)
        estimates = (
            [*process.coef, 1],
            [*fit.coef[-1], fit.sigma[-1]],
            fit_maximum_likelihood(y, process),
        )
        cells = (", ".join(f"{value:.2f}" for value in values) + " |" for values in estimates)
        print(f"| {process.orders} |", *cells, f"{compute_second_half_coverage(y, fit):.1%} |")


if __name__ == "__main__":
    main()
