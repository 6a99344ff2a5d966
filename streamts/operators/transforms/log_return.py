"""The log return log(x[t] / x[t - lag])."""

from streamts.operators.transforms.shifted import ShiftFormula, ShiftOperator


class LogReturn(ShiftOperator):
    """The logarithmic return over `lag` rows.

    Parameters
    ----------
    lag : int or duration, default 1
        The shift in rows, including missing rows. A duration requires bars or ticks: on ticks, it
        selects the last value at or before t - `lag`.

    Returns
    -------
    value : float
        log(x[t] / x[t - lag]), or NaN if either price is missing or not positive.

    Examples
    --------
    >>> LogReturn().update_many([100, 110, 0]).round(4).tolist()
    [nan, 0.0953, nan]
    """

    formula = ShiftFormula.LOG_RETURN
    scale_free = ("value",)
