"""The columns of the batch of ticks that the compiled loop is processing."""

import numpy as np

from streamts.kernels.arrays import Ints, Vector
from streamts.kernels.compiler.pointers import view_floats, view_words
from streamts.kernels.jit import inline_view
from streamts.kernels.record import Record


class TickBatch(Record):
    """`TickReader` sets the addresses. A missing value or field is NaN."""

    count: int
    times_address: int
    key_indices_address: int  # of each key's index in a `KeyTable`, or UNKNOWN
    values_address: int
    field_addresses: Ints


@inline_view
def view_times(ticks: TickBatch) -> Ints:
    return view_words(ticks.times_address, ticks.count)


@inline_view
def view_key_indices(ticks: TickBatch) -> Ints:
    return view_words(ticks.key_indices_address, ticks.count)


@inline_view
def view_values(ticks: TickBatch) -> Vector:
    return view_floats(ticks.values_address, ticks.count)


@inline_view
def view_field(ticks: TickBatch, field: int) -> Vector:
    return view_floats(ticks.field_addresses[np.uint64(field)], ticks.count)
