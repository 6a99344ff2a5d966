"""Naive reference implementations of the operators, each called as `oracle(operator, *inputs)`."""

import importlib
import pkgutil

import numpy as np

ORACLES = {}


def register_oracle(*operator_classes):
    """Return a decorator that registers a function as the oracle of `operator_classes`."""

    def register_function(function):
        ORACLES.update(dict.fromkeys(operator_classes, function))
        return function

    return register_function


def load_oracles():
    """Import every module of this package, and return the oracles by operator class."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return ORACLES


def is_covered(operator, is_complete):
    """Whether a window's complete rows span half of it, or `min_periods` replaces that rule."""
    span = len(is_complete) - np.argmax(is_complete)
    return operator.min_periods is not None or span >= len(is_complete) / 2


def apply_rolling(function, inputs, window, min_rows=None):
    """Apply `function` to each sliding window of `inputs`, and return arrays by field name.

    `function` returns a dict of fields, or None if the result is undefined. A `window` of None
    selects an expanding window. Results start at `min_rows` rows, by default `window`.
    """
    row_count = len(inputs[0])
    results = {}
    for end in range(min_rows or window, row_count + 1):
        start = max(end - window, 0) if window else 0
        for name, value in (function(*(x[start:end] for x in inputs)) or {}).items():
            column = results.setdefault(name, np.full((row_count, *np.shape(value)), np.nan))
            column[end - 1] = value
    return results
