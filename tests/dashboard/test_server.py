"""The dashboard's server, without a browser."""

import asyncio
import json

import httpx
import numpy as np
import pandas as pd
import pytest
from websockets import ConnectionClosedError, InvalidStatus

import streamts as st
from streamts.app.dashboard import Dashboard
from streamts.app.dashboard.alert_list import MAX_ALERTS, AlertList
from streamts.app.dashboard.client import MAX_SEARCH_RESULTS, ClientSession, View
from streamts.app.dashboard.model import RunModel
from streamts.app.dashboard.panels import MONITOR_PANELS, build_panels
from streamts.monitor import pair_outputs
from streamts.runtime.alerts.event import AlertEvent, resolve_alert
from tests.dashboard.helpers import BackgroundRun, wait_until


def build_graph():
    graph = st.Graph(every="100ms")
    x = graph.input("x")
    graph.output(x=x, acf=st.ACF(100, 200)(x).acf)
    return graph


def build_ticks(start_seconds, count=1000):
    times = start_seconds * 10**9 + np.arange(count) * 10**8
    return {"time": times, "key": ["x"] * count, "value": st.simulate.random_walk(count, seed=0)}


def read_extent(run):
    return (run.read_sections()["series"] or {"extent": [0, 0]})["extent"]


def test_rejects_foreign_origin_host_path_and_invalid_view():
    with BackgroundRun(build_graph) as run, httpx.Client(trust_env=False) as client:
        assert run.url.startswith("http://127.0.0.1:")
        assert client.get(run.url, headers={"Host": "elsewhere.example:80"}).status_code == 403
        for path in "%2e%2e/server.py", "ranking.json":  # only the monitor has a ranking
            assert client.get(run.url + path).status_code == 404
        with (
            pytest.raises(InvalidStatus, match="403"),
            run.connect_client(origin="http://a.example"),
        ):
            pass
        with pytest.raises(ConnectionClosedError, match="not a valid view"):
            run.read_sections(span=-1)
        with pytest.raises(OSError, match="in use"):
            asyncio.run(Dashboard(run.port).open(build_graph().schema))


def test_stalled_client_does_not_block_run_or_other_clients():
    with BackgroundRun(build_graph) as run, run.connect_client(max_queue=1) as stalled:
        run.send_ticks(build_ticks(1_700_000_000, 6000))
        wait_until(lambda: read_extent(run)[1] > 1_700_000_590)
        for span in range(500, 540):
            stalled.send(json.dumps({"span": span}))
        run.send_ticks(build_ticks(1_700_000_600, 6000))
        wait_until(lambda: read_extent(run)[1] > 1_700_001_190)
        stalled.close_timeout = 0


def test_history_follows_clock_step_back_from_wrong_year():
    with BackgroundRun(build_graph) as run:
        run.send_ticks(build_ticks(1_731_622_400))
        wait_until(lambda: read_extent(run)[0] == 1_731_622_400)
        run.send_ticks(build_ticks(1_700_000_000))
        wait_until(lambda: read_extent(run)[1] < 1_700_000_100)
        alerts = wait_until(lambda: run.read_sections()["alerts"])
        assert "has changed its clock" in alerts[0]["message"]


def test_restart_with_added_output_keeps_history_of_other_columns(tmp_path):
    def build_changed_graph():
        graph = st.Graph(every="100ms")
        x = graph.input("x")
        graph.output(twice=2 * x, x=x, acf=st.ACF(100, 200)(x).acf)
        return graph

    with BackgroundRun(build_graph, checkpoint=tmp_path) as run:
        run.send_ticks(build_ticks(1_700_000_000, 300))
        wait_until(lambda: read_extent(run)[1] > 1_700_000_025)
    with BackgroundRun(build_changed_graph, checkpoint=tmp_path) as restarted:
        lows = restarted.read_sections()["series"]["lows"]
    assert lows["x"] == run.get_rows().x.tolist()
    assert set(lows["twice"]) == {None}


def test_ranking_json_equals_last_rows():
    ticks = st.simulate.market(1500, 3, 0.8, seed=2).ticks()
    with BackgroundRun(lambda: st.KeyedGraph(pair_outputs, "1s", pairs=[("y", "x")])) as run:
        assert run.read_ranking()["ranking"] == []
        run.send_ticks(ticks)
        wait_until(lambda: len(run.get_rows()) > 1490)
        document, last = run.read_ranking(), run.get_rows().iloc[-1]
    ranks = [(rank["symbol"], rank["leads"], rank["price"]) for rank in document["ranking"]]
    assert ranks == [("x", 1, last.b_price), ("y", 0, last.a_price)]
    [pair] = document["pairs"]
    assert (pair["key"], pair["leader"], pair["lead_seconds"]) == ("y|x", "x", -3)
    assert (pair["corr"], document["time"]) == (last["corr"], last.time.timestamp())


