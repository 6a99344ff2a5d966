"""The pairs of a run of the pair monitor, and the price discovery among their symbols."""

import copy
import itertools
from collections.abc import Collection, Container

import numpy as np
import pyarrow as pa

from streamts.app.cli.views.venue_tracker import VenueTracker
from streamts.app.price_discovery import PriceDiscovery
from streamts.graph.arrow.schema import AlertRule
from streamts.graph.keyed.definition import PAIR_SEPARATOR
from streamts.kernels.arrays import Ints


class Market:
    """The symbols of each pair, and their prices for the estimate of price discovery.

    `rule` is that of the monitor's drift alert, which names its inputs and its bar length.
    """

    def __init__(self, rule: AlertRule) -> None:
        self.bar_length: int = rule.parameters["every"]
        first, second = rule.inputs
        names = first if first == second else ["/".join(first), "/".join(second)]
        self._input_names = names[0], names[-1]
        self.pairs: dict[str, tuple[str, str]] = {}
        """The symbols of each key that is still in the graph. A change replaces the dict."""
        self.discoveries: list[PriceDiscovery] = []
        self._tracker = VenueTracker([], self.bar_length)
        self._tracked_keys: list[str] = []
        self._pair_indices = np.zeros(1, np.int64)  # as `VenueTracker` counts them, by key ID

    def update_pairs(self, keys: Collection[str], members: Container[str]) -> None:
        """Rebuild `pairs`, and track the largest group of pairs that share their first symbol.

        `keys` are all that have had a row, in order of ID. Those not in `members` are omitted.
        """
        current_keys = [key for key in keys if key in members]
        if current_keys == list(self.pairs) and len(keys) == self._pair_indices.size - 1:
            return
        self.pairs = {key: self._split_key(key) for key in current_keys}
        groups = itertools.groupby(sorted(current_keys), key=lambda key: self.pairs[key][0])
        tracked_keys = max((list(group) for _, group in groups), key=len, default=[])
        if tracked_keys != self._tracked_keys:
            pairs = [self.pairs[key] for key in tracked_keys]
            symbols = [a for a, _ in pairs[:1]] + [b for _, b in pairs]
            self._tracker, self._tracked_keys = VenueTracker(symbols, self.bar_length), tracked_keys
            self.discoveries = []
        indices = {key: index for index, key in enumerate(tracked_keys)}
        untracked = len(indices)  # also for the key ID -1
        self._pair_indices = np.array([*(indices.get(key, untracked) for key in keys), untracked])

    def add_prices(self, batch: pa.RecordBatch, key_ids: Ints) -> None:
        if self._tracked_keys:
            self._tracker.add_rows(batch, self._pair_indices[key_ids])

    def copy_tracker(self) -> VenueTracker:
        return copy.deepcopy(self._tracker)

    def _split_key(self, key: str) -> tuple[str, str]:
        a, separator, b = key.partition(PAIR_SEPARATOR)
        if separator:
            return a, b
        first, second = self._input_names
        return (f"{key} {first}", f"{key} {second}") if key else (first, second)
