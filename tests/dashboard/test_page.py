"""The page in one Chromium. The tests of the market share one replay of three real venues."""

import re
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import streamts as st
from tests.dashboard.browser import (
    DESKTOP,
    PHONE,
    find_line_columns,
    get_chart,
    hover_chart,
    launch_browser,
    open_page,
    parse_number,
    read_axis_labels,
)
from tests.dashboard.helpers import (
    LIVE_START,
    SHIFT_TIME,
    START,
    BackgroundRun,
    VenueReplay,
    read_venue_ticks,
    wait_until,
)

pytestmark = pytest.mark.xdist_group("dashboard_page")
expect.set_options(timeout=60_000)
HTML_INJECTION = "<script>alert(1)</script><img src=x onerror=alert(2)>"
KEY = "kraken|coinbase"


@pytest.fixture(scope="module")
def page():
    with launch_browser() as browser, open_page(browser) as page:
        yield page


@pytest.fixture(scope="module")
def replay(data, tmp_path_factory):
    with VenueReplay(read_venue_ticks(data), tmp_path_factory.mktemp("checkpoint")) as replay:
        replay.advance_to(LIVE_START)
        wait_until(lambda: (replay.read_ranking()["time"] or 0) > LIVE_START.timestamp() - 30)
        yield replay


def open_range(page, replay, start, end):
    page.goto(
        f"{replay.url}?{urlencode({'key': KEY, 'from': start.isoformat(), 'to': end.isoformat()})}"
    )
    expect(page.locator("#selection")).to_have_text("kraken / coinbase")


def read_range(page):
    query = parse_qs(urlsplit(page.evaluate("location.href")).query)
    return [pd.Timestamp(query[name][0]) for name in ("from", "to") if name in query]


def test_first_screen_shows_ranking_and_alerts_and_equals_rows(page, replay):
    page.goto(replay.url)
    expect(page.locator("#headline")).to_have_text("coinbase leads")
    expect(page.locator("#selection")).to_contain_text("coinbase")
    expect(page.locator("#ranking tr").nth(1)).to_contain_text(re.compile(r"coinbase.*\d%"))
    expect(page.locator("#alerts")).to_contain_text("coinbase now leads kraken by")
    for selector in "#state", "#ranking", "#matrix", "#alerts li >> nth=0":
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.95)
    page.locator(f'#matrix .leads.alerted[data-key="{KEY}"]').click()
    expect(page.locator("#selection")).to_have_text("kraken / coinbase")
    expect(page.locator("#reason")).to_contain_text("silent")  # so the last bars have closed

    def compare_with_rows():
        last = replay.get_rows(KEY).ffill().iloc[-1]
        lead_legend = get_chart(page, "Lead").locator(".legend b")
        expected = [
            (page.locator(f'#matrix .leads[data-key="{KEY}"]'), -last.lead_seconds, 0.005),
            (page.locator("#tiles .value").nth(0), -last.lead_seconds, 0.005),
            (lead_legend, last.lead_seconds, 0.005),
            (page.locator("#tiles .value").nth(1), abs(last.receipt_lead_seconds), 0.005),
            (page.locator("#tiles .value").nth(2), round(last["corr"], 3), 0),
            (page.locator("#ranking tr").nth(1).locator("td").nth(1), last.b_price, 0),
        ]
        return all(
            parse_number(element.inner_text()) == pytest.approx(value, abs=tolerance)
            for element, value, tolerance in expected
        )

    wait_until(compare_with_rows)
    assert any(re.fullmatch(r".\d s", text) for text in read_axis_labels(get_chart(page, "Lead")))


def test_cursor_shows_time_and_values_of_row_on_all_charts(page, replay):
    start = START + pd.Timedelta("25min")
    open_range(page, replay, start, start + pd.Timedelta("2min"))
    prices, correlations = get_chart(page, "Price"), get_chart(page, "Correlation of returns")
    rows = replay.get_rows(KEY).set_index("time")

    def compare_with_row(chart, column):
        label, value = chart.locator(".legend time"), chart.locator(".legend b").first
        hover_chart(prices, 0.5)
        if label.inner_text() == "latest" or " to " in value.inner_text():
            return False
        time = pd.Timestamp(label.inner_text(), tz="UTC")
        assert abs(time - start - pd.Timedelta("1min")) < pd.Timedelta("15s")
        return parse_number(value.inner_text()) == round(rows[column][time], 3)

    wait_until(lambda: compare_with_row(prices, "a_price"))
    wait_until(lambda: compare_with_row(correlations, "corr"))


