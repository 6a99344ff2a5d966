"""The statistics that the moving moments compute."""

import enum

from streamts.kernels.coverage import MIN_CORRELATION_ROWS


class Statistic(enum.IntEnum):
    """A statistic of one or two series. Snapshots of tick streams store the names."""

    MEAN = enum.auto()
    VARIANCE = enum.auto()
    STD = enum.auto()
    ZSCORE = enum.auto()
    COVARIANCE = enum.auto()
    CORRELATION = enum.auto()
    REGRESSION = enum.auto()
    SUM = enum.auto()

    @property
    def series_count(self) -> int:
        is_bivariate = self in (Statistic.COVARIANCE, Statistic.CORRELATION, Statistic.REGRESSION)
        return 2 if is_bivariate else 1

    def get_default_periods(self, ddof: int) -> int:
        """Return the minimum number of observations in a window, if `min_periods` is not set."""
        is_fit = self in (Statistic.CORRELATION, Statistic.REGRESSION)
        return MIN_CORRELATION_ROWS if is_fit else ddof + 1
