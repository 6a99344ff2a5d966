"""Messages about the use of differences, and about values that are skipped as bad prints."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.app.cli.messages import print_stderr
from streamts.app.formatting import format_list
from streamts.kernels.arrays import Ints

# A monitor with `log=True`, as in a checkpoint of version 1, has no `differences` column.
FIXED_LOG_HINT = (
    "; log returns stay in use, and a --checkpoint needs a new directory for differences"
)


class LevelNotices:
    """Reads the monitor's rows. `pairs_by_key` has the key "" for a graph of one pair."""

    def __init__(self, pairs_by_key: Mapping[str, tuple[str, str]], symbols: Sequence[str]) -> None:
        self._pairs_by_key, self._symbols = pairs_by_key, symbols
        self.keys_with_differences: set[str] = set()
        self._skipped_counts: Counter[str] = Counter()  # by symbol: bars with a skipped value
        self._skipped_counts_by_pair: Counter[tuple[str, str]] = Counter()
        self._rejected_counts = np.zeros(len(symbols), np.int64)
        self._pair_symbols = np.triu_indices(len(symbols), 1)  # [side][pair]

    def count_skipped_values(self) -> dict[str, int]:
        """Return the number of rejected or skipped values of each symbol that has any."""
        rejected = Counter(dict(zip(self._symbols, self._rejected_counts.tolist(), strict=True)))
        return rejected + self._skipped_counts

    def inspect_rows(self, batch: pa.RecordBatch, pair_indices: Ints) -> None:
        self._record_rejected_values(batch, pair_indices)
        if len(self.keys_with_differences) == len(self._pairs_by_key):
            return
        can_switch = "differences" in batch.schema.names
        for side, column in enumerate(("a_price", "b_price")):
            is_skipped = pc.less_equal(batch[column], 0)
            if can_switch:
                is_skipped = pc.and_not(is_skipped, batch["differences"])
            for key, count in _count_rows_by_key(batch, is_skipped).items():
                self._record_skipped_values(key, self._pairs_by_key[key][side], count, can_switch)
        if can_switch:
            keys = _count_rows_by_key(batch, batch["differences"]).keys()
            if new_keys := sorted(keys - self.keys_with_differences):
                self.keys_with_differences.update(new_keys)
                pairs = format_list([" / ".join(self._pairs_by_key[key]) for key in new_keys])
                print_stderr(
                    f"Using differences instead of log returns for {pairs}, "
                    "as for readings that can be zero or negative."
                )

    def _record_rejected_values(self, batch: pa.RecordBatch, pair_indices: Ints) -> None:
        counts, previous = self._rejected_counts, self._rejected_counts.copy()
        for column, symbols in zip(("a_rejected", "b_rejected"), self._pair_symbols, strict=True):
            np.maximum.at(counts, symbols[pair_indices], np.asarray(batch[column].fill_null(0)))
        for index in np.flatnonzero(counts > previous).tolist():
            if _reaches_next_power(previous[index], counts[index]):
                print_stderr(
                    f"warning: skipped {counts[index]:,} outlying value(s) of "
                    f"{self._symbols[index]!r} as bad prints"
                )

    def _record_skipped_values(self, key: str, symbol: str, count: int, can_switch: bool) -> None:
        self._skipped_counts_by_pair[key, symbol] += count
        previous = self._skipped_counts[symbol]
        total = max(previous, self._skipped_counts_by_pair[key, symbol])  # pairs share the symbol
        self._skipped_counts[symbol] = total
        if _reaches_next_power(previous, total):
            print_stderr(
                f"warning: skipped {total:,} zero or negative value(s) of {symbol!r} as bad prints"
                + FIXED_LOG_HINT * (not can_switch)
            )


def _reaches_next_power(previous: int, count: int) -> bool:
    """Return whether `count` has reached 1, 10, 100 and so on since `previous`."""
    return not previous or len(str(count)) > len(str(previous))


def _count_rows_by_key(batch: pa.RecordBatch, mask: pa.BooleanArray) -> dict[str, int]:
    if not mask.true_count:
        return {}
    if "key" not in batch.schema.names:
        return {"": mask.true_count}
    counts = pc.value_counts(batch["key"].filter(mask)).to_pylist()
    return {entry["values"]: entry["counts"] for entry in counts}