def test_zoom_is_linked_and_kept_in_address(page, replay):
    page.goto(f"{replay.url}?key={KEY}")
    prices, lead = get_chart(page, "Price"), get_chart(page, "Lead")
    hover_chart(prices, 0.25)
    page.mouse.down()
    hover_chart(prices, 0.5)
    page.mouse.up()
    start, end = wait_until(lambda: read_range(page))
    assert (start - START) / (replay.time - START) == pytest.approx(0.25, abs=0.02)
    assert (end - START) / (replay.time - START) == pytest.approx(0.5, abs=0.02)
    page.keyboard.press("+")
    page.keyboard.press("ArrowRight")
    wait_until(lambda: read_range(page)[0] > start + (end - start) * 0.37)
    assert (read_range(page)[1] - read_range(page)[0]) / (end - start) == pytest.approx(0.5, 0.01)
    times = [text for text in read_axis_labels(prices) if ":" in text]
    page.reload()
    wait_until(lambda: times == [text for text in read_axis_labels(lead) if ":" in text])
    assert f"{start:%H:%M}" < times[0] <= times[-1] < f"{end:%H:%M}"


def test_alert_zooms_to_itself_and_shows_lag_curves(page, replay):
    page.goto(f"{replay.url}?key=bitstamp|coinbase")
    page.locator("#alerts button", has_text="coinbase now leads kraken").last.press("Enter")
    expect(page.locator("#evidence .legend")).to_have_text(re.compile("before.*after"))
    expect(page.locator("#selection")).to_have_text("kraken / coinbase")
    start, end = wait_until(lambda: read_range(page))
    assert START + pd.Timedelta("20min") < start < SHIFT_TIME < end < LIVE_START
    [alert_id] = parse_qs(urlsplit(page.url).query)["alert"]
    evidence = replay.read_sections(key=KEY, alert=alert_id)["evidence"]
    before, after = (evidence["x"][np.argmax(curve["values"])] for curve in evidence["curves"])
    assert before in (0, -1)
    assert after in (-3, -4)
    page.keyboard.press("Escape")
    expect(page.locator("#evidence")).to_be_hidden()


def test_fits_phone_and_switches_theme(page, replay):
    page.set_viewport_size(PHONE)
    page.goto(replay.url)
    expect(get_chart(page, "Price").locator("canvas")).to_be_visible()
    for selector in "#state", "#ranking", "#alerts li >> nth=0":
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.95)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    hover_chart(prices := get_chart(page, "Price"), 0.5)
    expect(prices.locator(".legend")).to_contain_text(" to ")
    expect(prices.locator(".legend time")).to_be_in_viewport(ratio=0.95)
    page.set_viewport_size(DESKTOP)
    for color in "rgb(11, 15, 21)", "rgb(241, 243, 246)":
        page.keyboard.press("t")
        expect(page.locator("body")).to_have_css("background-color", color)


def test_status_reports_stopped_symbol_frozen_engine_and_cut_feed(page, replay):
    page.goto(f"{replay.url}?key={KEY}")
    state, reason, tile = (page.locator(s) for s in ("#state", "#reason", "#tiles .card >> nth=0"))
    with replay.play_ticks():
        expect(state).to_have_text("live")
        replay.muted_venue, outage_start = "kraken", replay.time
        expect(reason).to_contain_text(re.compile(r"No tick from kraken for \d"))
        expect(state).to_have_text("stale")
        expect(tile).to_contain_text("Latest lead (stale)")
        expect(page.locator("#ranking .stale")).to_contain_text("kraken")
        wait_until(lambda: replay.time - outage_start > pd.Timedelta("100s"))
        replay.muted_venue, outage_end = None, replay.time
        expect(state).to_have_text("live")
        with replay.freeze_loop():
            expect(reason).to_contain_text(re.compile(r"has not responded for \d"))
            expect(state).to_have_text("stale")
        expect(state).to_have_text("live")
    expect(reason).to_contain_text(re.compile(r"Last row .* s ago: the feed .* is silent"))
    expect(state).to_have_text("stale")
    expect(page.locator("#tiles")).to_have_css("opacity", "0.5")

    margin = (outage_end - outage_start) / 2
    open_range(page, replay, outage_start - margin, outage_end + margin)
    for title in "Price", "Lead":
        wait_until(lambda title=title: any(find_line_columns(get_chart(page, title))))
        before, _, first, second, _, after = np.array_split(
            find_line_columns(get_chart(page, title)), 6
        )
        assert (before.any(), first.any(), second.any(), after.any()) == (True, False, False, True)


def test_history_and_alerts_survive_restart(page, replay):
    page.goto(f"{replay.url}?key={KEY}")
    drifts, prices = page.locator("#alerts li", has_text="drift"), get_chart(page, "Price")
    expect(drifts.first).to_be_visible()
    messages, series = drifts.all_inner_texts(), replay.read_sections(key=KEY)["series"]
    replay.__exit__()
    try:
        expect(page.locator("#state")).to_have_text("ended")
    finally:
        replay.__enter__()
    expect(page.locator("#state")).not_to_have_text("ended")
    expect(drifts).to_have_text(messages, use_inner_text=True)
    expect(page.locator("#tiles")).to_have_css("opacity", "0.5")
    wait_until(lambda: np.mean(find_line_columns(prices)) > 0.8)
    restored = replay.read_sections(key=KEY)["series"]
    assert restored["extent"][0] == series["extent"][0]
    assert max(filter(None, restored["highs"]["b_price"])) == replay.get_rows(KEY).b_price.max()


