"""Feed alerts on the terminal, the dashboard, the webhook and the metrics of `watch`."""

import asyncio
import itertools
import json
import queue
import re
import time
import urllib.request

import pytest
from websockets.sync.client import connect

import streamts as st
from streamts.connectors.replay import replay
from tests.cli.helpers import (
    CHAIN_LAGS,
    encode_frames,
    get_column,
    read_until_line,
    serve_in_thread,
    simulate_lead_chain,
    start_webhook_receiver,
)
from tests.websocket.servers import START_MS, create_send_script, serve_scripts

HOUR_MS, YEAR_MS = 3_600_000, 366 * 86_400_000


class FaultyFeed:
    """Sends ticks of x and y at ten times real time, and injects the faults in `faults`."""

    def __init__(self):
        self.faults, self._time_ms = queue.SimpleQueue(), START_MS
        self.is_refusing = False
        self._prices = itertools.cycle(zip(*st.simulate.market(5000, seed=1), strict=True))

    def check_handshake(self, connection, request):
        return connection.respond(503, "") if self.is_refusing else None

    async def send_ticks(self, connection):
        async def send_tick(key, offset_ms=0, value=100.0):
            tick = {"time": self._time_ms + offset_ms, "key": key, "value": value}
            await connection.send(json.dumps(tick))

        while True:
            await asyncio.sleep(0.01)
            match None if self.faults.empty() else self.faults.get():
                case "wild":
                    for index in range(3):
                        await send_tick("y", YEAR_MS + index)
                case "late":
                    for index in range(12):
                        await send_tick("y", -1500 - index)
                        await send_tick("y")
                case "clock_step":
                    self._time_ms -= HOUR_MS
                case "gap":
                    return
                case "failing":
                    self.is_refusing = True
                    return
            self._time_ms += 100
            for key, price in zip("xy", next(self._prices), strict=True):
                await send_tick(key, value=price)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_alert_states(metrics_url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(metrics_url) as response:
        return re.findall(r'^streamts_feed_alert\{.*state="(\w+)"', response.read().decode(), re.M)


def read_dashboard(address):
    with connect(f"ws://{address}rows", proxy=None, max_size=None) as page:
        return json.loads(page.recv())


def test_alerts_reach_every_output_and_clear(cli_process):
    feed = FaultyFeed()
    expected_texts = {
        "wild": "far ahead of the rest",
        "late": "keeps arriving late",
        "clock_step": "has changed its clock",
        "gap": "gap(s)",
        "failing": "is retrying after",
    }
    with (
        start_webhook_receiver() as (webhook_url, posts),
        serve_in_thread(
            serve_scripts(feed.send_ticks, process_request=feed.check_handshake)
        ) as url,
    ):
        clock = "--every", "100ms", "--lateness", "200ms", "--idle-after", "2s"
        services = "--metrics", 0, "--dashboard", "--port", 0, "--webhook", webhook_url
        process = cli_process("watch", url, "x", "y", "--quiet", *clock, *services)
        metrics_url = read_until_line("Metrics: ", process.stderr).split()[-1]
        address = read_until_line("Dashboard: ", process.stderr).split("//")[-1].strip()
        wait_until(lambda: len((read_dashboard(address)["series"] or {}).get("starts", [])) > 50)
        for state, text in expected_texts.items():
            feed.faults.put(state)
            wait_until(lambda state=state: state in read_alert_states(metrics_url))
            assert state in get_column(read_dashboard(address)["health"]["faults"], "state")
            feed.is_refusing = False
            wait_until(lambda: not read_alert_states(metrics_url))
            assert read_until_line(text, process.stderr).startswith("warning: the feed")
            read_until_line("has recovered", process.stderr)
            page = read_dashboard(address)
            assert page["health"]["faults"] == []
            assert any(text in alert["message"] for alert in page["alerts"])
            assert not any(alert["isActive"] for alert in page["alerts"])
            assert page["series"]["starts"] == sorted(page["series"]["starts"])
            wait_until(lambda: "has recovered" in json.dumps(posts[-1:]))
            assert text in json.dumps(posts)
        process.terminate()
        assert process.wait(60) == 0


def shift_frames(frames, offset_ms):
    ticks = map(json.loads, frames)
    return [json.dumps(tick | {"time": tick["time"] + offset_ms * 10**6}) for tick in ticks]


def test_wrong_year_ticks_do_not_affect_run_or_restart(cli_process, cli):
    ticks = st.simulate.market(1200, 3, 0.8, seed=1).ticks()
    frames = encode_frames(ticks)
    sent = frames[:200] + shift_frames(frames[201:207:2], YEAR_MS) + frames[200:2000]
    options = "x", "y", "--checkpoint", "state"
    with serve_in_thread(serve_scripts(create_send_script(*sent))) as url:
        process = cli_process("watch", url, *options)
        rows = [json.loads(process.stdout.readline()) for _ in range(998)]
        process.terminate()
        stderr = process.communicate(timeout=60)[1]
    assert re.search(r"warning: the feed 'y' from .* 3 timestamp\(s\) far ahead", stderr)
    assert "Stopped: 2,003 ticks, 998 rows, 3 wild ticks." in stderr
    with serve_in_thread(replay(frames[2000:])) as server:
        restart = cli("watch", server.url, *options, "--no-reconnect")
    expected = st.pair_monitor("x", "y").run(ticks)["corr"].to_pylist()
    assert get_column(rows + restart.rows, "corr") == pytest.approx(expected)
    assert "warning" not in restart.stderr


@pytest.mark.parametrize("symbols", [["fast", "slow"], list(CHAIN_LAGS)], ids=len)
def test_views_follow_clock_through_wrong_year(cli, terminal_cli, symbols):
    ticks = simulate_lead_chain()
    frames = encode_frames(ticks)
    sent = frames[:4000] + shift_frames(frames[4000:4400], YEAR_MS) + frames[4400:]
    end = ticks["time"][-1].as_py().strftime("%Y-%m-%d %H:%M:%S UTC")
    with serve_in_thread(replay(sent)) as server:
        result = cli("watch", server.url, *symbols, "--no-reconnect")
    times = get_column(result.rows, "time")
    assert max(times)[:4] > times[-1][:4]
    assert f"up to {end}" in result.stderr
    assert "fast leads slow by 5 s" in result.stderr
    with serve_in_thread(replay(sent)) as server:
        screen = terminal_cli("watch", server.url, *symbols, "--no-reconnect", columns=122)
    assert f"up to {end}" in screen
    assert "has changed its clock" in screen
    assert re.search("fast (leads|→) slow", screen)
    assert len(screen.splitlines()) < 24
