import pytest

from tests.mqtt.mosquitto import Mosquitto


@pytest.fixture
def broker_factory(tmp_path):
    brokers = []

    def start_broker(*settings):
        brokers.append(Mosquitto(tmp_path, *settings).start())
        return brokers[-1]

    yield start_broker
    for broker in brokers:
        broker.process.kill()
        broker.process.wait()


@pytest.fixture
def broker(broker_factory):
    return broker_factory("persistence true")
