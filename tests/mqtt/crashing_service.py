"""A service that kills itself: `python crashing_service.py URL DIRECTORY CRASH_POINT`."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import streamts as st
from streamts.connectors import MQTT


class CrashingSource(MQTT):
    def position(self):
        self.crash_if_selected("yielded")  # before the batch is in the write-ahead log
        return super().position()

    def acknowledge(self):
        self.crash_if_selected("logged")  # before the batch is acknowledged
        super().acknowledge()

    def crash_if_selected(self, crash_point):
        if crash_point == sys.argv[3] and self.stats.ticks > 300:
            os.kill(os.getpid(), signal.SIGKILL)


async def main(url, directory):
    graph = st.Graph(every="1s", idle_after="1h")
    graph.output(level=graph.input("s/a"))
    source = CrashingSource(url, "s/#", time="t", value="v", client_id="service")
    options = {"checkpoint": directory / "state", "record": directory / "ticks"}
    async with graph.stream(source, checkpoint_every="20ms", **options) as run:
        async for _ in run:
            if run.latest["level"] < 0:
                break
    print(graph.stats.ticks, graph.stats.late, source.stats.duplicates)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
