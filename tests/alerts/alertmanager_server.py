"""Debian's Alertmanager on loopback, with a receiver that records its notifications."""

import asyncio
import contextlib
import json
import shutil

import httpx
import pytest

from tests.alerts.helpers import MockHTTPServer, reserve_closed_port

RESOLVE_TIMEOUT = 1  # seconds
GROUP_INTERVAL = 2  # longer than `RESOLVE_TIMEOUT`, so an alert could expire before it is notified


class Alertmanager:
    def __init__(self, url, receiver):
        self.url, self._receiver = url, receiver

    def get_notifications(self, name):
        """Return the notified alerts whose "alertname" is `name`."""
        alerts = [alert for body in self._receiver.accepted for alert in body["alerts"]]
        return [alert for alert in alerts if alert["labels"]["alertname"] == name]

    def get_statuses(self, name):
        """Return the distinct (ID, status) notifications of `name`, as a list of statuses."""
        pairs = [(alert["labels"]["id"], alert["status"]) for alert in self.get_notifications(name)]
        return [status for _, status in dict.fromkeys(pairs)]


@contextlib.asynccontextmanager
async def run_alertmanager(directory):
    if not (executable := shutil.which("prometheus-alertmanager")):
        pytest.skip("prometheus-alertmanager is not installed")
    with reserve_closed_port() as url:
        address = url.removeprefix("http://")
    async with MockHTTPServer() as receiver:
        config = {
            "global": {"resolve_timeout": f"{RESOLVE_TIMEOUT}s"},
            "route": {
                "receiver": "test",
                "group_wait": "1s",
                "group_interval": f"{GROUP_INTERVAL}s",
            },
            "receivers": [{"name": "test", "webhook_configs": [{"url": receiver.url}]}],
        }
        (directory / "config.yml").write_text(json.dumps(config))
        process = await asyncio.create_subprocess_exec(
            executable,
            f"--config.file={directory / 'config.yml'}",
            f"--storage.path={directory / 'data'}",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
            "--log.level=warn",
        )
        try:
            await wait_until_ready(url)
            yield Alertmanager(url, receiver)
        finally:
            process.kill()
            await process.wait()


async def wait_until_ready(url):
    async with httpx.AsyncClient(trust_env=False) as client, asyncio.timeout(30):
        while True:
            with contextlib.suppress(httpx.ConnectError):
                if (await client.get(f"{url}/-/ready")).is_success:
                    return
            await asyncio.sleep(0.05)
