"""Type aliases for the contiguous arrays that compiled code takes, and conversion to them."""

from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

# The metadata is the numba type, which `get_numba_type` could not read from a `type` statement.
Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Cube = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
Ints = Annotated[NDArray[np.int64], types.int64[::1]]
IntMatrix = Annotated[NDArray[np.int64], types.int64[:, ::1]]
Offsets = Annotated[NDArray[np.int32], types.int32[::1]]
Bytes = Annotated[NDArray[np.uint8], types.uint8[::1]]

# A product of two larger values could overflow a sum, so they count as missing.
MAX_MAGNITUDE = 1e140


def as_floats(name: str, values: Any) -> NDArray[np.float64]:
    """Convert `values` to a contiguous float64 array, with NaN for nulls."""
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    if kind in ("M", "m"):
        raise TypeError(f"{name} must hold numbers, not {values.dtype}")
    if kind == "O" and hasattr(values, "isna"):  # numpy can't read pandas' NA
        values = values.to_numpy(na_value=np.nan)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        return np.asarray(values, np.float64, "C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None


def as_vector(name: str, values: Any) -> Vector:
    """Convert a list or a numpy, pandas, polars or Arrow column to a contiguous float64 array."""
    vector = as_floats(name, values)
    if vector.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {vector.shape}")
    return vector


def require_complete(name: str, values: NDArray[np.float64]) -> None:
    """Raise `ValueError` if `values` is empty or has a missing value."""
    if values.size == 0:
        raise ValueError(f"{name} is empty")
    if not np.abs(values).max() <= MAX_MAGNITUDE:
        row = np.argwhere(~(np.abs(values) <= MAX_MAGNITUDE))[0, 0]
        raise ValueError(f"{name} has a missing value at position {row}: {values[row]}")
