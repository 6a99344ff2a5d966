"""How often each symbol of a pair has led during a run, and by how much, in bounded memory."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamts.kernels.arrays import Ints

# The bins of a lead's magnitude are logarithmic, from a microsecond to 30 years.
BINS_PER_DECADE, MIN_EXPONENT, MAX_EXPONENT = 40, -6, 9
BIN_COUNT = BINS_PER_DECADE * (MAX_EXPONENT - MIN_EXPONENT)
NO_LEADER, A_LEADS, B_LEADS = range(3)  # `lead_leader`, which is 0, 1 or -1, modulo 3


class LeadSummary(NamedTuple):
    """The related rows of one kind: those that name `a`, `b` or neither as the leader."""

    fraction: float  # of the rows that have an estimate
    median_seconds: float  # of the lead's magnitude


class LeadHistory:
    def __init__(self, pair_count: int) -> None:
        self._row_counts = np.zeros(pair_count)
        self._counts, self._sums = np.zeros((2, pair_count, 3, BIN_COUNT))

    def add_rows(self, batch: pa.RecordBatch, pair_indices: Ints) -> None:
        seconds = np.asarray(batch["lead_seconds"])
        np.add.at(self._row_counts, pair_indices[~np.isnan(seconds)], 1.0)
        rows = np.flatnonzero(np.asarray(batch["lead_significant"].fill_null(False)))
        kinds = np.asarray(batch["lead_leader"].fill_null(0))[rows] % 3
        magnitudes = abs(seconds[rows])
        exponents = np.log10(magnitudes.clip(10.0**MIN_EXPONENT)) - MIN_EXPONENT
        bins = np.minimum(exponents * BINS_PER_DECADE, BIN_COUNT - 1).astype(np.int64)
        cells = np.ravel_multi_index((pair_indices[rows], kinds, bins), self._counts.shape)
        np.add.at(self._counts.ravel(), cells, 1.0)
        np.add.at(self._sums.ravel(), cells, magnitudes)

    def summarize_rows(self, pair_index: int, kind: int) -> LeadSummary:
        """The median is the mean of its bin, which is 6% wide."""
        counts, sums = self._counts[pair_index, kind], self._sums[pair_index, kind]
        if not (total := counts.sum()):
            return LeadSummary(0.0, 0.0)
        median_bin = counts.cumsum().searchsorted(total / 2)
        return LeadSummary(
            total / self._row_counts[pair_index], sums[median_bin] / counts[median_bin]
        )
