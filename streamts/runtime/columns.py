"""Fast views of a batch's columns. None of them makes pyarrow import pandas."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamts.graph.arrow.schema import wrap_array
from streamts.graph.arrow.ticks import view_integers
from streamts.kernels.arrays import Ints


def get_times(batch: pa.RecordBatch) -> Ints:
    return view_integers(batch["time"])


def encode_keys(batch: pa.RecordBatch) -> tuple[list[str], Any]:
    """Return the distinct keys, and each row's index among them."""
    keys, indices = encode_key_column(batch)
    return keys.to_pylist(), indices


def encode_key_column(batch: pa.RecordBatch) -> tuple[pa.Array, Any]:
    """Like `encode_keys`, with the distinct keys as an Arrow array."""
    encoded = batch["key"].dictionary_encode()
    return encoded.dictionary, np.frombuffer(encoded.indices.buffers()[1], np.int32, len(batch))


def filter_rows(batch: pa.RecordBatch, mask: Any) -> pa.RecordBatch:
    if mask.all():
        return batch
    return batch.filter(wrap_array(pa.bool_(), len(batch), np.packbits(mask, bitorder="little")))
