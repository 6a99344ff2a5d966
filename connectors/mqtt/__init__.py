"""The MQTT source and sink. Both require an extra: pip install 'streamts[mqtt]'.

Notes
-----
**Protocol.** Both use MQTT 3.1.1, or 5.0 or 3.1 if the broker rejects that version. On Windows, run
them with `asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)`. The extra installs aiomqtt; its
predecessor asyncio-mqtt does not work with paho-mqtt 2.

**Payloads.** Paths, fields and timestamps are read as by `WebSocket`, and a name in a path may
contain dots. A bare `nan`, `inf` or `ovf` is a missing value. An invalid reading counts in
`stats.errors`, and the payload's other readings are kept. An invalid or oversized payload is
acknowledged, skipped and counted there too. It is received in full first, so also set a limit at
the broker, such as Mosquitto's `message_size_limit`. Retained messages are skipped and counted in
`stats.retained`. With `time` or `parse`, each key has its own clock.

**Delivery.** With QoS 1, a redelivered message is recognized by its packet ID, topic and payload,
also after a crash, and counts in `stats.duplicates`. A reading that a device publishes twice gives
two ticks. Without `client_id` and without a checkpoint, the session is removed on closing.

**Failures.** At the start, a rejected login or subscription raises `PermissionError`, and an
invalid certificate raises `ConnectionError`. Once the source has subscribed, it retries them with a
feed alert. The graph waits for the backlog of a disconnected source, unless `qos` is 0. Two clients
with one `client_id` disconnect each other, and the alert names that cause.

**Gaps.** MQTT does not report dropped messages. The source counts a gap in `stats.gaps` if:

- the session is gone on reconnecting, or `qos` is 0;
- the broker's sequential packet IDs skip. After a backlog, the source briefly subscribes to
  `$SYS/broker/version` to read the next ID;
- no further ID is available and a backlog has exactly 1,000 messages, Mosquitto's default limit;
- the backlog of an outage longer than 1 s has only receive times.

Other overflows are not detected on a broker that does not number its dropped messages.

**Overlapping filters.** A broker may send one copy of a message per matching filter, so the source
subscribes to disjoint filters: `plant/+/#` for `["plant/+/heat", "plant/1/#"]`. Messages that match
none of `topics` count in `stats.unmatched`. If the broker rejects the wider filter, the source logs
a warning and subscribes to the given ones.

**Stale filters.** A session keeps its filters after `topics` changes. The source removes those that
its checkpoint lists. Without a checkpoint, it infers them from a topic that matches none of
`topics`, or whose first message arrives twice in a row, and counts the copy as a duplicate.
"""

from streamts.connectors.mqtt.sink import MQTTSink
from streamts.connectors.mqtt.source import MQTT

__all__ = ["MQTT", "MQTTSink"]
