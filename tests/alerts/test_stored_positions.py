"""The webhook resumes from the position that version 1 stored."""

from streamts.connectors import Webhook
from tests.alerts.helpers import MockHTTPServer, open_sink, run_async
from tests.formats import connector_cases as cases


@run_async
async def test_webhook_position_sends_pending_alerts_and_keeps_active_conditions():
    position = cases.load_position("webhook")
    async with MockHTTPServer() as server:
        webhook = Webhook(server.url, when="level", labels={"site": "north"}, grace="30s")
        async with open_sink(webhook, position, cases.SCHEMA):
            # Only "fan" has a rising edge. Its alert equals the stored one, including the ID.
            await webhook.write(cases.build_rows(["pump", "fan"], [1.0, 2.0]))
    pump_alert, fan_alert = position["waiting"]
    *stored, new = server.accepted
    assert stored == [pump_alert, fan_alert]
    assert new.items() >= fan_alert.items()
