"""OHLCV, VWAP, spread, trade imbalance and the basis, from recorded Binance trades and quotes.

    python examples/binance_basis.py spot-frames.gz futures-frames.gz bars.csv

It writes a row per second, and prints an alert when the basis becomes unusual, and when that ends.
"""

import asyncio
import sys

import streamts as st
from streamts.connectors import Binance, CSVSink
from streamts.connectors.replay import replay

graph = st.Graph(every="1s")
spot, perp = graph.input_ticks("spot"), graph.input_ticks("perp")
spot_mid, perp_mid = (((ticks["bid"] + ticks["ask"]) / 2).last().hold() for ticks in (spot, perp))
basis = (perp_mid / spot_mid - 1) * 10_000  # in basis points
alert = st.Alert(message="the basis is {bp:.2f} bp")
graph.output(
    bar=st.OHLCV()(perp),
    spread=(perp["ask"] - perp["bid"]).mean(),
    imbalance=(perp["size"] * perp["side"]).sum() / perp["size"].sum(),
    basis=basis,
    unusual=alert(abs(st.RollingZScore("1min")(basis)) > 3, bp=basis),
)


async def main(spot_path: str, futures_path: str, output_path: str) -> None:
    options = {"trades": True, "quotes": True, "reconnect": False}
    async with replay(spot_path) as spot_server, replay(futures_path) as futures_server:
        spot_feed = Binance({"spot": "BTCUSDT"}, spot_server.url, **options)
        perp_feed = Binance({"perp": "BTCUSDT"}, futures_server.url, market="futures", **options)
        async with graph.stream(spot_feed, perp_feed, sinks=CSVSink(output_path)) as run:
            async for event in run.iterate_alerts():
                print(event.to_dict()["time"], event.state, event.message)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
