"""The Python examples in the README and the manual run, each page's in one namespace."""

import doctest
import re
from pathlib import Path

import pytest

from tests.mqtt.conftest import broker_factory  # noqa: F401 (a fixture)

ROOT = Path(__file__).parent.parent
# A block fenced as `py` is a fragment, which needs a live feed or a name that isn't shown.
EXAMPLE_PATTERN = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if EXAMPLE_PATTERN.search(page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if "MQTT_URL" in page.read_text():
        monkeypatch.setenv("MQTT_URL", request.getfixturevalue("broker_factory")().url)
    namespace = {"__name__": "__main__"}
    for code in EXAMPLE_PATTERN.findall(page.read_text()):
        if code.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
            assert not doctest.DocTestRunner().run(session, clear_globs=False).failed
            namespace = session.globs
        else:
            exec(compile(code, page.name, "exec"), namespace)


def test_relative_links_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
