"""A web service that compares prices with a reference price "x", in FastAPI's event loop.

    pip install fastapi uvicorn
    python examples/fastapi_service.py                       # on a simulated market of x, y and z
    python examples/fastapi_service.py ws://localhost:9000   # or on {"time", "key", "value"} frames

    curl -X PUT localhost:8000/symbols/z    # adds a symbol, and DELETE removes it
    curl -X PUT localhost:8000/settings --json '{"threshold": 2.5, "volatility": true}'

GET /latest has the newest values, /alerts the recent alerts, /health the state of the feed, and
/metrics is for Prometheus. The --state directory holds the settings, the output rows and the
checkpoint. After a change of settings or a restart, every unchanged window is still warm.
"""

import argparse
import asyncio
import contextlib
import functools
import logging
import time
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

import streamts as st
from streamts.connectors import ParquetSink, WebSocket

REFERENCE = "x"
BAR_SECONDS = 0.1

logger = logging.getLogger("uvicorn")


class Settings(BaseModel):
    threshold: float = Field(2.0, gt=0, lt=100)  # of the spread, in standard deviations
    volatility: bool = False  # whether to output the symbol's volatility


def build_graph(settings: Settings) -> st.KeyedGraph:
    def define_outputs(reference, price):
        corr = st.RollingCorr(window=20)(*st.returns(reference, price))
        spread = st.RollingZScore(window=20)(reference.log() - price.log())
        alert = st.Alert(message="{symbols} have diverged: the spread's z-score is {spread:.1f}")
        outputs = {
            "corr": corr,
            "spread": spread,
            "diverged": alert(abs(spread) > settings.threshold, spread=spread, corr=corr),
        }
        if settings.volatility:
            outputs["volatility"] = st.RollingStd(window=20)(price.log_return())
        return outputs

    # The checkpoint keeps the pairs that are added later.
    return st.KeyedGraph(define_outputs, "100ms", lateness="100ms", pairs=[(REFERENCE, "y")])


async def simulate_market():
    """Yield simulated ticks in real time. Any async iterable of ticks is a source."""
    while True:
        for x, y in zip(*st.simulate.market(100_000, lag=0), strict=True):
            yield {"time": [time.time_ns()] * 3, "key": [*"xyz"], "value": [x, y, (x + y) / 2]}
            await asyncio.sleep(BAR_SECONDS / 2)


async def log_alerts(run: st.Run) -> None:
    async for alert in run.iterate_alerts():
        logger.warning("%s", alert.message)


class Service:
    """Holds the current run. A change of settings replaces it with one of the changed graph."""

    def __init__(self, create_source, state_directory: Path) -> None:
        self.create_source, self.directory = create_source, state_directory
        self.settings_path = state_directory / "settings.json"
        self.lock, self.exit_stack = asyncio.Lock(), contextlib.AsyncExitStack()

    def load_settings(self) -> Settings:
        is_saved = self.settings_path.exists()
        return Settings.model_validate_json(self.settings_path.read_text() if is_saved else "{}")

    async def start_run(self, settings: Settings) -> None:
        async with self.lock:
            await self.stop_run()
            run = build_graph(settings).stream(
                self.create_source(),
                sinks=ParquetSink(self.directory / "rows"),
                checkpoint=self.directory / "checkpoint",
            )
            self.run = await self.exit_stack.enter_async_context(run)
            logging_task = asyncio.create_task(log_alerts(run))
            self.exit_stack.push_async_callback(asyncio.wait, [logging_task])
            self.exit_stack.callback(run.stop)  # runs first, and ends that task
            self.settings_path.write_text(settings.model_dump_json())

    async def stop_run(self) -> None:
        await self.exit_stack.aclose()


def create_app(create_source, state_directory: Path) -> FastAPI:
    service = Service(create_source, state_directory)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI):
        await service.start_run(service.load_settings())
        try:
            yield
        finally:
            await service.stop_run()

    app = FastAPI(lifespan=lifespan)

    @app.put("/settings")
    async def put_settings(settings: Settings):
        await service.start_run(settings)
        return settings

    @app.put("/symbols/{symbol}")
    async def add_symbol(symbol: str):
        """If the source is an exchange's preset or MQTT, this also subscribes to the symbol."""
        return await change_members(st.KeyedGraph.add, symbol)

    @app.delete("/symbols/{symbol}")
    async def remove_symbol(symbol: str):
        return await change_members(st.KeyedGraph.remove, symbol)

    async def change_members(change, symbol: str) -> list[str]:
        async with service.lock:
            try:
                change(service.run.graph, (REFERENCE, symbol))
            except (KeyError, ValueError) as error:
                raise HTTPException(422, str(error)) from error
            return list(service.run.graph.members)

    @app.get("/latest")
    async def get_latest():
        return {pair: values.current for pair, values in service.run.latest.items()}

    @app.get("/alerts")
    async def get_alerts():
        return [alert.to_dict() for alert in service.run.recent_alerts]

    @app.get("/health")
    async def get_health():
        async with service.lock:
            if not service.run.is_running:
                raise HTTPException(503, "the run has stopped")
            stats = service.run.stats
        return {"ticks": stats.ticks, "late": stats.late, "silent": stats.silent}

    @app.get("/metrics", response_class=PlainTextResponse)
    def get_metrics():
        return service.run.metrics.text()

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", nargs="?", help="a websocket with the keys x, y and any others")
    parser.add_argument("--state", type=Path, default="pairs-state")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    create_source = functools.partial(WebSocket, options.url) if options.url else simulate_market
    uvicorn.run(create_app(create_source, options.state), host="127.0.0.1", port=options.port)
