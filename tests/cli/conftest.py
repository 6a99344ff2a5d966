import io
import re
import subprocess
import sys
from pathlib import Path

import pytest

from streamts.app.cli import main
from tests.cli.helpers import CommandResult

ROOT = Path(__file__).parents[2]
ANSI_STYLE = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name in "STREAMTS_DEBUG", "STREAMTS_WEBHOOK", "STREAMTS_PASSWORD":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli(capfd):
    """A function that runs a command in this process, with stdout redirected."""

    def run_command(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return CommandResult(status, *capfd.readouterr())

    return run_command


class FakeTerminal(io.TextIOWrapper):
    def isatty(self):
        return True


@pytest.fixture
def terminal_cli(cli, monkeypatch):
    """A function that runs a command on a 24-line terminal and returns the final screen."""

    def run_command(*arguments, columns=80, stream="stdout"):
        with monkeypatch.context() as patch:
            patch.setattr(sys, stream, terminal := FakeTerminal(io.BytesIO(), "utf-8"))
            for name, value in {"COLUMNS": columns, "LINES": 24, "TERM": "xterm"}.items():
                patch.setenv(name, str(value))
            result = cli(*arguments)
        assert result.status == 0, result.stderr
        terminal.flush()
        output = ANSI_STYLE.sub("", terminal.buffer.getvalue().decode())
        return (
            output if stream == "stderr" else output.split("\x1b[2K")[-1].removesuffix("\x1b[?25h")
        )

    return run_command


@pytest.fixture
def cli_process():
    """A function that starts a command in a subprocess."""
    processes = []

    def run_command(*arguments):
        command = [sys.executable, "-m", "streamts", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, text=True, **pipes))
        return processes[-1]

    yield run_command
    for process in processes:
        with process:
            process.kill()
