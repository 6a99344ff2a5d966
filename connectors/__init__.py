"""Sources and sinks: every network protocol and file format.

Each name is imported on first use, so a program loads only the modules that it needs.
"""

lazy from streamts.connectors.backoff import Backoff
lazy from streamts.connectors.broadcast import Broadcast
lazy from streamts.connectors.exchanges import OKX, Binance, Bybit, Coinbase, Kraken
lazy from streamts.connectors.file_sinks import ArrowSink, CSVSink, JSONLinesSink, ParquetSink
lazy from streamts.connectors.files import File, ReadError, read_ticks, read_values
lazy from streamts.connectors.mqtt import MQTT, MQTTSink
lazy from streamts.connectors.webhook import Webhook
lazy from streamts.connectors.websocket import FeedError, WebSocket

__all__ = [
    "MQTT",
    "OKX",
    "ArrowSink",
    "Backoff",
    "Binance",
    "Broadcast",
    "Bybit",
    "CSVSink",
    "Coinbase",
    "FeedError",
    "File",
    "JSONLinesSink",
    "Kraken",
    "MQTTSink",
    "ParquetSink",
    "ReadError",
    "WebSocket",
    "Webhook",
    "read_ticks",
    "read_values",
]
