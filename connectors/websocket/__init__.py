"""The websocket source.

Data flows through client -> frame_buffer -> decoder -> tick queue -> deduplicator -> Arrow. The
reader opens and replaces sessions, and drives the stages up to the queue.

Notes
-----
**Paths.** Segments are joined by dots. A number indexes an array, and `*` matches every item, which
gives one tick per item: `"data.*.price"`, or `"*.2"` for `[[time, key, price], ...]`. The `*` may
be omitted before a name, but decoding is faster with it. A list for `value` gives the series
`key/path` for each path.

**Invalid messages.** A message is ignored if it fails `where`, or if there is no `where` and it has
neither a value nor a field. Invalid JSON, JSON that is nested deeper than 64 levels, an exception
in `parse`, and a tick with an invalid time, key, value or ID are skipped and counted in
`stats.errors`. A key has at most 1,024 characters. A message larger than `max_size` causes a
reconnection. If no tick arrives within 100 messages or 5 seconds, a warning shows the expected and
the received paths.

**Fields.** A field may have any name except `time`, `key`, `received` and `delay`. Booleans become
1 and 0. An absent field, `null`, `""` and `"nan"` are missing values. Any other text that is not a
number is also missing, and counts in `stats.errors`. If `value` is omitted and `fields` has `bid`
and `ask` but neither `size` nor `side`, the value is the mid. `fields` cannot be combined with
`parse`.

**Timestamps.** A timestamp is an epoch number or RFC 3339 text. Text without an offset is in the
graph's `tz`, or in UTC. An ambiguous local time resolves to the occurrence that continues its key's
timestamps. If `clock` is not set, the first tick without a timestamp switches the whole source to
receive times, as does `prefer_receipt_time()`.

**Failures.** Network errors, idle timeouts, HTTP 408, 418, 425, 429 and 5xx, and a venue's
transient errors are always retried. Any other HTTP status and an untrusted certificate raise
`FeedError` before the first message, as do a rejected subscription and close code 1008 before the
first tick. Later they are retried, like an `OSError` or `httpx.HTTPError` from `subscribe`.
A `Retry-After` of up to an hour is added to the backoff delay. The delay resets after a connection
that received messages and lasted for `Backoff.longest`. While the source retries, `failure` holds
the cause. The connection is still read after an error message, because the error may concern only
one symbol.

**Duplicates and gaps.** With `id`, repeated ticks are dropped and counted in `stats.duplicates`,
also across a restart. The source retains 2,048 IDs. Beyond those, a tick is a duplicate if its ID
is not a new maximum and it is as old as the evicted ticks. `stats.gaps` counts jumps in consecutive
IDs or, without consecutive IDs, each lost connection that had received ticks.

**Backpressure.** When `capacity` ticks are queued, the source stops reading and does not time out.
It answers protocol pings until another 512 KiB or 4,096 messages have arrived, but does not call
`reply`, so the server may disconnect it.

**Secrets and proxies.** Logs, errors and alerts show only the scheme, host and port of a URL, and
tokens in a server's messages are redacted. Redirects are not followed, because they would send the
headers to another host. `wss_proxy`, `https_proxy` and `no_proxy` apply to all addresses except
loopback. Compression is not negotiated.

**Without a graph**, iteration yields Arrow batches of `time`, `key`, `value`, `received` and the
fields. To close the socket when a loop ends early, use `contextlib.aclosing(aiter(source))`.
"""

from streamts.connectors.websocket.errors import FeedError
from streamts.connectors.websocket.source import WebSocket

__all__ = ["FeedError", "WebSocket"]
