"""An alert when the correlation of two return streams changes."""

import numpy as np

from streamts.kernels.arrays import Matrix
from streamts.operators.alerts.return_drift import ReturnDrift, detect_return_drift


class CorrelationDrift(ReturnDrift):
    """Fire when the correlation of two streams of returns changes by more than it usually varies.

    The returns are taken to have a mean of zero. In a graph with bars of up to 15 minutes, the
    correlation is compared with that of earlier days at the same time of day, and only a large
    change fires on the first day.

    Parameters
    ----------
    false_alarm_every : int, duration or None, default None
        The minimum mean interval between false alarms while nothing changes. The default is 30
        days (and at least 10,000 rows) in a graph with bars, and otherwise 1,000,000 rows.

    Returns
    -------
    fired : bool
        Whether this row has an alert.
    old_value, new_value : float
        On an alert, the correlation that was expected, and the correlation since the change.
    evidence : float
        The log of the evidence for a change over the log of its threshold, from 0 to 1. It is
        undefined during the warm-up, which restarts after an alert.

    Notes
    -----
    `VolatilityDrift` describes the method, its limits, the data and the false-alarm counts of both
    detectors. Shorter bars detect a change sooner, provided that the correlation is visible on
    them: SPY and BAC have almost none on 1 s bars.

    When the correlation of a real pair was set to 0, the median delay was 0.4 hours (1 s bars) and
    3.6 hours (1 min bars) for two EUR/USD feeds, 10 to 14 hours for two bitcoin venues, about 20
    hours for AIG and SPY, and over 24 hours for SPY and BAC. On simulated t(5) returns with no
    clock, it was 271, 143 and 79 rows for a fall from 0.8 to 0.6, 0.4 and 0.

    Examples
    --------
    >>> x, noise = np.random.default_rng(1).normal(size=(2, 4000))
    >>> y = np.where(np.arange(4000) < 3000, 0.8 * x + 0.6 * noise, noise)
    >>> drift = CorrelationDrift().update_many(x, y)
    >>> drift.fired.nonzero()[0].tolist(), drift.old_value[drift.fired].round(1).tolist()
    ([3103], [0.8])
    """

    kernel = detect_return_drift
    min_tolerance, cycle_tolerance = 0.05, 0.35
    examples = ({},)
    scale_free = "fired", "old_value", "new_value", "evidence"

    def example_inputs(self, prices: Matrix) -> Matrix:
        """Return two return streams whose correlation changes sign in the last third, to fire."""
        x, noise = np.diff(prices, prepend=prices[:, :1])
        return np.array([x, noise + np.where(np.arange(x.size) < x.size * 2 // 3, x, -x)])
