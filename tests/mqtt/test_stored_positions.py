"""The MQTT source and sink resume from the positions that version 1 stored."""

from streamts.connectors import MQTT, MQTTSink
from tests.alerts.helpers import open_sink, run_async
from tests.formats import connector_cases as cases
from tests.mqtt.helpers import SourceConsumer, create_source


@run_async
async def test_mqtt_position_resumes_session_and_skips_redeliveries(broker):
    position = cases.load_position("mqtt")
    # Recreate the broker's side of the session: five messages that await acknowledgement.
    recorded = await cases.record_mqtt_position(broker, position["client_id"])
    assert recorded == position | {"filters": ["s/#"]}
    source = MQTT(broker.url, "s/#")
    source.resume(position)
    values, _ = await cases.receive_mqtt_values(source, broker, [5], count=1)
    assert (values, source.stats.duplicates, source.stats.gaps) == ([5], 5, 0)


@run_async
async def test_mqtt_sink_position_publishes_pending_rows(broker):
    async with SourceConsumer(create_source(broker, value="level")) as consumer:
        sink = MQTTSink(broker.url, "s/{key}")
        async with open_sink(sink, cases.load_position("mqtt_sink"), cases.SCHEMA):
            await consumer.wait_for_ticks(3)
    assert [tick[1:] for tick in consumer.ticks] == [("s/pump", 1), ("s/fan", 2), ("s/fan", 0)]
