import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples" / "warp"


@pytest.fixture
def example_runner(tmp_path, monkeypatch, capsys):
    """A function that runs the example `name` and returns the number printed after `label`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES_DIRECTORY)

    def run_example(name, label, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"), run_name="__main__")
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return float(re.search(rf"{label} +(\S+\d)", capsys.readouterr().out)[1])

    return run_example


@pytest.mark.parametrize(
    ("name", "expected"), [("sine", 1), ("bayesian_sine", 1.7), ("adstock", 1.8)]
)
def test_simulated_example_recovers_amplitude(example_runner, name, expected):
    assert example_runner(name, "amplitude") == pytest.approx(expected, rel=0.05)


def test_lynx_holdout_correlation(example_runner):
    assert example_runner("lynx", "correlation") == pytest.approx(0.60, abs=0.02)


def test_bitcoin_holdout_correlation(example_runner, data):
    correlation = example_runner("bitcoin", "log prices", data / "daily" / "BTC-USD.csv")
    assert correlation == pytest.approx(0.92, abs=0.02)
