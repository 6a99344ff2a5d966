"""The private members of aiomqtt and paho that `BrokerConnection` depends on still exist."""

import inspect
import re

import aiomqtt
import pytest

from streamts.connectors.mqtt.broker import Broker
from streamts.connectors.mqtt.connection import BrokerConnection
from streamts.connectors.mqtt.transport import BrokerTransport
from tests.alerts.helpers import run_async

CALLBACK_PARAMETERS = ["client", "userdata", "sock"]
AIOMQTT_OVERRIDES = {
    "_misc_loop": [],
    "_on_connect": ["client", "userdata", "flags", "reason_code", "properties"],
    "_on_disconnect": ["client", "userdata", "flags", "reason_code", "properties"],
    "_on_socket_close": CALLBACK_PARAMETERS,
    "_on_socket_open": CALLBACK_PARAMETERS,
    "_on_socket_register_write": CALLBACK_PARAMETERS,
    "_on_socket_unregister_write": CALLBACK_PARAMETERS,
    "_on_subscribe": ["client", "userdata", "mid", "reason_codes", "properties"],
    "_on_unsubscribe": ["client", "userdata", "mid", "reason_codes", "properties"],
}
AIOMQTT_ATTRIBUTES = {
    "_client",
    "_connected",
    "_keepalive",
    "_loop",
    "_misc_task",
    "_pending_subscribes",
    "_pending_unsubscribes",
    "pending_calls_threshold",
}
PAHO_METHODS = {
    "_handle_connack": [],
    "_handle_pingresp": [],
    "_handle_publish": [],
    "_packet_queue": ["command", "packet", "mid", "qos", "info"],
    "_send_pingreq": [],
    "_sock_close": [],
    "_ssl_wrap_socket": ["tcp_sock"],
}
SOURCE = inspect.getsource(BrokerConnection) + inspect.getsource(BrokerTransport)


@pytest.mark.parametrize(
    ("name", "parameters"), [*AIOMQTT_OVERRIDES.items(), *PAHO_METHODS.items()]
)
@run_async
async def test_private_method_exists_and_is_called(name, parameters):
    client = aiomqtt.Client("127.0.0.1")
    owner = client if name in AIOMQTT_OVERRIDES else client._client
    assert list(inspect.signature(getattr(owner, name)).parameters) == parameters
    assert f"self.{name}" in inspect.getsource(type(owner))


@run_async
async def test_lists_cover_every_private_member_in_use():
    """This also detects a new library member that collides with one of ours."""
    client = aiomqtt.Client("127.0.0.1")
    connection = BrokerConnection(Broker("mqtt://127.0.0.1", None, None, None, 30), "id", None, 4)
    members = vars(BrokerConnection) | vars(BrokerTransport)
    overrides = {name for name in members if hasattr(client, name)}
    assert {name for name in overrides if not name.startswith("__")} == set(AIOMQTT_OVERRIDES)
    attributes = set(re.findall(r"self\.(\w+)", SOURCE))
    assert attributes & vars(client).keys() == AIOMQTT_ATTRIBUTES
    assert all(hasattr(connection, name) for name in attributes)
    assert set(re.findall(r"self\._client\.(_\w+)", SOURCE)) == {*PAHO_METHODS, "_in_packet"}
