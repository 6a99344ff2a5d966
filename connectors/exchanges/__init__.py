"""`WebSocket` presets for the public market data of five exchanges.

Notes
-----
**Ticks.** `side` is 1 if the buyer was the aggressor, and -1 otherwise. Sizes are in the base
asset, unless the preset says otherwise. A price that is not positive is invalid. A run decodes only
the fields that its graph reads, unless it records the ticks.

**Backfill.** After a reconnection, a restart or a jump in trade IDs, the source holds its live
ticks, fetches the missed trades, and yields both in time order. Fetched trades count in
`stats.backfilled`, and their `received` is the time of the fetch. Nothing is fetched for quotes,
for ticks that `overflow="drop_oldest"` discarded, or while event time is the receive time. All
sources of a process that have the same `rest_url` share one rate limit.

A disconnected source delays the other sources of a run for up to `backfill_timeout` plus
`idle_after`. If it is the only source, the run waits until it reconnects. If `capacity` live ticks
are held in addition to a full queue, reading pauses, and the fetch gets at most another 10 s.

**Backfill failures.** A rate-limit response pauses all requests for `Retry-After`. Without that
header, the pause is the limit's window for HTTP 429, 2 minutes for 418 and 10 minutes for 403. A
transient error gets 5 attempts. The fetch of a symbol ends on any other error, at the end of the
API's range, at 1,000,000 trades, or if it would exceed `backfill_timeout`. The trades fetched so
far are used, and the remainder counts in `stats.gaps`.

**History.** `history` fetches trades, not candles, within the same limits, and logs a warning if
the result is shorter than requested. It is fetched only by a run that starts without a checkpoint,
and entering the run waits for it. No trade is lost or repeated between the history and the live
ticks. If the run has its own `history` too, a key's ticks from that are used up to the key's first
fetched trade.

**Subscriptions.** Changes are sent within the venue's rate limit, and are stored in the checkpoint.
A rejected symbol is removed without interrupting the others. A key or symbol that is already in use
under another name raises `ValueError`. A symbol that is added during a run gets no history.

**Announced disconnects.** When Binance or OKX announces a disconnect, and 30 minutes before
Binance's 24-hour limit, a new connection opens before the old one closes. Ticks that arrive on both
count in `stats.duplicates`.
"""

from streamts.connectors.exchanges.binance import Binance
from streamts.connectors.exchanges.bybit import Bybit
from streamts.connectors.exchanges.coinbase import Coinbase
from streamts.connectors.exchanges.kraken import Kraken
from streamts.connectors.exchanges.okx import OKX

__all__ = ["OKX", "Binance", "Bybit", "Coinbase", "Kraken"]