@pytest.mark.parametrize("name", ["SPRING", "MultiQueryDTW"])
def test_match_evidence_has_times_and_values_of_matched_rows(name):
    ticks, query = build_ticks(1_700_000_000), 50 + 9 * np.sin(np.arange(21) / 3)
    ticks["value"][300:321] = query

    def build_matcher_graph():
        graph = st.Graph(every="100ms")
        if name == "SPRING":
            matcher = st.SPRING(query, max_cost=0.01)
        else:
            matcher = st.MultiQueryDTW([[0, 9, 0, 9, 0, 9], query], band=2, max_cost=1e-6)
        graph.output(x=graph.input("x"), surge=matcher(graph.input("x")))
        return graph

    with BackgroundRun(build_matcher_graph) as run:
        run.send_ticks(ticks)
        wait_until(lambda: read_extent(run)[1] > 1_700_000_090)
        [alert] = run.read_sections()["alerts"]
        evidence = run.read_sections(alert=alert["id"])["evidence"]
    assert (evidence["start"], evidence["end"]) == (1_700_000_030, 1_700_000_032)
    for curve in evidence["curves"]:
        assert curve["values"] == pytest.approx(query)


def test_removed_pairs_leave_ranking():
    ticks = st.simulate.market(600, 3, 0.8, seed=2).ticks().to_pandas()
    ticks = pd.concat([ticks, ticks[ticks.key == "y"].assign(key="z")]).sort_values("time")
    graph = st.KeyedGraph(pair_outputs, "1s", pairs=[("y", "x"), ("z", "x")])
    with BackgroundRun(lambda: graph) as run:
        run.send_ticks(ticks)
        wait_until(lambda: len(run.get_rows()) > 1180)
        assert [rank["leads"] for rank in run.read_ranking()["ranking"]] == [2, 0, 0]
        graph.remove(("y", "x"))
        ranks = [(rank["symbol"], rank["leads"]) for rank in run.read_ranking()["ranking"]]
        assert ranks == [("x", 1), ("z", 0)]
        assert run.read_sections()["series"]["key"] == "z|x"
        graph.remove(("z", "x"))
        assert run.read_ranking()["pairs"] == []


def build_sections(graph, ticks, **view):
    """Return the first message for a client of a dashboard that has no run attached."""
    model = RunModel(graph.schema)
    for batch in graph.run(ticks).to_batches():
        model.add_batch(batch)
    return json.loads(ClientSession(model, "").build_message(View(**view), 1))


def test_row_timeout_without_attached_run_exceeds_bar_length():
    graph = st.Graph(every="1min")
    graph.output(x=graph.input("x"))
    health = build_sections(graph, st.simulate.ticks({"x": [1.0, 2.0, 3.0]}, "1min"))["health"]
    assert health["rowTimeout"] == health["idleAfter"] == 180


def test_search_lists_exact_key_first_among_many_matches():
    keys = [*(f"A{i}-BTC" for i in range(2 * MAX_SEARCH_RESULTS)), "BTC"]
    ticks = st.simulate.ticks({key: [1.0] for key in keys}, "1min")
    sections = build_sections(st.KeyedGraph(lambda x: {"x": x}, "1min"), ticks, search="BTC")
    matches = sections["keys"]["matches"]
    assert (matches[0], len(matches)) == ("BTC", MAX_SEARCH_RESULTS)


def build_alert(index, end=None):
    return AlertEvent(str(index), "hot", None, index, "firing", "info", "", {}, index, end)


def test_full_alert_list_evicts_ended_alerts_before_active_ones():
    alerts = AlertList()
    for alert in build_alert(0), build_alert(1), resolve_alert(build_alert(1), 2, "", {}):
        alerts.add_alert(alert, None)
    for index in range(2, MAX_ALERTS + 2):
        alerts.add_alert(build_alert(index, end=index), None)
    assert list(map(int, alerts.by_id)) == [0, *range(3, MAX_ALERTS + 2)]


def test_list_of_active_alerts_is_bounded_and_accepts_new_alert():
    alerts = AlertList()
    for index in range(MAX_ALERTS):
        alerts.add_alert(build_alert(index), None)
    alerts.add_alert(build_alert(MAX_ALERTS, end=MAX_ALERTS), None)
    assert list(map(int, alerts.by_id)) == list(range(1, MAX_ALERTS + 1))


@pytest.mark.parametrize("every", ["1s", "1d"])
def test_added_monitor_output_has_chart_whatever_its_prefix(every):
    names = ["a_volume", "lead_score", "rolling_mean", "spread"]
    graph = st.pair_monitor("x", "y", every)
    graph.output(**dict.fromkeys(names, graph.input("x")))
    assert [panel.title for panel in build_panels(graph.schema)[len(MONITOR_PANELS) :]] == names
