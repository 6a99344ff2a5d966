"""Several venues, the configuration file, and a changed command line on an old checkpoint."""

import contextlib
import json
import re
import time
import tomllib
from pathlib import Path

import pytest

from streamts.connectors import Binance, Coinbase
from streamts.connectors.replay import replay
from tests.cli.helpers import (
    encode_frames,
    get_column,
    serve_in_thread,
    simulate_lead_chain,
    simulate_market,
    write_csv_per_key,
)
from tests.websocket.messages import build_trade
from tests.websocket.mock_venue import MockVenue
from tests.websocket.servers import START_MS
from tests.websocket.venue_protocols import BinanceSpot

KEYS = "binance:AB", "binance-futures:AB", "coinbase:AB"


@contextlib.contextmanager
def serve_venues():
    """Yield the URL of each venue's mock. The symbol AB trades at 100, 200 and 300 on them."""

    def encode_trades(exchange, price):
        for second in range(30):
            iso_time = f"2023-11-14T22:13:{20 + second}.000000Z"
            times = {"T": START_MS + 1000 * second} if exchange is Binance else {"time": iso_time}
            yield json.dumps(build_trade(exchange, second + 1, price + second % 3 / 100) | times)

    venues = zip(KEYS, (Binance, Binance, Coinbase), (100, 200, 300), strict=True)
    with contextlib.ExitStack() as stack:
        yield {
            key.partition(":")[0]: stack.enter_context(
                serve_in_thread(replay([*encode_trades(exchange, price)]))
            ).url
            for key, exchange, price in venues
        }


@pytest.mark.parametrize("uses_file", [False, True])
def test_same_symbol_on_several_venues_gives_distinct_keys(cli, uses_file):
    with serve_venues() as urls:
        arguments = [*KEYS, "--no-reconnect", *(f"--url={v}={url}" for v, url in urls.items())]
        if uses_file:
            lines = [f"symbols = {list(KEYS)}", "reconnect = false", "[url]"]
            lines += [f"{venue} = '{url}'" for venue, url in urls.items()]
            Path("watch.toml").write_text("\n".join(lines))
        rows = cli("watch", *["--config", "watch.toml"] if uses_file else arguments).rows
    assert len(rows) == 3 * 30
    prices = {row["key"]: (round(row["a_price"]), round(row["b_price"])) for row in rows}
    assert prices == {
        "binance:AB|binance-futures:AB": (100, 200),
        "binance:AB|coinbase:AB": (100, 300),
        "binance-futures:AB|coinbase:AB": (200, 300),
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("binance:A coinbse:B --url binance=URL", "VENUE:SYMBOL, with one of .* got 'coinbse:B'"),
        ("binance:A B --url URL", "expected VENUE:SYMBOL.* got 'B'"),
        ("binance:A binance-spot:a --url URL", "are the same series"),
        ("binance:A okx:B --url URL", "--url must be VENUE=URL with several venues"),
        ("binance:A binance:B --url URL --url okx=URL", "--url names 'okx'"),
        ("binance:A binance:B --url URL --market futures", "--market doesn't apply"),
        ("binance A B --url URL --record-max-age 1d", "--record-max-age must be omitted unless"),
        ("binance A B --url URL --record r --record-max-size big", "--record-max-size must be"),
        ("binance:A binance:B --url URL --clock sundial", "--clock must be"),
        ("URL A B --clock sundial", "--clock must be"),
        ("URL A B --no-backfill", "--no-backfill doesn't apply to a websocket URL"),
        ("URL A B --history 30min", "a duration needs an exchange"),
        ("binance A B --url URL --history 1h --history 2h", "accepts one duration"),
        ("binance A B --url URL --rest-url URL", "--rest-url must be an http"),
        ("", "SOURCE"),
    ],
)
def test_rejects_invalid_venues_and_limits(cli, arguments, message):
    with serve_in_thread(replay([])) as server:
        result = cli("watch", *arguments.replace("URL", server.url).split(), "--no-reconnect")
    assert re.search(message, result.error)


