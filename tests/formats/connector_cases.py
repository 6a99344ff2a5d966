"""Write the connectors' stored positions: `python -m tests.formats.connector_cases DIRECTORY`.

The fixtures of a released format are never rewritten. This script uses only the public API, so it
runs on every release. All data is simulated.
"""

import asyncio
import contextlib
import json
import socket
import sys
import tempfile
from pathlib import Path

import pyarrow as pa

from streamts.connectors import MQTT, Binance, MQTTSink, Webhook
from streamts.connectors.replay import replay
from tests.mqtt.mosquitto import Mosquitto

START_SECONDS = 1_700_000_000
SYMBOLS = {"bitcoin": "BTCUSDT", "ether": "ETHUSDT"}
SCHEMA = pa.schema({"time": pa.timestamp("ns", "UTC"), "key": pa.string(), "level": pa.float64()})


def load_position(name):
    path = Path(__file__).parent.parent / "fixtures/v1/connectors" / f"{name}.json"
    return json.loads(path.read_text())


def build_trade_frames(stop):
    """Return Binance trades with IDs and prices from 1 to `stop` - 1, for each symbol."""
    return [
        json.dumps({"e": "trade", "s": symbol, "t": i, "p": str(i), "T": START_SECONDS + i // 2})
        for i in range(1, stop)
        for symbol in SYMBOLS.values()
    ]


def build_rows(keys, levels):
    times = [(START_SECONDS + i) * 10**9 for i in range(len(keys))]
    return pa.record_batch([times, keys, levels], schema=SCHEMA)


async def receive_mqtt_values(source, broker, payloads, count):
    """Publish `payloads` once `source` has subscribed, and return its first `count` values."""

    async def publish_payloads():
        while not source.is_current:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        await asyncio.to_thread(broker.publish, [("s/a", str(payload)) for payload in payloads])

    values = []
    async with asyncio.timeout(30), contextlib.aclosing(aiter(source)) as batches:
        publisher = asyncio.create_task(publish_payloads())
        while len(values) < count:
            values += (await anext(batches))["value"].to_pylist()
        await publisher
        return values, source.position()


async def record_websocket_position():
    async with replay(build_trade_frames(6)) as server:
        source = Binance(SYMBOLS, url=server.url, reconnect=False)
        async for _ in source:
            pass
    return source.position()


async def record_mqtt_position(broker, client_id=None):
    """Return the position after five messages that are still unacknowledged."""
    source = MQTT(broker.url, "s/#", client_id=client_id)
    source.hold_acknowledgements()
    _, position = await receive_mqtt_values(source, broker, range(5), count=5)
    return position


async def record_sink_position(sink):
    await sink.open(SCHEMA)
    await sink.write(build_rows(["pump", "fan", "fan"], [1.0, 2.0, 0.0]))
    position = await sink.commit()
    await sink.close()
    return position


async def record_positions(broker):
    with socket.socket() as closed_port:  # bound but not listening, so messages stay pending
        closed_port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_port.getsockname()[1]}"
        webhook = Webhook(f"http://{address}", when="level", labels={"site": "north"}, grace=0.01)
        mqtt_sink = MQTTSink(f"mqtt://{address}", "s/{key}", grace=0.01)
        return {
            "websocket": await record_websocket_position(),
            "mqtt": await record_mqtt_position(broker),
            "webhook": await record_sink_position(webhook),
            "mqtt_sink": await record_sink_position(mqtt_sink),
        }


def write_fixtures(output_directory):
    with tempfile.TemporaryDirectory() as broker_directory:
        broker = Mosquitto(Path(broker_directory)).start()
        try:
            positions = asyncio.run(record_positions(broker))
        finally:
            broker.stop()
    output_directory.mkdir()
    for name, position in positions.items():
        (output_directory / f"{name}.json").write_text(json.dumps(position) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
