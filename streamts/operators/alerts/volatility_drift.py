"""An alert when the volatility of a return stream changes."""

import numpy as np

from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.jit import kernel
from streamts.operators.alerts.return_drift import (
    ReturnDrift,
    ReturnDriftResult,
    ReturnDriftState,
    detect_return_drift,
)


@kernel
def detect_volatility_drift(state: ReturnDriftState, x: Vector, out: ReturnDriftResult) -> int:
    return detect_return_drift(state, x, x, out)


class VolatilityDrift(ReturnDrift):
    """Fire when the volatility of a stream of returns changes by more than it usually varies.

    Volatility is the typical root mean square of the returns, per row. In a graph with bars of up
    to 15 minutes, it is compared with that of earlier days at the same time of day, and only a
    change by a factor of about 3 or more fires on the first day.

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
        On an alert, the volatility that was expected, and the volatility since the change.
    evidence : float
        The log of the evidence for a change over the log of its threshold, from 0 to 1. It is
        undefined during the warm-up, which restarts after an alert.

    Notes
    -----
    **Method.** `CorrelationDrift` uses the same one.

    - Returns are grouped into blocks of at least 16 nonzero returns and, with bars, at least a
      minute. Each block gives one level: the logarithm of its root mean square, or the arcsine of
      its correlation.
    - With bars of up to 15 minutes, the expected level is that of about the last 7 days at the same
      time of day, in up to 48 slots. Otherwise, and on the first day, it is the mean of about the
      last 64 blocks.
    - A tolerance covers the persistent variation so far and the slope of the daily cycle. It starts
      at a factor of 2.5 in volatility, or 0.35 in the arcsine, and that minimum shrinks with each
      day observed.
    - A CUSUM e-detector for each direction sums the excess over the tolerance. Scores are clipped
      and are discounted by their autocorrelation, so one outlier or one volatility cluster does not
      fire it.
    - The warm-up is 19 blocks, and an alert resets all estimates.

    `false_alarm_every` is a bound for independent, light-tailed block levels with known moments.
    For clustered returns it is an empirical calibration.

    **Limits.** Real volatility varies by a factor of 2 between days, so a doubling usually does not
    fire; use `Threshold` for a fixed level. A drift that is slow relative to the memory of the
    expected level does not fire either. Arrays, tick streams and session calendars have no 24-hour
    cycle of rows, so there the daily cycle counts as variation. That lowers the sensitivity, and
    intraday volatility can exceed the false-alarm rate.

    **Measurements.** ``python -m benchmarks.studies.drift DATA_DIRECTORY`` prints the full tables.
    The real data is six pairs of crypto, FX and US equity feeds, of 1 to 19 days, after
    `OutlierFilter`. Each is run on bars of 1 s, 10 s, 1 min and 5 min, with held prices and with
    shared bars. The constants were tuned on simulations and on the first 10, 9 and 3 days of three
    pairs, and revised once on those days after a first run of the study.

    ============================================== ======= ========== ===========
    Alerts on unchanged data                       Allowed Volatility Correlation
    ============================================== ======= ========== ===========
    Real feeds, on bars                            11      0          0
    Real feeds, as arrays with no clock                    16         1
    Real feeds, 1,000 cold starts of one day       33      6          0
    Daily closes of BTC and ETH                            0          0
    Simulated Gaussian returns, 10 million rows    10      0          2
    Simulated t(3) returns, 10 million rows        10      1          0
    Simulated clustered t(5), 10 million rows      10      8          0
    Simulated daily cycles, 300 runs of 15 days    150     1          0
    ============================================== ======= ========== ===========

    For changes injected into four real pairs outside the tuning days, the median delay was 0.4 to
    2.3 hours for a factor of 4 in either direction on 1 s bars, and from 10.6 to over 24 hours on 1
    min bars. A doubling was detected within 24 hours in 17 of 80 trials. On simulated t(5) returns
    with no clock, the median delay was 311, 127 and 79 rows for factors of 1.5, 2 and 4.

    Examples
    --------
    >>> returns = np.random.default_rng(1).normal(size=4000)
    >>> returns[3000:] *= 2
    >>> drift = VolatilityDrift().update_many(returns)
    >>> drift.fired.nonzero()[0].tolist(), drift.new_value[drift.fired].round().tolist()
    ([3119], [2.0])
    """

    kernel = detect_volatility_drift
    min_tolerance, cycle_tolerance = 0.1, 0.9
    examples = ({"false_alarm_every": "1d"},)
    scale_free = "fired", "evidence"

    def example_inputs(self, prices: Matrix) -> Matrix:
        """Return a return stream that is 5 times as volatile in the last third, to fire."""
        returns = np.diff(prices, prepend=prices[:, :1])
        returns[:, returns.shape[1] * 2 // 3 :] *= 5
        return returns
