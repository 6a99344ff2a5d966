import asyncio
import contextlib
import logging
import socket
import ssl
import subprocess
import sys
import time

import pytest
import trustme

from streamts.connectors import MQTT, MQTTSink
from streamts.connectors.backoff import Backoff
from tests.alerts.helpers import run_async, wait_until
from tests.mqtt.helpers import (
    START_SECONDS,
    SourceConsumer,
    build_messages,
    build_readings,
    create_source,
    publish_messages,
    start_session,
)


@run_async
async def test_subscribes_to_wildcards_with_default_fields(broker):
    start = time.time_ns()
    async with SourceConsumer(create_source(broker, ["plant/+/heat", "yard/#"])) as consumer:
        topics = "plant/1/heat", "plant/1/flow", "plant/1/2/heat", "yard/gate/é"
        await publish_messages(broker, [(topic, str(n)) for n, topic in enumerate(topics)])
        await consumer.wait_for_ticks(2)
    assert [tick[1:] for tick in consumer.ticks] == [("plant/1/heat", 0), ("yard/gate/é", 3)]
    assert start <= consumer.ticks[0][0] <= consumer.ticks[1][0] <= time.time_ns()


@run_async
async def test_skips_retained_messages(broker):
    await publish_messages(broker, [("s/a", "1")], retain=True)
    async with SourceConsumer(create_source(broker)) as consumer:
        await publish_messages(broker, [("s/a", "2"), ("s/a", ""), ("s/a", "3")], retain=True)
        assert await consumer.wait_for_ticks(2) == [2, 3]
    assert (consumer.source.stats.retained, consumer.source.stats.errors) == (1, 0)


@run_async
async def test_counts_and_acknowledges_invalid_messages(broker, caplog):
    async with SourceConsumer(create_source(broker, max_size=100, max_keys=1)) as consumer:
        invalid = [("s/a", "1" * 101), ("s/b", "5"), *[("s/a", b"\xff")] * 50]
        await publish_messages(broker, [("s/a", "1"), *invalid, ("s/a", "2")])
        assert await consumer.wait_for_ticks(2) == [1, 2]
    assert consumer.source.stats.errors == 52
    [warning] = [text for name, _, text in caplog.record_tuples if name == "streamts"]
    assert "'s/a'" in warning
    assert "max_size=100" in warning


