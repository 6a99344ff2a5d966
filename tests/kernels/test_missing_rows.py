"""The SIMD removal and reinsertion of missing rows, compared with numpy indexing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamts.kernels.arrays import Bytes, Vector
from streamts.kernels.compiler.missing_rows import (
    clear_missing_bits,
    compress_rows,
    count_set_bits,
    expand_rows,
)
from streamts.kernels.jit import jit_entry


@jit_entry
def compress_and_expand(
    column: Vector, width: int, bitmap: Bytes, compressed: Vector, expanded: Vector
) -> tuple[int, bool]:
    is_only_nan = clear_missing_bits(column, width, bitmap)
    compress_rows(column, width, bitmap, compressed)
    compress_rows(column, width, bitmap, expanded)
    expand_rows(expanded[: column.size], width, bitmap, count_set_bits(bitmap))
    return count_set_bits(bitmap), is_only_nan


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("missing_values", [[np.nan], [np.nan, np.inf, -1e141]])
def test_every_missing_pattern_is_compressed_and_expanded(width, missing_values):
    rng = np.random.default_rng(width)
    patterns = np.unpackbits(np.arange(256, dtype=np.uint8)).astype(bool)
    for rows in 1, 13, 2043, 2048:
        values, is_complete = rng.normal(size=(rows, width)), patterns[-rows:]
        invalid = rng.choice(missing_values, (~is_complete).sum())
        values[~is_complete, rng.integers(width, size=invalid.size)] = invalid
        bitmap = np.packbits(np.ones(rows, bool), bitorder="little")
        compressed, expanded = np.zeros((2, bitmap.size * 8, width))
        count, is_only_nan = compress_and_expand(
            values.ravel(), width, bitmap, compressed.ravel(), expanded.ravel()
        )
        assert is_only_nan == np.isnan(invalid).all()
        assert_array_equal(compressed[:count], values[is_complete])
        assert_array_equal(expanded[:rows], np.where(is_complete[:, None], values, np.nan))
