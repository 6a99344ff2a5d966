"""The websocket source resumes from the position that version 1 stored."""

from streamts.connectors import Binance
from streamts.connectors.replay import replay
from tests.alerts.helpers import run_async
from tests.formats import connector_cases as cases


@run_async
async def test_websocket_position_deduplicates_stored_ids():
    async with replay(cases.build_trade_frames(7)) as server:
        symbols = dict(reversed(cases.SYMBOLS.items()))  # positions must not depend on key order
        source = Binance(symbols, url=server.url, reconnect=False)
        source.resume(cases.load_position("websocket"))
        ticks = [tick async for batch in source for tick in batch.to_pylist()]
    assert [(tick["key"], tick["value"]) for tick in ticks] == [("bitcoin", 6), ("ether", 6)]
    assert (source.stats.duplicates, source.stats.gaps) == (10, 0)
