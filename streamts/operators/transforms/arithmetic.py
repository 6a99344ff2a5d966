"""Element-wise functions, which implement `+`, `<`, `abs`, `.log()` and so on for streams.

A non-finite result, such as that of a division by zero, is replaced with NaN.
"""

import enum
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamts.kernels.arrays import MAX_MAGNITUDE, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    load_masked,
    maximum,
    minimum,
    store_masked,
    where,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.status import DEGENERATE, OK, get_result_status
from streamts.operators.arguments import validate_choice
from streamts.operators.base import Operator
from streamts.operators.definition import TickRows
from streamts.operators.driver import State
from streamts.operators.fields import Flag, Number

FUNCTION_NAMES = ("log", "abs", "exp", "sqrt", "sign")
ARITHMETIC_SYMBOLS = ("+", "-", "*", "/", "**", "minimum", "maximum")
COMPARISON_SYMBOLS = ("<", "<=", ">", ">=", "==", "!=", "&", "|")
AND_INDEX, OR_INDEX = map(COMPARISON_SYMBOLS.index, "&|")


class UnaryFunction(enum.IntEnum):
    """An index into `FUNCTION_NAMES`."""

    LOG = 0
    ABS = 1
    EXP = 2
    SQRT = 3
    SIGN = 4


class BinaryOperation(enum.IntEnum):
    """An index into `ARITHMETIC_SYMBOLS`."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    POWER = 4
    MINIMUM = 5
    MAXIMUM = 6


class FormulaState(State):
    formula: int  # an index into the operator's tuple of formulas


@kernel
def apply_function(state: FormulaState, x: Vector, out: Number) -> int:
    formula = state.formula
    if formula == UnaryFunction.SIGN:
        for i, value in enumerate(x):
            out[i] = int(value > 0.0) - int(value < 0.0)
        return OK
    for i, value in enumerate(x):
        if formula == UnaryFunction.LOG:
            out[i] = math.log(value)
        elif formula == UnaryFunction.EXP:
            out[i] = math.exp(value)
        else:
            out[i] = abs(value) if formula == UnaryFunction.ABS else math.sqrt(value)
    return _mask_non_finite(out)


@kernel
def apply_arithmetic(state: FormulaState, x: Vector, y: Vector, out: Number) -> int:
    formula = state.formula
    if formula in (BinaryOperation.MINIMUM, BinaryOperation.MAXIMUM):
        for i in range(0, x.size, LANES):
            a, b = load_masked(x, i, 0.0), load_masked(y, i, 0.0)
            extremum = minimum(a, b) if formula == BinaryOperation.MINIMUM else maximum(a, b)
            store_masked(out, i, where(a == a, extremum, math.nan))
        return get_result_status(out[-1], DEGENERATE)
    for i in range(x.size):
        if formula == BinaryOperation.POWER:
            out[i] = math.nan if math.isnan(x[i] + y[i]) else x[i] ** y[i]  # NaN ** 0 is 1
        elif formula in (BinaryOperation.ADD, BinaryOperation.SUBTRACT):
            out[i] = x[i] + y[i] if formula == BinaryOperation.ADD else x[i] - y[i]
        else:
            out[i] = x[i] * y[i] if formula == BinaryOperation.MULTIPLY else x[i] / y[i]
    return _mask_non_finite(out)


@kernel
def apply_comparison(state: FormulaState, x: Vector, y: Vector, out: Flag) -> int:
    for i in range(0, x.size, LANES):
        a, b = load_masked(x, i, 0.0), load_masked(y, i, 0.0)
        p, q = abs(a) > 0.0, abs(b) > 0.0
        is_true = (a < b, a <= b, a > b, a >= b, a == b, ~(a == b), p & q, p | q)[state.formula]
        is_defined = (a == a) & (b == b)
        if state.formula == AND_INDEX:
            is_defined |= (a == 0.0) | (b == 0.0)
        elif state.formula == OR_INDEX:
            is_defined |= is_true
        store_masked(out, i, where(is_defined, where(is_true, 1.0, 0.0), math.nan))
    return get_result_status(out[-1], DEGENERATE)


@inline
def _mask_non_finite(out: Vector) -> int:
    """Set values of `out` above `MAX_MAGNITUDE` in magnitude to NaN, and return the status."""
    for i, value in enumerate(out):
        out[i] = value if abs(value) <= MAX_MAGNITUDE else math.nan
    return get_result_status(out[-1], DEGENERATE)


class FormulaOperator[Row, Columns](Operator[Any, Row, Columns]):
    """Base class of element-wise operators, whose function is selected by `formula`."""

    formula: str

    def create_formula_state(self, formulas: tuple[str, ...]) -> FormulaState:
        return FormulaState(
            formula=formulas.index(validate_choice("formula", self.formula, formulas))
        )

    @property
    def lookback(self) -> int:
        return 1

    @property
    def tick_rows(self) -> TickRows:
        # With a constant operand, "&" and "|" could have a result on the row that ends a bar.
        return TickRows.ALL if self.formula in ("&", "|") else TickRows.WITH_BAR_ENDS


class Transform(FormulaOperator[float, Vector]):
    """An element-wise function of one input.

    Parameters
    ----------
    formula : {"log", "abs", "exp", "sqrt", "sign"}
        The function.

    Returns
    -------
    value : float
        The function's value, or NaN if it is not finite.

    Examples
    --------
    >>> Transform("log").update_many([1, 0]).tolist()
    [0.0, nan]
    """

    kernel = apply_function
    examples = tuple({"formula": name} for name in FUNCTION_NAMES)

    def new_state(self) -> FormulaState:
        return self.create_formula_state(FUNCTION_NAMES)


class Arithmetic(FormulaOperator[float, Vector]):
    """An element-wise arithmetic operation on two inputs.

    Parameters
    ----------
    formula : {"+", "-", "*", "/", "**", "minimum", "maximum"}
        The operation.

    Returns
    -------
    value : float
        The result, or NaN if it is not finite or either input is missing.

    Examples
    --------
    >>> Arithmetic("/").update_many([1, 1], [4, 0]).tolist()
    [0.25, nan]
    """

    kernel = apply_arithmetic
    counts_rows = True  # propagating NaN is faster than removing the missing rows
    examples = tuple({"formula": symbol} for symbol in ARITHMETIC_SYMBOLS)

    def new_state(self) -> FormulaState:
        return self.create_formula_state(ARITHMETIC_SYMBOLS)


class Comparison(FormulaOperator[bool, NDArray[np.bool]]):
    """An element-wise comparison or logical operation on two inputs.

    Parameters
    ----------
    formula : {"<", "<=", ">", ">=", "==", "!=", "&", "|"}
        The operation. "&" and "|" treat a nonzero input as true.

    Returns
    -------
    value : bool
        The result. If an input is missing, it is False in an array and null in a graph, unless the
        other input decides it: as in SQL, true | missing is true, and false & missing is false.

    Examples
    --------
    >>> Comparison("<").update(1, 2)
    True
    """

    kernel = apply_comparison
    counts_rows = True
    examples = tuple({"formula": symbol} for symbol in COMPARISON_SYMBOLS)

    def new_state(self) -> FormulaState:
        return self.create_formula_state(COMPARISON_SYMBOLS)
