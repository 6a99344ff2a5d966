"""Headless Chromium, and what the tests read from a page."""

import contextlib
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}
# Records the text of the axes, which are drawn on a canvas.
RECORD_CANVAS_TEXT = """
const prototype = CanvasRenderingContext2D.prototype, {fillText, clearRect} = prototype;
prototype.clearRect = function (...args) { this.canvas.labels = []; clearRect.apply(this, args); };
prototype.fillText = function (...args) { this.canvas.labels?.push(args[0]); fillText.apply(this, args); };
"""  # noqa: E501
FIND_LINE_COLUMNS = """(card) => {
    const canvas = card.querySelector("canvas"), over = card.querySelector(".u-over");
    const {offsetLeft: left, offsetWidth: width} = over;
    const {data} = canvas.getContext("2d").getImageData(left, 0, width, canvas.height);
    const columns = Array(width).fill(false);
    for (let i = 0; i < data.length; i += 4) {
        if (data[i + 3] > 100 && data[i + 2] - data[i] > 120) columns[(i / 4) % width] = true;
    }
    return columns;
}"""


@contextlib.contextmanager
def launch_browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@contextlib.contextmanager
def open_page(browser):
    """Yield a page. Fail on a script error, a dialog or a request to another host."""
    page, errors = browser.new_page(viewport=DESKTOP), []
    page.add_init_script(RECORD_CANVAS_TEXT)
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("dialog", lambda dialog: errors.append(dialog))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or errors.append(r.url))
    yield page
    page.close()
    assert not errors


def get_chart(page, title):
    return page.locator("#panels section", has=page.locator("h2", has_text=title)).first


def read_axis_labels(chart):
    return chart.locator("canvas").evaluate("(canvas) => canvas.labels")


def find_line_columns(chart):
    """Return, for each pixel column of the plot area, whether the first series is drawn in it."""
    return chart.evaluate(FIND_LINE_COLUMNS)


def hover_chart(chart, fraction):
    area = chart.locator(".u-over")
    area.hover(position={"x": area.bounding_box()["width"] * fraction, "y": 50})


def parse_number(text):
    """Return the first number in `text`. A duration is converted to seconds."""
    text = text.replace("\N{MINUS SIGN}", "-").replace(",", "")
    number, unit = re.search(r"(-?\d+\.?\d*)( ms| µs)?", text).groups()
    return float(number) * {None: 1, " ms": 1e-3, " µs": 1e-6}[unit]
