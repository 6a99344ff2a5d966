"""A Mosquitto broker process on the loopback interface."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import time
import unittest

from paho.mqtt import publish


class Mosquitto:
    def __init__(self, directory, *settings):
        self.program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self.program:
            raise unittest.SkipTest("mosquitto is not on PATH")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config, self.log = directory / "mosquitto.conf", directory / "mosquitto.log"
        defaults = (
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            "set_tcp_nodelay true",
            f"persistence_location {directory}/",
        )
        self.config.write_text("\n".join([*defaults, *settings, ""]))

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen([self.program, "-c", self.config], stderr=log)
        while " running" not in self.log.read_text():
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.005)
        return self

    def stop(self):
        """Repeat the signal, because Mosquitto can miss one that follows its "running" message."""
        while self.process.poll() is None:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout=1)

    def publish(self, messages, qos=1, retain=False, **options):
        """Publish the (topic, payload) pairs in `messages`. With QoS 1, wait for every PUBACK."""
        messages = [(topic, payload, qos, retain) for topic, payload in messages]
        publish.multiple(messages, "127.0.0.1", self.port, **options)
