"""Conversion of a tick table to the peers' input format. The csp worker imports this module."""

import numpy as np
import pyarrow as pa

type SeriesByKey = dict[str, tuple[np.ndarray, np.ndarray]]


def split_by_key(ticks: pa.Table) -> SeriesByKey:
    """Return the values and the timestamps of each key in `ticks`."""
    keys = ticks["key"].combine_chunks().dictionary_encode()
    codes = keys.indices.to_numpy().astype(np.uint16)  # numpy uses radix sort for 16-bit integers
    order = np.argsort(codes, kind="stable")
    offsets = np.bincount(codes).cumsum()[:-1]
    values = np.split(ticks["value"].to_numpy()[order], offsets)
    times = np.split(ticks["time"].cast(pa.int64()).to_numpy()[order], offsets)
    return dict(zip(keys.dictionary.to_pylist(), zip(values, times, strict=True), strict=True))
