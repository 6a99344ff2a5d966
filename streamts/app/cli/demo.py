"""The `demo` command: the pair monitor on simulated venues, served on a loopback websocket."""

import asyncio
import functools
import itertools
import json
import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamts import simulate
from streamts.app.cli.compile_listener import announce_compilation
from streamts.app.cli.messages import print_stderr
from streamts.app.cli.options import ServiceOptions
from streamts.app.cli.process import write_or_stop
from streamts.app.cli.session import CommandSession
from streamts.app.cli.views.ranking import RankingView
from streamts.connectors.replay import TimedFrame, replay
from streamts.connectors.websocket import WebSocket
from streamts.durations import SECOND
from streamts.monitor import pair_outputs
from streamts.runtime.alerts.lead_sentences import describe_lead
from streamts.runtime.columns import get_times
from streamts.runtime.graphs import KeyedGraph
from streamts.time_format import format_bar_timestamp

VENUES = "SIM-A", "SIM-B", "SIM-C"
BAR_MS = 5
# How far each venue's price is behind the efficient price, before and after the drift.
OLD_DELAYS_MS, NEW_DELAYS_MS = (0, 30, 15), (0, 80, 15)
DRIFT_START, OUTAGE_START, OUTAGE_END = 0.4, 0.62, 0.85  # fractions of the duration
OUTAGE_VENUE = "SIM-C"
TICK_PROBABILITIES = 0.4, 0.3, 0.3  # per millisecond
INITIAL_PRICE, STEP_SIZE, NOISE_SIZE = 64_000, 0.5, 0.3
MIN_IDLE_MS, MAX_IDLE_MS = 250, 750


@announce_compilation()
def run_demo(seconds: int, speed: float, service_options: ServiceOptions) -> None:
    session = CommandSession(service_options)
    session.prints_json = False
    print_stderr(
        f"Three simulated venues, for {seconds / speed:g} s: {VENUES[0]} leads {VENUES[2]} by "
        f"{OLD_DELAYS_MS[2]} ms and {VENUES[1]} by {OLD_DELAYS_MS[1]} ms. Then {VENUES[1]} falls "
        f"{NEW_DELAYS_MS[1]} ms behind, and {OUTAGE_VENUE} has an outage."
    )
    pairs = list(itertools.combinations(VENUES, 2))
    idle_ms = max(MAX_IDLE_MS // speed, MIN_IDLE_MS) if speed > 1 else MAX_IDLE_MS
    graph = KeyedGraph(
        functools.partial(pair_outputs, pairs=len(pairs), window="4s"),
        f"{BAR_MS}ms",
        lateness="50ms",
        idle_after=f"{idle_ms:.0f}ms",
        pairs=pairs,
    )
    graph.compile()
    asyncio.run(_stream_market(session, graph, 1000 * seconds, speed))
    for path in service_options.output or ():
        print_stderr(f"The rows are in {path}.")
    print_stderr("For a real market: streamts watch binance BTCUSDT ETHUSDT")


async def _stream_market(
    session: CommandSession, graph: KeyedGraph, duration_ms: int, speed: float
) -> None:
    view = RankingView(graph, VENUES) if session.shows_table else PlainTextView(graph, session)
    async with replay(_generate_frames(duration_ms), speed) as server:
        source = WebSocket(server.url, name="the simulated market", reconnect=False)
        await session.stream_graph(graph, [source], view)


def _generate_frames(duration_ms: int) -> Iterator[TimedFrame]:
    """Each venue quotes one random walk, with its own delay and noise, at random times."""
    rng, margin = np.random.default_rng(1), max(NEW_DELAYS_MS)
    efficient = simulate.random_walk(
        duration_ms + margin, start=INITIAL_PRICE, sigma=STEP_SIZE, seed=rng
    )
    offsets = np.arange(duration_ms)[:, None]
    delays = np.where(offsets < DRIFT_START * duration_ms, OLD_DELAYS_MS, NEW_DELAYS_MS)
    prices = efficient[offsets + margin - delays] + rng.normal(0, NOISE_SIZE, delays.shape)
    has_tick = rng.random(delays.shape) < TICK_PROBABILITIES
    outage = slice(round(OUTAGE_START * duration_ms), round(OUTAGE_END * duration_ms))
    has_tick[outage, VENUES.index(OUTAGE_VENUE)] = False
    start_ms = int(time.time()) * 1000
    for offset, venue in zip(*np.nonzero(has_tick), strict=True):
        timestamp_ms, price = start_ms + int(offset), round(float(prices[offset, venue]), 2)
        tick = {"time": timestamp_ms, "key": VENUES[venue], "value": price}
        yield timestamp_ms / 1000, json.dumps(tick)


class PlainTextView(RankingView):
    """Prints the alerts, and a line per simulated second at most, if stdout is not a terminal."""

    def __init__(self, graph: KeyedGraph, session: CommandSession) -> None:
        super().__init__(graph, VENUES)
        self._session, self._printed_second = session, 0

    async def write(self, batch: pa.RecordBatch) -> None:
        await super().write(batch)
        second = int(get_times(batch).max()) // SECOND
        if second > self._printed_second:
            self._printed_second = second
            leads = [
                describe_lead(pair.first, pair.second, abs(pair.row["lead_seconds"]))
                for pair in self._evaluate_pairs()
                if pair.has_leader
            ]
            summary = "; ".join(sorted(leads)) or "Too few price moves to tell who leads"
            self._print_line(f"{format_bar_timestamp(second * SECOND, SECOND)}  {summary}")

    def print_alert(self, time_label: str, message: str) -> None:
        self._print_line(f"{time_label}  ALERT  {message}")

    def _print_line(self, line: str) -> None:
        write_or_stop(f"{line}\n".encode(), self._session.request_stop)