def test_lead_at_edge_is_a_bound_and_axis_resolves_small_moves(page):
    market = st.simulate.market(1500, 5, 0.9, volatility=2e-6, prices=(1.09, 1.27), seed=1)
    ticks = market.ticks("1s", ("EURUSD", HTML_INJECTION))

    def build_graph():
        return st.pair_monitor("EURUSD", HTML_INJECTION, max_lag=5)

    with BackgroundRun(build_graph, HTML_INJECTION) as run:
        page.goto(run.url)
        expect(page.locator("#state")).to_have_text("warming up")
        expect(page.locator("h1")).to_have_text(HTML_INJECTION)
        run.send_ticks(ticks)
        expect(page.locator("#tiles")).to_contain_text(f"EURUSD leads {HTML_INJECTION} by ≥ 5 s")
        expect(get_chart(page, "Lead").locator(".legend")).to_contain_text("≥ 5 s")
        labels = [text for text in read_axis_labels(get_chart(page, "Price")) if text[:3] == "1.0"]
        assert len(set(labels)) == len(labels) > 1
        with run.freeze_loop():  # as if the process had been killed
            server = run.dashboard._server
            for connection in server.all_connections:
                connection.transport.get_extra_info("socket").shutdown(2)
            expect(page.locator("#state")).to_have_text("disconnected")


def test_insignificant_correlation_has_no_tile_value(page):
    ticks = st.simulate.market(600, 0, 0.0, seed=1).ticks()
    with BackgroundRun(lambda: st.pair_monitor("x", "y")) as run:
        run.send_ticks(ticks)
        page.goto(run.url)
        values = page.locator("#tiles .value")
        expect(values).to_contain_text(["No significant link", "Not significant"])
        assert run.get_rows()["corr"].notna().iloc[-1]


def test_finds_key_among_thousands_and_shows_old_match_over_query(page):
    query, values = np.sin(np.arange(21) / 3), st.simulate.random_walk(6000, seed=0)
    values[1000:1021] = values[1000] + 9 * query
    ticks = st.simulate.ticks({"pump-7": values}, "1min").to_pandas()
    others = pd.DataFrame({"time": ticks.time[0], "key": [f"fan-{i}" for i in range(3000)]})
    others["value"] = 1.0

    def define_outputs(x):
        return {"x": x, "surge": st.SubsequenceDTW(query, band=2, max_cost=0.01)(x)}

    with BackgroundRun(lambda: st.KeyedGraph(define_outputs, "1min")) as run:
        run.send_ticks(pd.concat([others, others.assign(time=ticks.time[2]), ticks]))
        page.goto(run.url)
        page.locator("#alerts button", has_text="pump-7 matched").click()
        first, last = (f"{ticks.time[row]:%Y-%m-%d %H:%M:%S}" for row in (1000, 1020))
        expect(page.locator("#evidence dd")).to_contain_text([first, last, "20 min"])
        expect(page.locator("#evidence .legend")).to_have_text("query x ")
        start, end = wait_until(lambda: read_range(page))
        assert ticks.time[800] < start < ticks.time[1000] < end < ticks.time[1300]
        page.keyboard.press("/")
        page.keyboard.type("AN-2999")
        expect(page.locator("#results button")).to_have_text(["fan-2999"])
        page.keyboard.press("Enter")
        expect(page.locator("#selection")).to_have_text("fan-2999")


def test_heat_map_cursor_finds_row_of_bar_longer_than_idle_after(page):
    def build_graph():
        graph = st.Graph(every="1min", idle_after="1s")
        graph.output(acf=st.ACF(3, 10)(graph.input("x")).acf)
        return graph

    with BackgroundRun(build_graph) as run:
        run.send_ticks(st.simulate.ticks({"x": st.simulate.random_walk(20, seed=0)}, "1min"))
        wait_until(lambda: len(run.get_rows()) >= 18)
        first_time = run.get_rows().time[12]
        end_time = first_time + pd.Timedelta("4min")
        page.goto(
            f"{run.url}?{urlencode({'from': first_time.isoformat(), 'to': end_time.isoformat()})}"
        )
        hover_chart(chart := get_chart(page, "acf"), 0.08)
        expect(chart.locator(".legend time")).to_have_text(f"{first_time:%Y-%m-%d %H:%M:%S}")


def test_idle_page_replaces_half_open_connection(page):
    def build_graph():
        graph = st.Graph(every="1s")
        graph.output(x=graph.input("x"))
        return graph

    with BackgroundRun(build_graph) as run, open_page(page.context.browser) as idle_page:
        idle_page.clock.install()
        idle_page.goto(run.url)
        expect(idle_page.locator("#state")).to_have_text("warming up")
        [connection] = run.dashboard._server.all_connections
        connection.transport.write = connection.data_received = lambda data: None

        def advance_until_reconnected():
            idle_page.clock.fast_forward(5000)
            return run.dashboard._server.all_connections - {connection}

        wait_until(advance_until_reconnected)
        run.send_ticks(st.simulate.ticks({"x": [7.0, 7.0, 7.0]}))
        expect(get_chart(idle_page, "x").locator(".legend b")).to_have_text("7")
