"""Logs a warning when the sources' keys do not match the graph's inputs, as after a typo."""

import logging
import reprlib
from collections.abc import Collection, Sequence

import pyarrow as pa

from streamts.runtime.routing.log_entries import Origin
from streamts.runtime.routing.router import get_declared_owners

logger = logging.getLogger("streamts")

MIN_UNMATCHED_TICKS = 100


class KeyMismatchDetector:
    def __init__(self, inputs: Collection[str] | None, origins: Sequence[Origin]) -> None:
        self._inputs, self._origins = list(inputs or ()), origins
        self._unmatched = dict.fromkeys(range(len(origins)), 0) if inputs else {}
        """The tick count of each source that has yielded no input key yet."""
        declared = get_declared_owners(origins)
        undeclared = [key for key in self._inputs if key not in declared]
        if undeclared and all(origin.keys is not None for origin in origins):
            self._unmatched.clear()
            names = map(reprlib.repr, (undeclared, list(declared)))
            logger.warning("no source yields the inputs %s; their keys are %s", *names)

    def check_batch(self, source: int, batch: pa.RecordBatch) -> None:
        if source not in self._unmatched:
            return
        count = self._unmatched.pop(source) + len(batch)
        keys = batch["key"].unique().to_pylist()
        if not set(keys).isdisjoint(self._inputs):
            return
        if count < MIN_UNMATCHED_TICKS:
            self._unmatched[source] = count
            return
        logger.warning(
            "none of the first %d ticks of %s belongs to an input: it has keys such as %s, not %s",
            count,
            self._origins[source].name,
            reprlib.repr(keys),
            reprlib.repr(self._inputs),
        )
