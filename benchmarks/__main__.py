"""Time streamts and its peers in one run, check that their results match, and print a table."""

import argparse
import importlib
import os
import pkgutil
import platform
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding

from benchmarks import jobs
from benchmarks.data import add_data_argument
from benchmarks.timing import TABLE_HEADER


def main() -> None:
    # Peers get one thread, as streamts has. Libraries read these when they are imported.
    os.environ["POLARS_MAX_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"
    groups = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", choices=groups, help="job groups (default: all)")
    parser.add_argument("--ucr", type=Path, help="the UCR Suite (klon/ucrdtw) as a shared library")
    parser.add_argument("--ucr-mon", type=Path, help="MonashTS/UCR-Monash's UCR_MON executable")
    parser.add_argument("--csp-python", type=Path, help="a Python interpreter with csp installed")
    parser.add_argument("--checkout", type=Path, help="another version's source, as a peer")
    add_data_argument(parser)
    options = parser.parse_args()
    cpu_name = os.environ.get("NUMBA_CPU_NAME") or llvmlite.binding.get_host_cpu_name()
    print(f"{cpu_name}, Python {platform.python_version()}, numba {version('numba')}\n")
    print(TABLE_HEADER)
    for group in options.groups or groups:
        for comparison in importlib.import_module(f"benchmarks.jobs.{group}").run_jobs(options):
            print(comparison, flush=True)


if __name__ == "__main__":
    main()
