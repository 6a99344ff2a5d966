"""Validation and standardization of the observations of a batch fit."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamts.errors import ArgumentError
from streamts.kernels.arrays import MAX_MAGNITUDE, Ints, Vector, as_vector
from streamts.operators.arguments import validate_integer

MIN_OBSERVATIONS = 12
MIN_MASK_WEIGHT = 0.01  # a weight of 0 would make the variance of a step infinite


@dataclass(frozen=True)
class WarpSeries:
    values: Vector  # standardized, with 0 in missing rows
    is_observed: Any  # [row]
    center: float
    scale: float
    log: bool
    pins: Ints  # the sorted rows whose offset is fixed at 0, including row 0
    mask: Vector  # [row]: the weight of the timing likelihood of the step into the row
    likelihood_power: float  # the exponent of the likelihood of y; below 1 for correlated errors

    @classmethod
    def create(
        cls,
        y: Any,
        log: bool = False,
        pins: Any = (),
        mask: Any = None,
        likelihood_power: float = 1.0,
    ) -> Self:
        y = as_vector("y", y)
        is_observed = np.abs(y) <= MAX_MAGNITUDE
        observed = y[is_observed]
        if observed.size < MIN_OBSERVATIONS:
            raise ValueError(
                f"y must have at least {MIN_OBSERVATIONS} non-missing values, got {observed.size}"
            )
        if log and observed.min() <= 0:
            raise ValueError(f"y must be positive with log=True, got {observed.min():g}")
        observed = np.log(observed) if log else observed
        if observed.min() == observed.max() or not observed.std():
            raise ValueError("y must not be constant: its time offset would be unidentifiable")
        values = np.zeros(y.size)
        values[is_observed] = (observed - observed.mean()) / observed.std()
        return cls(
            values=values,
            is_observed=is_observed,
            center=observed.mean(),
            scale=observed.std(),
            log=log,
            pins=_validate_pins(pins, y.size),
            mask=_validate_mask(mask, y.size),
            likelihood_power=likelihood_power,
        )

    @functools.cached_property
    def rows(self) -> Vector:
        return np.arange(self.values.size, dtype=float)

    def restore_units(self, standardized: Any) -> Any:
        """Convert `standardized` values back to the units of y."""
        values = self.center + self.scale * standardized
        return np.exp(values) if self.log else values

    def pin_offset(self, offset: Vector) -> Vector:
        """Subtract a piecewise linear function from `offset`, so that it is 0 at the pins."""
        return offset - np.interp(self.rows, self.pins, offset[self.pins])


def _validate_pins(pins: Any, row_count: int) -> Ints:
    """Return the distinct rows in `pins`, and row 0, in ascending order."""
    if not isinstance(pins, Iterable):
        raise ArgumentError("pins", "a sequence of row indices", pins)
    return np.unique([0, *(validate_integer("pins", pin, 0, row_count - 1) for pin in pins)])


def _validate_mask(mask: Any, row_count: int) -> Vector:
    """Return the timing weight of each row from `mask`, with a floor of `MIN_MASK_WEIGHT`."""
    weights = np.ones(row_count) if mask is None else as_vector("mask", mask)
    if weights.size != row_count:
        raise ArgumentError("mask", f"of length {row_count}, like y", weights.size)
    is_valid = (weights >= 0) & (weights <= 1)
    if not is_valid.all():
        raise ArgumentError("mask", "from 0 to 1 in every row", float(weights[~is_valid][0]))
    return np.maximum(weights, MIN_MASK_WEIGHT)
