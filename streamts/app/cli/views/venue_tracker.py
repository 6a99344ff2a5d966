"""Price discovery among the watched symbols, from the latest prices in the monitor's rows."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from streamts.app.price_discovery import PriceDiscovery, PriceSeries, estimate_price_discovery
from streamts.kernels.arrays import Ints
from streamts.runtime.columns import get_times

CAPACITY = 1 << 20  # prices, of all symbols together
MAX_BARS = 1_000_000
REFRESH_INTERVAL = 10.0  # seconds
PRICE_RECORD = np.dtype([("symbol", np.int64), ("time", np.int64), ("price", np.float64)])


class VenueTracker:
    """Retains the latest prices. The pairs are in the order of `itertools.combinations`."""

    def __init__(self, symbols: Sequence[str], bar_length: int) -> None:
        self._symbols, self._bar_length = symbols, bar_length
        self._records, self._record_count = np.empty(CAPACITY, PRICE_RECORD), 0
        self._results: list[PriceDiscovery] = []
        self._pending: Future[list[PriceDiscovery]] | None = None
        self._refresh_time = time.monotonic() + REFRESH_INTERVAL

    def add_rows(self, batch: pa.RecordBatch, pair_indices: Ints) -> None:
        # The first pairs are those of symbol 0 with each other one, so they hold every price.
        for side, column, pair_count in (0, "a_price", 1), (1, "b_price", len(self._symbols) - 1):
            prices = np.asarray(batch[column])
            rows = np.flatnonzero((pair_indices < pair_count) & (prices > 0))[-CAPACITY:]
            slots = (self._record_count + np.arange(rows.size)) % CAPACITY
            self._records["symbol"][slots] = pair_indices[rows] + side
            self._records["time"][slots] = get_times(batch)[rows]
            self._records["price"][slots] = prices[rows]
            self._record_count += rows.size

    def estimate_shares(self) -> list[PriceDiscovery]:
        return self._estimate_from_records(self._records[: self._record_count])

    def poll_shares(self) -> list[PriceDiscovery]:
        """Return the latest estimate. A thread refreshes it, so that the run does not wait."""
        if self._pending and self._pending.done():
            self._results, self._pending = self._pending.result(), None
            self._refresh_time = time.monotonic() + REFRESH_INTERVAL
        if not self._pending and time.monotonic() >= self._refresh_time:
            pool, records = ThreadPoolExecutor(1), self._records[: self._record_count].copy()
            self._pending = pool.submit(self._estimate_from_records, records)
            pool.shutdown(wait=False)
        return self._results

    def _estimate_from_records(self, records: np.ndarray) -> list[PriceDiscovery]:
        times = records["time"]
        start = int(times.max(initial=0)) - MAX_BARS * self._bar_length
        records = records[times >= start]
        records = records[np.lexsort((records["time"], records["symbol"]))]
        groups = np.split(records, records["symbol"].searchsorted(range(1, len(self._symbols))))
        series = {
            name: PriceSeries(group["time"].copy(), group["price"].copy())
            for name, group in zip(self._symbols, groups, strict=True)
        }
        return estimate_price_discovery(series, self._bar_length)