@run_async
async def test_authenticates_without_logging_password(broker_factory, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    command = ["mosquitto_passwd", "-c", "-b", tmp_path / "users", "me", "secret@/"]
    await asyncio.to_thread(subprocess.run, command, check=True)
    broker = broker_factory("allow_anonymous false", f"password_file {tmp_path}/users")
    source_from_url = MQTT(broker.url.replace("//", "//me:secret%40%2F@"), "s/#")
    for source in source_from_url, create_source(broker, username="me", password="secret@/"):
        async with SourceConsumer(source) as consumer:
            await publish_messages(
                broker, [("s/a", "1")], auth={"username": "me", "password": "secret@/"}
            )
            assert await consumer.wait_for_ticks(1) == [1]
    with pytest.raises(PermissionError, match="rejected the connection: Not authorized") as raised:
        await anext(aiter(create_source(broker, username="me", password="secret")))
    assert "secret" not in caplog.text + source_from_url.name + str(raised.value)


@run_async
async def test_redacts_token_in_topic_and_parser_error(broker, caplog):
    token = "0123456789abcdef"
    source = create_source(broker, username=token, parse=lambda _, data: [(None, "a", float(data))])
    async with SourceConsumer(source) as consumer:
        await publish_messages(broker, [(f"s/{token}", token), ("s/a", "1")])
        await consumer.wait_for_ticks(1)
    assert "skipped a message on 's/<redacted>'" in caplog.text
    assert token not in caplog.text


@run_async
async def test_device_times_are_kept_when_receipt_time_is_preferred(broker):
    source = create_source(broker, time="t", value="v")
    assert (source.uses_receipt_time, create_source(broker).uses_receipt_time) == (False, True)
    source.prefer_receipt_time()
    async with SourceConsumer(source) as consumer:
        await publish_messages(broker, build_readings("s/a", [0]))
        await consumer.wait_for_ticks(1)
    assert consumer.ticks == [(START_SECONDS * 10**9, "s/a", 0)]


@run_async
async def test_yields_fields_and_keeps_tick_with_invalid_field(broker, caplog):
    source = create_source(broker, value="p", fields={"size": "q", "side": "s"}, client_id="a")
    payloads = '{"p": 1, "q": 2, "s": "buy"}', '{"p": 3, "q": "?"}'
    await start_session(broker, source.client_id)
    await publish_messages(broker, [("s/a", payload) for payload in payloads])
    rows = []
    async with contextlib.aclosing(aiter(source)) as batches:
        while len(rows) < len(payloads):
            rows += (await anext(batches)).select(["value", "size", "side"]).to_pylist()
    assert rows == [{"value": 1, "size": 2, "side": 1}, {"value": 3, "size": None, "side": None}]
    assert source.stats.errors == 1
    assert "the field 'size' must be a finite number" in caplog.text


@run_async
async def test_invalid_reading_does_not_affect_others_in_payload(broker):
    payloads = [
        '{"log": [{"PM2.5": 1, "c": nan}]}',
        '{"log": [{"PM2.5": "unavailable", "c": 2}]}',
        '{"log": [{"c": "nan"}, {"c": 3}]}',
    ]
    source = create_source(broker, time=None, value=["log.*.PM2.5", "log.*.c"])
    async with SourceConsumer(source) as consumer:
        await publish_messages(broker, [("s/a", payload) for payload in payloads])
        assert await consumer.wait_for_ticks(3) == [1, 2, 3]
    assert source.stats.errors == 2


@run_async
async def test_connects_over_tls_and_verifies_certificates(broker_factory, tmp_path):
    authority, pem, trusted = trustme.CA(), tmp_path / "broker.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(trusted)
    broker = broker_factory(f"certfile {pem}", f"keyfile {pem}")
    broker.url = broker.url.replace("mqtt", "mqtts")
    tls = ssl.create_default_context(cafile=trusted)
    async with SourceConsumer(create_source(broker, tls=tls, capacity=3)) as consumer:
        await publish_messages(broker, build_messages(0, 200), tls={"ca_certs": str(trusted)})
        assert await consumer.wait_for_ticks(200) == list(range(200))
    with pytest.raises(ConnectionError, match="certificate verification failed"):
        await anext(aiter(create_source(broker)))
    with pytest.raises(ConnectionError, match="not valid for 'localhost'"):
        await anext(aiter(MQTT(f"mqtts://localhost:{broker.port}", "s/#", tls=tls)))


@run_async
async def test_rejected_subscription_raises():
    # Mosquitto's access lists grant every subscription, so this test uses a mock broker.
    async def reject_subscription(reader, writer):
        await reader.read(1_000)
        writer.write(b"\x20\x02\x00\x00")
        packet_id = (await reader.read(1_000))[2:4]
        writer.write(b"\x90\x04" + packet_id + b"\x01\x80")
        writer.close()

    async with await asyncio.start_server(reject_subscription, "127.0.0.1", 0) as server:
        source = MQTT(f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}", ["a", "b/#"])
        with pytest.raises(PermissionError, match="rejected the subscription to 'b/#'"):
            await anext(aiter(source))


@run_async
async def test_retries_unreachable_broker_up_to_limit(caplog):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"mqtt://127.0.0.1:{closed_port.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=r"retry limit reached after 3 attempts.*refused"):
            await anext(aiter(MQTT(url, "a", backoff=Backoff(0.01, retries=2))))
    assert caplog.text.count("retrying in") == 2


@run_async
async def test_cancellation_leaks_no_connections(broker):
    source = create_source(broker, client_id="guest")
    for iteration_count in range(0, 60, 2):
        next_batch = asyncio.ensure_future(anext(aiter(source)))
        for _ in range(iteration_count):
            await asyncio.sleep(0.0001 * (iteration_count % 4))
        next_batch.cancel()
        await asyncio.wait([next_batch])
        assert asyncio.all_tasks() == {asyncio.current_task()}

    def are_all_connections_closed():
        log = broker.log.read_text()
        return log.count("New connection") == log.count(" Client ") + log.count("Socket error")

    await wait_until(are_all_connections_closed)
    assert "New client connected" in broker.log.read_text()


def test_rejects_event_loop_without_add_reader(broker):
    class LoopWithoutReaders(asyncio.SelectorEventLoop):
        def add_reader(self, *arguments):
            raise NotImplementedError

    async def read_first_batch():
        await anext(aiter(create_source(broker)))

    with (
        asyncio.Runner(loop_factory=LoopWithoutReaders) as runner,
        pytest.raises(RuntimeError, match=r"loop_factory=asyncio\.SelectorEventLoop"),
    ):
        runner.run(read_first_batch())


@pytest.mark.parametrize("connector_class", [MQTT, MQTTSink])
def test_missing_extra_error_names_install_command(connector_class, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiomqtt", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'streamts\[mqtt\]'"):
        connector_class("mqtt://127.0.0.1", "a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "127.0.0.1"}, "url must be"),
        ({"url": "mqtt://me:secret@127.0.0.1:x"}, "url must be"),
        ({"url": "me:secret@127.0.0.1"}, "url must be"),
        ({"url": "127.0.0.1?token=secret"}, "url must be"),
        ({"url": "mqtt://secret/x@127.0.0.1"}, "percent-encoded"),
        ({"url": "mqtt://secret:12#x@127.0.0.1"}, "percent-encoded"),
        ({"url": "mqtt://127.0.0.1?token=secret"}, "without a path or query"),
        ({"url": "mqtt://127.0.0.1/a"}, "topics are a separate argument"),
        ({"tls": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}, "mqtts://"),
        ({"password": "secret"}, "username must be set"),
        ({"topics": []}, "topics must be"),
        ({"topics": "a/#/b"}, "topics must be"),
        ({"topics": "a+"}, "topics must be"),
        ({"time": "at"}, "value must be a path"),
        ({"qos": 2}, "qos must be one of 0, 1"),
        ({"client_id": ""}, "client_id must be"),
    ],
)
def test_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message) as raised:
        MQTT(**{"url": "mqtt://127.0.0.1", "topics": "a"} | options)
    assert "secret" not in str(raised.value)
