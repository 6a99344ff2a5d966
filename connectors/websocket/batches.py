"""Conversion of a source's queued rows to Arrow batches, without duplicates."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamts.connectors.tick_fields import build_schema
from streamts.connectors.websocket.decoder import FrameDecoder
from streamts.connectors.websocket.deduplicator import Deduplicator
from streamts.connectors.websocket.keys import SymbolTable
from streamts.connectors.websocket.tick_matrix import TIME, transpose_ticks
from streamts.durations import SECOND
from streamts.graph.arrow.batch_writer import BatchWriter
from streamts.graph.arrow.key_table import KeyTable
from streamts.kernels.arrays import IntMatrix
from streamts.operators.fields import Field
from streamts.runtime.protocols import Source

logger = logging.getLogger("streamts")

RECEIVED_COLUMN = 3  # after the time, the key and the value


class TickWriter:
    """Converts a tick matrix to a batch of `build_schema(field_names)`, with a null for NaN."""

    def __init__(self, symbol_table: SymbolTable, field_names: Sequence[str]) -> None:
        self._key_names, self._keys = symbol_table.key_names, KeyTable([])
        number, time = Field("number"), Field("time", "time")  # type: ignore[arg-type]
        fields = [number, time, *[number] * len(field_names)]
        self._writer = BatchWriter(build_schema(field_names), fields, is_keyed=True)
        self.lag = 0.0
        """The seconds from the timestamp of the last tick to its receipt."""

    def write_batch(self, rows: IntMatrix, uses_receipt_time: bool) -> pa.RecordBatch | None:
        """Return the ticks among `rows`, or None if there are none."""
        columns = np.empty((rows.shape[1] - TIME, len(rows)), np.int64)
        if not (count := transpose_ticks.entry(rows, columns)):
            return None
        self.lag = (columns.item(RECEIVED_COLUMN, count - 1) - columns.item(0, count - 1)) / SECOND
        if uses_receipt_time:
            columns[0] = columns[RECEIVED_COLUMN]
        if len(self._keys.keys) < len(self._key_names):
            self._keys.extend(self._key_names[len(self._keys.keys) :])
        return self._writer.write_batch(np.frombuffer(columns), len(rows), count, self._keys)


class BatchBuilder:
    """Builds the batches of `source`, and updates its counters."""

    def __init__(
        self,
        source: Source,
        decoder: FrameDecoder,
        deduplicator: Deduplicator,
        is_clock_fixed: bool,
    ) -> None:
        self._source, self._decoder, self._deduplicator = source, decoder, deduplicator
        self._table, self._is_clock_fixed = decoder.options.symbol_table, is_clock_fixed
        self._writer = TickWriter(self._table, decoder.field_names)

    def build_batch(self, rows: IntMatrix, stops_at_gap: bool) -> tuple[pa.RecordBatch | None, int]:
        """Return the new ticks in `rows`, if any, and the number of rows that were processed."""
        source, stats, decoder = self._source, self._source.stats, self._decoder
        duplicate_count, gap_count, row_count = self._deduplicator.mark_duplicates(
            rows, len(self._table.key_names), stops_at_gap
        )
        stats.duplicates += duplicate_count
        stats.gaps += gap_count
        if decoder.has_untimed_ticks and not (source.uses_receipt_time or self._is_clock_fixed):
            logger.info("%s: a tick has no time, so all ticks get their receive time", source.name)
            source.uses_receipt_time = True
        batch = self._writer.write_batch(rows[:row_count], source.uses_receipt_time)
        if batch is not None:
            stats.ticks += len(batch)
            stats.lag = self._writer.lag if decoder.has_timestamps else 0.0
        return batch, row_count
