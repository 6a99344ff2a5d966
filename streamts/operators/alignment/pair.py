"""Validation of complete input series, and their conversion to the layout of the DTW kernels."""

from typing import Any

import numpy as np

from streamts.errors import ArgumentError
from streamts.kernels.arrays import MAX_MAGNITUDE, Matrix, Vector, as_floats, require_complete
from streamts.kernels.dtw.antidiagonal import get_diagonals_shape
from streamts.kernels.jit import jit_entry_with_gil
from streamts.kernels.record import MAX_BYTES
from streamts.operators.arguments import validate_integer
from streamts.operators.indexes import require_comparable_series


def convert_series_pair(x: Any, y: Any) -> tuple[Matrix, Matrix]:
    """Validate `x` and `y`, and return each as a [time, dimension] array."""
    require_comparable_series(x, y)
    x, y = _convert_series("x", x), _convert_series("y", y)
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"x and y must have the same dimension, got {x.shape[1]} and {y.shape[1]}")
    return x, y


def resolve_band(x: Matrix, y: Matrix, band: int | None) -> int:
    """Validate `band` for `x` and `y`, and return it. For None, return one that covers all."""
    n, m = len(x), len(y)
    if band is not None and validate_integer("band", band, 0, 2**31) < abs(n - m):
        raise ArgumentError("band", f"at least {abs(n - m)} for series of {n} and {m} rows", band)
    return max(n, m) if band is None else int(band)


def build_sweep_arguments(x: Matrix, y: Matrix, band: int) -> tuple[Matrix, Matrix, int, Matrix]:
    """Return the first four arguments of `sweep_antidiagonals` for `x`, `y` and `band`."""
    return np.ascontiguousarray(x.T), y[::-1].T.copy(), band, np.empty(get_diagonals_shape(len(x)))


def z_normalize(name: str, series: Matrix) -> Matrix:
    centered = series - series[0]  # makes the deviation of a constant series exactly 0
    centered -= centered.sum(axis=0) / len(series)
    deviation = np.sqrt(np.square(centered).sum(axis=0) / len(series))
    if not deviation.all():
        raise ValueError(f"{name} is constant, so it cannot be z-normalized: pass normalize=False")
    return centered / deviation


def check_table_size(byte_count: int, remedy: str = "a narrower band or shorter series") -> None:
    if byte_count > MAX_BYTES:
        raise ValueError(
            f"the DTW table needs {byte_count / 2**30:.1f} GiB, over the limit of "
            f"{MAX_BYTES >> 30} GiB: use {remedy}"
        )


def _convert_series(name: str, values: Any) -> Matrix:
    series = as_floats(name, values)
    if series.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions, got shape {series.shape}")
    if not _is_complete.entry(series.ravel()):
        require_complete(name, series)
    return series.reshape(len(series), -1)


@jit_entry_with_gil
def _is_complete(values: Vector) -> bool:
    """Test what `require_complete` does, without numpy's overhead on a short series."""
    is_complete = values.size > 0
    for i in range(values.size):
        is_complete &= abs(values[i]) <= MAX_MAGNITUDE
    return is_complete
