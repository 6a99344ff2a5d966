"""The report's HTML, rendered in headless Chromium."""

import base64
import io
import re
import shutil
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

from streamts.app.report import build_report
from tests.report.inputs import read_directory, simulate_followers, simulate_pair

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
A4_CONTENT_WIDTH = 703  # 210 mm less two margins of 12 mm, in CSS pixels
FIND_CLIPPED_ELEMENTS = """[...document.querySelectorAll("body, body *")]
    .filter(node => node.scrollWidth > node.clientWidth + 1
        || node.getBoundingClientRect().right > innerWidth)
    .map(node => node.tagName)"""
GET_MIN_CHART_SCALE = "Math.min(...[...document.images].map(i => i.width / i.naturalWidth))"
SPECIAL_NAMES = ["<script>document.title=1</script>", "$x^$", "=1+1", '"><b>{{7*7}}', "_日本円"]


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def report_viewer(browser, tmp_path):
    """A function that opens a report and checks that images load, with no requests or logs."""
    page, path, events = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))

    def open_report(report):
        path.write_text(report.html(), encoding="utf-8")
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert [item for item in events if not item.startswith("data:")] == [path.as_uri()]
        return page

    yield open_report
    page.close()


def get_chart_texts(page):
    images = page.evaluate("[...document.images].map(image => image.src.split(',')[1])")
    trees = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
    return {node.text for tree in trees for node in tree.findall(".//{*}text")}


def get_chart_titles(page):
    return page.locator("figcaption strong").all_inner_texts()


def test_pair_report_starts_with_findings_and_fits_mobile_viewport(report_viewer, data):
    report = build_report(read_directory(data / "ticks"))
    page = report_viewer(report)
    assert page.locator("h2").first.inner_text() == "Findings"
    assert page.locator("#findings li p").all_text_contents() == report.findings
    assert get_chart_titles(page) == [
        "Prices",
        "Cross-correlation",
        "Rolling correlation",
        "Lead-lag over time",
        "Fitted spread",
        "DTW path in its band",
        *["Returns", "ACF of returns", "ACF of absolute returns"] * 2,
    ]
    assert len(page.content()) < 1_000_000
    assert not re.search(r"\brows?\b", " ".join([page.inner_text("body"), *get_chart_texts(page)]))
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_correlation_in_table_equals_finding(report_viewer):
    report = build_report(simulate_followers({"x": 0, "y": 3}))
    page = report_viewer(report)
    [(corr, interval)] = re.findall(
        r"at (\S+) over \S+ shared intervals of (.+?) \(", report.findings[1]
    )
    assert page.inner_text("td[data-label='Correlation']") == corr
    assert page.inner_text("td[data-label='Over intervals of']") == interval
    assert float(corr) == pytest.approx(0.5, abs=0.2)  # half of the variance is shared
    assert abs(report.json()["corr"]) < 0.1  # the lead hides it in single bars


def test_layout_fits_phone_and_a4_and_follows_color_scheme(report_viewer):
    delays = {f"{name}-perpetual-futures-BTCUSDT": 2 * i for i, name in enumerate("abc")}
    page = report_viewer(build_report(simulate_followers(delays, rows=600)))
    for media, width, scheme, is_dark in [
        ("screen", 390, "light", False),
        ("screen", 390, "dark", True),
        ("screen", 1041, "dark", True),
        ("print", A4_CONTENT_WIDTH, "dark", False),
    ]:
        page.emulate_media(media=media, color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        page.reload()
        assert page.evaluate(FIND_CLIPPED_ELEMENTS) == []
        assert page.evaluate(GET_MIN_CHART_SCALE) > 0.7
        pixels = imread(io.BytesIO(page.locator("img").last.screenshot()))[..., :3]
        assert (np.median(pixels) < 0.2) == is_dark
        assert np.ptp(pixels.mean(axis=2)) > 0.6  # the labels contrast with the background


def test_single_series_has_only_univariate_charts(report_viewer):
    page = report_viewer(build_report({"x": simulate_pair(300)["x"]}, log=False))
    assert get_chart_titles(page) == [
        "Levels",
        "Changes",
        "ACF of changes",
        "ACF of absolute changes",
    ]


@pytest.mark.parametrize("count", [2, len(SPECIAL_NAMES)])
def test_series_names_are_escaped(report_viewer, count):
    names = SPECIAL_NAMES[:count]
    page = report_viewer(
        build_report(simulate_followers({name: 2 * i for i, name in enumerate(names)}, rows=600))
    )
    assert page.locator("script, b").count() == 0
    assert page.title().startswith(names[0])
    assert page.locator("#tests tr > th:first-child").all_inner_texts()[1 : count + 1] == names
    assert page.locator("#findings strong").first.inner_text().startswith(f"{names[0]} leads")
    assert {"<script>docum…tle=1</script>", *names[1:]} <= get_chart_texts(page)


def test_rendering_is_isolated_from_matplotlib_rcparams():
    report = build_report({"bell\a": simulate_pair(100)["x"]})
    expected = report.html()
    with matplotlib.rc_context({"axes.facecolor": "black", "text.usetex": True}):
        assert report.html() == expected
        assert matplotlib.rcParams["text.usetex"]
