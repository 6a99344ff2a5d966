"""The difference x[t] - x[t - lag]. If `lag` is the seasonal period, the seasonal difference."""

from streamts.operators.transforms.shifted import ShiftFormula, ShiftOperator


class Diff(ShiftOperator):
    """The difference between the current and a lagged value, as pandas' `diff`.

    Parameters
    ----------
    lag : int or duration, default 1
        The shift in rows, including missing rows. A duration requires bars or ticks: on ticks, it
        selects the last value at or before t - `lag`.

    Returns
    -------
    value : float
        x[t] - x[t - lag], or NaN if either value is missing.

    Examples
    --------
    >>> Diff(2).update_many([10, 20, 11, 23, None]).tolist()
    [nan, nan, 1.0, 3.0, nan]
    """

    formula = ShiftFormula.DIFFERENCE
    level_free = ("value",)
