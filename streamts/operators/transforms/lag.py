"""The lagged value x[t - lag]."""

from streamts.operators.transforms.shifted import ShiftFormula, ShiftOperator


class Lag(ShiftOperator):
    """Delay a series by `lag` rows, as pandas' `shift`.

    Parameters
    ----------
    lag : int or duration, default 1
        The shift in rows, including missing rows. A duration requires bars or ticks: on ticks, it
        selects the last value at or before t - `lag`.

    Returns
    -------
    value : float
        x[t - lag].

    Notes
    -----
    With a duration on ticks, the selected value may be of any age, and all later ticks stay in
    memory. The same holds for `Diff` and `LogReturn`.

    Examples
    --------
    >>> Lag(1).update_many([1, 2, None, 4]).tolist()
    [nan, 1.0, 2.0, nan]
    """

    formula = ShiftFormula.LAG

    @property
    def reach(self) -> int:
        return self.memory
