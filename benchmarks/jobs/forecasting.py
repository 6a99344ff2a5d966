"""SARIMAX against river's SNARIMAX of the same order. Both update and forecast on every row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from river.time_series import SNARIMAX

import streamts as st
from benchmarks.timing import PeerComparison, measure_best_times

ARRAY_ROW_COUNT, LOOP_ROW_COUNT = 200_000, 10_000
MAX_ERROR_RATIO = 1.02
MODELS = {
    "ARMA(2, 1)": ((2, 0, 1), (0, 0, 0, 1)),
    "SARIMA(0, 1, 1)(0, 1, 1, 12)": ((0, 1, 1), (0, 1, 1, 12)),
    "SARIMA(1, 0, 1)(0, 1, 1, 48)": ((1, 0, 1), (0, 1, 1, 48)),
}


def run_jobs(options: Any) -> Iterator[PeerComparison]:
    series = st.simulate.arma(ARRAY_ROW_COUNT, ar=[0.5, -0.2], ma=[0.4], seed=0)
    for name, orders in MODELS.items():
        yield from compare_model(name, series, *orders)


def compare_model(name: str, series: Any, order: Any, seasonal: Any) -> Iterator[PeerComparison]:
    values = series[:LOOP_ROW_COUNT].tolist()

    def run_update_many() -> Any:
        return st.SARIMAX(order, seasonal).update_many(series).forecast

    def run_update() -> list[float]:
        update = st.SARIMAX(order, seasonal).update
        return [update(value).forecast for value in values]

    def run_river() -> list[float]:
        model, forecasts = SNARIMAX(*order, seasonal[3], *seasonal[:3]), []
        for row, value in enumerate(values):
            model.learn_one(value)
            forecasts.append(model.forecast(1)[0] if row > 2 * seasonal[3] else np.nan)
        return forecasts

    # The estimators differ, so compare the one-step errors instead of the forecasts.
    implementations = run_update_many, run_update, run_river
    second_half = slice(LOOP_ROW_COUNT // 2, LOOP_ROW_COUNT - 1)
    *errors, river_error = (
        np.std(series[1:][second_half] - forecast()[second_half]) for forecast in implementations
    )
    if not max(errors) <= MAX_ERROR_RATIO * river_error:
        raise AssertionError(
            f"the forecast errors of {name} must be at most {MAX_ERROR_RATIO} times river's "
            f"{river_error}, got {errors}"
        )
    row_counts = ARRAY_ROW_COUNT, LOOP_ROW_COUNT, LOOP_ROW_COUNT
    array_time, update_time, peer_time = np.divide(measure_best_times(*implementations), row_counts)
    yield PeerComparison(f"{name}, arrays", "row", array_time, "river", peer_time, 50)
    yield PeerComparison(f"{name}, `update`", "row", update_time, "river", peer_time, 10)
