"""Time the start-up of a new process: `python -m benchmarks.startup [--wheel PATH]`."""

import argparse
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.timing import measure_best_times, measure_time

ROOT = Path(__file__).parents[1]
BASELINE_SCRIPT = "import numba, pyarrow"
OPERATOR_SCRIPT = "import streamts as st; st.RollingCorr(2).update_many([1, 2], [2, 1])"
MONITOR_SCRIPT = """
import streamts as st
graph = st.pair_monitor("a", "b")
graph.compile()
graph.push("a", 0, 1.0)
graph.close()
"""


def prepare_process(directory, package_path, *arguments, **variables):
    """Return a function that runs Python with `arguments`, and with a new, empty kernel cache."""
    cache = tempfile.mkdtemp(dir=directory)
    environment = os.environ | variables
    environment |= {"PYTHONPATH": str(package_path), "NUMBA_CACHE_DIR": cache}
    environment |= {"XDG_CACHE_HOME": cache}
    # Enable the bytecode cache, because pip compiles an installed package.
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{directory}/bytecode"}
    command = [sys.executable, "-P", *arguments]
    return lambda: subprocess.run(command, env=environment, check=True, capture_output=True)


def print_row(name, elapsed):
    print(f"| {name} | {elapsed:.2f} s |", flush=True)


def build_wheel(directory):
    options = "--quiet", "--no-deps", "--wheel-dir", directory
    command = [sys.executable, "-m", "pip", "wheel", *options, ROOT]
    print_row("Building the wheel", measure_time(lambda: subprocess.run(command, check=True)))
    return next(directory.glob("*.whl"))


def time_wheel(directory, wheel):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed := directory / "installed")
    arguments = {
        f"`{BASELINE_SCRIPT}`": ("-c", BASELINE_SCRIPT),
        "From a wheel, to an operator's first result": ("-c", OPERATOR_SCRIPT),
        "From a wheel, to the pair monitor's first row": ("-c", MONITOR_SCRIPT),
        "`streamts --help`": ("-m", "streamts", "--help"),
    }
    jobs = [prepare_process(directory, installed, *items) for items in arguments.values()]
    for run_process in jobs:
        run_process()
    if compiled := list(directory.glob("*/streamts/*.nbc")):
        raise AssertionError(f"the wheel's kernels were not used: {compiled[0].name} was compiled")
    for name, elapsed in zip(arguments, measure_best_times(*jobs), strict=True):
        print_row(name, elapsed)


def time_checkout(directory):
    """Time the first and later starts of the checkout, as in an editable install."""
    for name, script, variables in (
        ("an operator", OPERATOR_SCRIPT, {}),
        ("the pair monitor", MONITOR_SCRIPT, {}),
        ("the pair monitor on one core", MONITOR_SCRIPT, {"PYTHON_CPU_COUNT": "1"}),
    ):
        run_process = prepare_process(directory, ROOT, "-c", script, **variables)
        print_row(f"Editable, {name}, with nothing compiled yet", measure_time(run_process))
        if not variables:
            print_row(f"Editable, {name}, afterwards", *measure_best_times(run_process))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheel", type=Path, help="time this wheel instead of building one")
    wheel = parser.parse_args().wheel
    print("| A new process | Time |\n|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        time_wheel(directory, wheel or build_wheel(directory))
        time_checkout(directory)
