import contextlib
import json
import runpy
import threading
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from fastapi.testclient import TestClient
from websockets.sync.server import serve

import streamts as st
from streamts.connectors import Binance
from tests.websocket.venue_protocols import BinanceSpot, Fill

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "fastapi_service.py"
PHASE_BARS = 60


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def serve_exchange():
    """Yield the URL of a loopback mock of Binance, and the symbols of each of its connections."""
    connections = {}

    def handle_connection(connection):
        subscribed = connections[connection] = set()
        for message in map(json.loads, connection):
            symbols = BinanceSpot().parse_request(message)[1]
            connection.send(json.dumps({"result": None, "id": message["id"]}))
            subscribed.update(symbols)

    with serve(handle_connection, "127.0.0.1", 0) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}", connections
    thread.join()


def select_pair(table, pair):
    return table.filter(pc.field("key") == pair)


def test_windows_stay_warm_through_new_symbol_threshold_output_and_restart(tmp_path):
    example = runpy.run_path(str(EXAMPLE_PATH))
    x, y = st.simulate.market(5 * PHASE_BARS, lag=0, corr=0.9, seed=1)
    ticks = st.simulate.ticks({"x": x, "y": y, "z": (x + y) / 2}, every="100ms")
    rows = ticks.set_column(0, "time", ticks["time"].cast("int64")).to_pylist()

    def create_app():
        return example["create_app"](lambda: Binance({"x": "X", "y": "Y"}, url), tmp_path)

    def send_phase(index, connection_count):
        symbols = {"X", "Y", "Z"} if index else {"X", "Y"}
        wait_until(lambda: list(connections.values())[connection_count - 1 :] == [symbols])
        for number in range(3 * PHASE_BARS * index, 3 * PHASE_BARS * (index + 1)):
            time_ns, key, price = rows[number].values()
            fill = Fill(key.upper(), 1 + number // 3, time_ns // 10**6, price, 1.0, True)
            if fill.symbol in symbols:
                [*connections][-1].send(json.dumps(*BinanceSpot().build_frames([fill])))
        end = PHASE_BARS * (3 * index + 2)
        wait_until(lambda: client.get("/health").json() == {"ticks": end, "late": 0, "silent": []})

    with serve_exchange() as (url, connections):
        with TestClient(create_app()) as client:
            send_phase(0, connection_count=1)
            assert client.put("/symbols/z").json() == ["x|y", "x|z"]
            assert client.put("/symbols/x").status_code == 422
            assert client.delete("/symbols/absent").status_code == 422
            send_phase(1, connection_count=1)
            client.put("/settings", json={"threshold": 2.5}).raise_for_status()
            send_phase(2, connection_count=2)
            client.put("/settings", json={"threshold": 2.5, "volatility": True}).raise_for_status()
            send_phase(3, connection_count=3)
            earlier_alerts = client.get("/alerts").json()
        with TestClient(create_app()) as client:
            assert client.get("/alerts").json() == earlier_alerts != []
            send_phase(4, connection_count=4)
            latest, metrics = client.get("/latest").json(), client.get("/metrics").text

    parts = [pq.read_table(path) for path in sorted((tmp_path / "rows").glob("*.parquet"))]
    stored = pa.concat_tables(parts, promote_options="default")
    for pair, first_bar in ("x|y", 0), ("x|z", PHASE_BARS):
        graph = example["build_graph"](example["Settings"](threshold=2.5, volatility=True))
        graph.add(pair.split("|"))
        expected = select_pair(graph.run(ticks[3 * first_bar :]), pair)[:-2]  # two bars are open
        actual, columns = select_pair(stored, pair), ["time", "corr", "spread"]
        assert actual.select(columns).to_pylist() == expected.select(columns).to_pylist()
        last_phase = slice(-PHASE_BARS, None)
        assert actual["volatility"][last_phase].null_count == 0
        assert latest[pair]["corr"] == expected["corr"][-1].as_py()
        assert f'streamts_output{{column="corr",key="{pair}"}} {latest[pair]["corr"]}' in metrics

    spreads = pc.abs(select_pair(stored, "x|y")["spread"]).to_pylist()
    flags = select_pair(stored, "x|y")["diverged_active"].to_pylist()
    change_bar = 2 * PHASE_BARS - 2
    assert flags == [(s or 0) > (2 if i < change_bar else 2.5) for i, s in enumerate(spreads)]
    for phase in spreads[20:change_bar], spreads[change_bar:]:
        assert any(2 < spread <= 2.5 for spread in phase)
    assert earlier_alerts[0]["message"].startswith("x and y have diverged")


def test_service_runs_on_simulated_market(tmp_path):
    example = runpy.run_path(str(EXAMPLE_PATH))
    with TestClient(example["create_app"](example["simulate_market"], tmp_path)) as client:
        wait_until(lambda: "x|y" in client.get("/latest").json())
