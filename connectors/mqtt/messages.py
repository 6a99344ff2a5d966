"""Decoded MQTT messages, and their conversion to an Arrow batch."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamts.connectors.mqtt.acknowledgements import PendingAck
from streamts.connectors.mqtt.payloads import Tick
from streamts.connectors.tick_fields import wrap_nullable
from streamts.graph.arrow.schema import TIME_TYPE, wrap_array
from streamts.graph.arrow.ticks import build_string_array


class DecodedMessage(NamedTuple):
    """One chunk of the tick queue. A message is acknowledged as a unit, so it is never split."""

    receive_time: int
    ticks: list[Tick]
    ack: PendingAck | None  # None for QoS 0


def build_batch(
    messages: list[DecodedMessage], schema: pa.Schema, uses_receipt_time: bool
) -> pa.RecordBatch | None:
    """Return the ticks of `messages` with their receive times, or None if there are no ticks."""
    if not (ticks := [tick for message in messages for tick in message.ticks]):
        return None
    times, keys, *numbers = zip(*ticks, strict=True)
    receive_times = [message.receive_time for message in messages for _ in message.ticks]
    time, received = (
        wrap_array(TIME_TYPE, len(ticks), np.array(column, np.int64))
        for column in (times, receive_times)
    )
    value, *fields = (wrap_nullable(np.array(column)) for column in numbers)
    time = received if uses_receipt_time else time
    columns = [time, build_string_array(keys), value, received, *fields]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
