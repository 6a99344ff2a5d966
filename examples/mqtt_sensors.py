"""Monitor sensors over MQTT, and raise an alert when a reading's rolling z-score is large.

Each sensor publishes JSON such as {"time": 1700000000, "celsius": 21.5} on its own topic:

    python examples/mqtt_sensors.py mqtt://localhost plant/boiler plant/chiller --state monitor

The scores are published to monitor/scores every second. With --state, a restart loses no reading.
"""

import argparse
import asyncio
import contextlib
import logging

import streamts as st
from streamts.connectors import MQTT, MQTTSink, Webhook

WINDOW = 60  # readings
Z_SCORE_THRESHOLD = 5  # standard deviations


def build_sensor_graph(topics: list[str]) -> st.Graph:
    graph = st.Graph(every="1s", idle_after="30s")
    for topic in topics:
        score = st.RollingZScore(WINDOW)(graph.input(topic))
        graph.output(
            **{f"{topic} score": score, f"{topic} unusual": abs(score) > Z_SCORE_THRESHOLD}
        )
    return graph


async def monitor_sensors(options: argparse.Namespace) -> None:
    source = MQTT(options.broker, options.topics, "time", value="celsius", client_id=options.id)
    alert_columns = [f"{topic} unusual" for topic in options.topics]
    sinks = [MQTTSink(options.broker, "monitor/scores")]
    if options.webhook:
        sinks.append(Webhook(options.webhook, when=alert_columns))
    graph = build_sensor_graph(options.topics)
    async with graph.stream(source, sinks=sinks, checkpoint=options.state) as run:
        async for batch in run:
            for row in batch.to_pylist():
                for column in filter(row.get, alert_columns):
                    print(f"{row['time']:%Y-%m-%d %H:%M:%S} {column}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("broker", help="the broker's URL, such as mqtt://localhost:1883")
    parser.add_argument("topics", nargs="+", help="one topic per sensor")
    parser.add_argument("--id", default="sensormonitor", help="the MQTT client ID")
    parser.add_argument("--state", help="the checkpoint directory")
    parser.add_argument("--webhook", help="a URL to post the alerts to")
    logging.basicConfig()
    # MQTT requires a selector event loop, which is the default everywhere except on Windows.
    runner = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)
    with contextlib.suppress(KeyboardInterrupt), runner:
        runner.run(monitor_sensors(parser.parse_args()))