def test_history_duration_is_fetched_from_rest_url(cli):
    venue = MockVenue(BinanceSpot, start_ms=time.time_ns() // 10**6 - 60_000)
    with serve_in_thread(venue), serve_in_thread(replay([])) as server:
        venue.publish_orders(40, max_fills=1)
        keys = [f"binance:{symbol}" for symbol in venue.symbols[:2]]
        urls = f"--url=binance={server.url}", f"--rest-url=binance={venue.rest_url}"
        result = cli("watch", *keys, *urls, "--history", "5min", "--no-reconnect", "--record", "r")
    assert result.rows == []
    assert {tick["key"] for tick in cli("ticks", "r", "--json").rows} == {*keys}


def test_flags_override_the_file(cli):
    paths = write_csv_per_key(simulate_market(rows=200))
    Path("watch.toml").write_text(
        f"symbols = {paths}\nevery = '2s'\nmax_lag = 5\nwindow = '100s'\nquiet = true\n"
        "output = 'rows.csv'"
    )
    from_file = cli("watch", "--config", "watch.toml")
    assert "--every 2s --max-lag 10s --window 100s" in from_file.stderr
    assert (from_file.stdout, len(Path("rows.csv").read_text().splitlines())) == ("", 101)
    overridden = cli("watch", "--every", "1s", "--config", "watch.toml", "--no-quiet")
    assert "--every 1s --max-lag 5s --window 100s" in overridden.stderr
    assert len(overridden.rows) == 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max-lags = 5", "unknown key 'max-lags'; did you mean 'max-lag'?"),
        ("[zzz]\nevery = '1s'", "unknown key 'zzz'"),
        ("port = 'secret'", "the key 'port' must be an integer, got str"),
        ("port = 70000", "'--port'"),
        ("dashboard = 'yes'", "the key 'dashboard' must be true or false, got str"),
        ("every = ['1s']", "the key 'every' must be a string, got list"),
        ("symbols = ['A', true]", "the key 'symbols' must be a string, got bool"),
        ("url.binance = 1", "the key 'url.binance' must be a string, got int"),
        ("max_lag = 1\nmax-lag = 2", "the key 'max-lag' is specified more than once"),
        ("every = 1s", "watch.toml: invalid TOML"),
    ],
)
def test_invalid_file_names_the_key(cli, text, message):
    Path("watch.toml").write_text(text)
    result = cli("watch", "x.csv", "y.csv", "--config", "watch.toml")
    assert (result.status, message in result.error) == (2, True), result.error
    assert "secret" not in result.error


def test_address_in_the_file_is_redacted(cli):
    paths = write_csv_per_key(simulate_market(rows=200))
    Path("watch.toml").write_text("every = 'ws://127.0.0.1/?token=secret'")
    error = cli("watch", *paths, "--config", "watch.toml").error
    assert "--every must be" in error
    assert "secret" not in error


def test_documented_file_is_valid(cli, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    [text] = re.findall(r"^```toml\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    Path("watch.toml").write_text(text)
    calls = []
    monkeypatch.setattr("streamts.app.cli.commands.run_watch", lambda *call: calls.append(call))
    assert cli("watch", "--config", "watch.toml").status == 0
    assert calls[0][0] == tomllib.loads(text)["symbols"]


@pytest.mark.parametrize(
    ("old_symbols", "new_symbols"),
    [
        ("fast slow --max-lag 8", "fast slow"),
        ("fast slow", "fast slow middle"),
        ("fast middle slow", "fast slow"),
        ("fast slow noise", "fast slow middle"),
    ],
)
def test_changed_command_continues_warm(cli, old_symbols, new_symbols):
    frames = encode_frames(simulate_lead_chain()[:2400])

    def watch(frames, symbols, *options):
        with serve_in_thread(replay(frames)) as server:
            return cli("watch", server.url, *symbols.split(), "--no-reconnect", *options)

    def select_pair(rows):
        return [row for row in rows if row.get("key", "fast|slow") == "fast|slow"]

    service = "--checkpoint", "state", "--record", "ticks"
    before = watch(frames[:1600], old_symbols, *service)
    after = watch(frames[1600:], new_symbols, *service)
    expected = select_pair(watch(frames, new_symbols).rows)[len(select_pair(before.rows)) :]
    assert len(expected) == 200
    for name in "time", "corr", "lead_seconds", "drift_fired":
        actual = get_column(select_pair(after.rows), name)
        assert actual == pytest.approx(get_column(expected, name), abs=1e-8), name
    assert {row.get("key") for row in after.rows} <= {
        None,
        "fast|slow",
        "fast|middle",
        "slow|middle",
    }
    assert Path("state/previous/state").exists()


def test_run_takes_app_and_venues_from_the_file(cli):
    Path("app.py").write_text(
        "import streamts as st\ngraph = st.Graph(every='1s')\n"
        "graph.output(basis=graph.input('coinbase:AB') - graph.input('binance:AB'))"
    )
    with serve_venues() as urls:
        lines = ["file = 'app.py'", "source = ['binance:AB', 'coinbase:AB']", "reconnect = false"]
        lines += [f"url.{venue} = '{urls[venue]}'" for venue in ("binance", "coinbase")]
        Path("app.toml").write_text("\n".join(lines))
        rows = cli("run", "--config", "app.toml").rows
    assert get_column(rows, "basis") == pytest.approx([200] * 30)
