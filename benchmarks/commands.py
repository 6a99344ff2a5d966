"""Time each command from process start to exit: `python -m benchmarks.commands [FILTER ...]`.

The inputs are simulated CSV files with one price per second, and stdout is discarded. Each figure
is one run with a warm kernel cache. Only commands that contain every FILTER are run.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import streamts as st
from streamts.connectors.file_sinks.text import encode_json_lines

SMALL, MEDIUM, LARGE = 500, 100_000, 1_000_000  # rows per file
MISSING_FRACTION, QUERY_LENGTH = 0.3, 128
TWO_FILES, FIVE_FILES = "a.csv b.csv", "a.csv b.csv c.csv d.csv e.csv"
REPLAY_COMMAND = "replay frames.jsonl --speed 0 --port 0"
DEMO_COMMAND = "demo --speed 1000 -o out.arrows"
# The row count of each command's large input. A million rows of monitor output take gigabytes.
ROW_COUNT_BY_COMMAND = {
    "ticks a.csv": LARGE,
    "ticks a.csv --json": LARGE,
    "ticks a.csv -o out.parquet": LARGE,
    "search query.csv a.csv": LARGE,
    "report a.csv -o out.html": LARGE,
    f"report {TWO_FILES} -o out.html": LARGE,
    f"report {FIVE_FILES} --json": LARGE,
    f"watch {TWO_FILES} --quiet": LARGE,
    f"watch {TWO_FILES} --quiet -o out.arrows": MEDIUM,
    f"watch {TWO_FILES} --quiet -o out.parquet": MEDIUM,
    f"watch {TWO_FILES} --quiet -o out.csv": MEDIUM,
    f"watch {TWO_FILES} --json": MEDIUM,
    f"watch {TWO_FILES} c.csv --quiet": MEDIUM,
    REPLAY_COMMAND: MEDIUM,
    DEMO_COMMAND: None,
}
LABEL_SUFFIXES = {REPLAY_COMMAND: ", read by `watch`", DEMO_COMMAND: ", which has 9,000 rows"}
WARM_UP_COMMANDS = f"report {TWO_FILES} -o out.html", f"watch {TWO_FILES} c.csv", DEMO_COMMAND


@functools.cache
def write_inputs(root, row_count, missing_fraction):
    """Return a directory in `root` with one file per series. `a` leads `b`, and `c` leads `d`."""
    directory = Path(tempfile.mkdtemp(dir=root))
    activity = (1 - missing_fraction,) * 2
    pairs = (st.simulate.market(row_count, activity=activity, seed=seed) for seed in range(3))
    rounded_prices = (prices.round(6) for pair in pairs for prices in pair)
    series = dict(zip("abcde", rounded_prices, strict=False))
    times = np.datetime64("2024-01-01T00:00:00") + np.arange(row_count)
    for name, prices in series.items():
        table = pa.table({"time": times, "price": pa.array(prices, from_pandas=True)})
        pyarrow.csv.write_csv(table, directory / f"{name}.csv")
    np.savetxt(directory / "query.csv", st.simulate.random_walk(QUERY_LENGTH, seed=1))
    if row_count <= MEDIUM:
        ticks = st.simulate.ticks({name: series[name] for name in "ab"})
        (directory / "frames.jsonl").write_bytes(encode_json_lines(ticks.to_batches()[0]))
    return directory


def start_command(command, directory, stdout=subprocess.DEVNULL):
    environment = os.environ | {
        # Enable the bytecode cache, because pip compiles an installed package.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(directory.parent / "pyc"),
        "PYTHONPATH": str(Path(st.__file__).parents[1]),
    }
    return subprocess.Popen(
        [sys.executable, "-m", "streamts", *command.split()],
        cwd=directory,
        env=environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_exit(process):
    """Wait for `process` to exit successfully, and return its stderr."""
    stderr = process.communicate()[1]
    if process.returncode:
        raise RuntimeError(f"{process.args} exited with status {process.returncode}:\n{stderr}")
    return stderr


def run_command(command, directory):
    """Run `command` in `directory` and return its stderr. `replay` also gets a `watch` client."""
    if command != REPLAY_COMMAND:
        return wait_for_exit(start_command(command, directory))
    server = start_command(command, directory, subprocess.PIPE)
    try:
        client_command = f"watch {server.stdout.readline()} a b --no-reconnect --quiet"
        return run_command(client_command, directory) + wait_for_exit(server)
    finally:
        server.kill()


def time_command(command, directory):
    """Return the formatted run time of `command`. Repeat the run once if it compiled kernels."""
    for _ in range(2):
        start = time.perf_counter()
        stderr = run_command(command, directory)
        elapsed = time.perf_counter() - start
        for path in directory.glob("out.*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if "Compiling" not in stderr:
            break
    return f"{elapsed:.1f} s"


def main(filters):
    with tempfile.TemporaryDirectory() as root:
        small_inputs = write_inputs(root, SMALL, 0)
        for command in WARM_UP_COMMANDS:
            time_command(command, small_inputs)
        print(
            f"| `streamts` | {SMALL} rows a file | Rows a large file | Time "
            f"| {MISSING_FRACTION:.0%} empty |"
        )
        print("|---" * 5 + "|")
        for command, row_count in ROW_COUNT_BY_COMMAND.items():
            if not all(substring in command for substring in filters):
                continue
            label = f"`{command}`" + LABEL_SUFFIXES.get(command, "")
            cells = [label, time_command(command, small_inputs), "", "", ""]
            if row_count:
                large_times = (
                    time_command(command, write_inputs(root, row_count, missing_fraction))
                    for missing_fraction in (0, MISSING_FRACTION)
                )
                cells[2:] = f"{row_count:,}", *large_times
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
