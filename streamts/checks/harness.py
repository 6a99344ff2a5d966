"""The test harness of the checks: copies of an operator, simulated inputs and assertions."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamts.durations import SECOND
from streamts.kernels.arrays import Matrix
from streamts.operators.base import Operator

type Results = dict[str, Any]  # an array for each field name
STRICT_TOLERANCE, LOOSE_TOLERANCE = 1e-12, 1e-8


class OperatorHarness:
    """One operator under test. Each row lasts one second, so its arguments may be durations."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator.copy_for_graph(SECOND)
        self.rng = np.random.default_rng(0)
        self.row_count = max(operator.example_rows, 4 * (self.operator.lookback or 0))

    def copy_operator(self) -> Operator:
        return copy.deepcopy(self.operator)

    def simulate_inputs(self, missing_rate: float = 0.0, row_count: int | None = None) -> Matrix:
        """Return simulated prices as [input, row]. Each input lags the previous one by two rows.

        The prices are multiples of 2^-20, so that adding a large offset to them is exact. About
        `missing_rate` of the rows have a NaN.
        """
        row_count, arity = row_count or self.row_count, self.operator.arity
        shocks = self.rng.standard_t(5, (arity, row_count))
        for i in range(1, arity):
            shocks[i] = 0.6 * shocks[i] + 0.8 * np.roll(shocks[i - 1], 2)
        impulse_response = 0.9 ** np.arange(row_count)  # of an AR(1) process
        series = np.fft.irfft(np.fft.rfft(shocks) * np.fft.rfft(impulse_response), row_count)
        prices = np.round((50 + series) * 2**20) / 2**20
        prices[self.rng.random(prices.shape) < missing_rate / arity] = np.nan
        return self.operator.example_inputs(prices)

    def run_operator(self, inputs: Matrix, operator: Operator | None = None) -> Results:
        """Return the results of `operator`, by default a new copy, for `inputs`."""
        return self.split_fields((operator or self.copy_operator()).update_many(*inputs))

    def split_fields(self, result: Any) -> Results:
        """Convert the `result` of `update` or `update_many` to float arrays by field name."""
        values = result if self.operator.result_type else [result]
        pairs = zip(self.operator.fields, values, strict=True)
        return {field.name: np.asarray(value, float) for field, value in pairs}

    def assert_close(
        self,
        actual: Results,
        expected: Results,
        tolerance: float,
        message: str,
        fields: Iterable[str] | None = None,
    ) -> None:
        """Assert that `actual` matches `expected` in `fields`, by default all those of `expected`.

        `tolerance` is relative to each expected magnitude plus the field's upper-quartile one.
        """
        for name in expected if fields is None else fields:
            expected_values = np.asarray(expected[name], float)
            magnitudes = np.abs(expected_values[np.isfinite(expected_values)])
            scale = np.quantile(magnitudes, 0.75) if magnitudes.size else 0.0
            np.testing.assert_allclose(
                actual[name],
                expected_values,
                rtol=tolerance,
                atol=tolerance * scale,
                err_msg=f"{self.operator!r}.{name}: {message}",
                strict=True,
            )

    def assert_true(self, condition: Any, message: str) -> None:
        if not condition:
            raise AssertionError(f"{self.operator!r}: {message}")


def select_rows(results: Results, index: Any) -> Results:
    return {name: values[index] for name, values in results.items()}


def concatenate_results(chunks: Sequence[Results]) -> Results:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
