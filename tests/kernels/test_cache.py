"""The disk cache of compiled code: reuse, invalidation, and unusable files or directories."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import streamts
from streamts.kernels.compiler import cache
from streamts.kernels.compiler.targets import PORTABLE_TARGET

PROBE_MODULE = """
from streamts.kernels.jit import c_entry
{keyword}from streamts.probe_constant import VALUE

str(VALUE)  # resolves a lazy import, as numba reads the module's dict

def get_value(a, b, c):
    return VALUE

compiled = c_entry(get_value).entry
print(compiled.ctypes(0, 0, 0), "hit" if compiled.cache_hits else "miss")
"""
# Permissions don't restrict root, so an audit hook refuses writes as a read-only mount would.
READ_ONLY = """
import os, sys
def refuse_writes(event, arguments):
    if event == "os.mkdir" or event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        raise OSError(30, "Read-only file system")
import numba
sys.addaudithook(refuse_writes)
"""
OTHER_PROCESSOR = """
import llvmlite.binding
llvmlite.binding.get_host_cpu_name = lambda: "nehalem"
"""


@pytest.fixture
def install_directory(tmp_path):
    package = tmp_path / "streamts"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(streamts.__file__).parent, package, ignore=ignore)
    (package / "probe.py").write_text(PROBE_MODULE.format(keyword=""))
    (package / "probe_constant.py").write_text("VALUE = 1\n")
    return tmp_path


def start_probe(directory, setup="", **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(directory), "XDG_CACHE_HOME": str(directory / "home")}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", f"{setup}\nimport streamts.probe"],
        cwd=directory,
        env=environment | variables,
        stdout=subprocess.PIPE,
        text=True,
    )


def run_probe(directory, setup="", **variables):
    return start_probe(directory, setup, **variables).communicate()[0].strip()


def test_concurrent_cold_starts_fill_the_cache(install_directory):
    processes = [start_probe(install_directory) for _ in range(4)]
    assert [process.communicate()[0].split()[0] for process in processes] == ["1"] * 4
    assert run_probe(install_directory) == "1 hit"


def test_edit_to_a_docstring_keeps_the_cache(install_directory):
    for docstring, expected in ("One line.", "1 miss"), ("Two\nlines.", "1 hit"):
        source = f'"""{docstring}"""\nVALUE = 1\n'
        (install_directory / "streamts/probe_constant.py").write_text(source)
        assert run_probe(install_directory) == expected


@pytest.mark.parametrize("is_lazy", [False, True])
def test_edit_to_an_imported_module_invalidates_the_cache(install_directory, is_lazy):
    if is_lazy:
        (install_directory / "streamts/probe.py").write_text(PROBE_MODULE.format(keyword="lazy "))
    assert [run_probe(install_directory) for _ in range(2)] == ["1 miss", "1 hit"]
    (install_directory / "streamts/probe_constant.py").write_text("VALUE = 2\n")
    assert run_probe(install_directory) == "2 miss"


@pytest.mark.parametrize("has_cache_dir", [False, True])
def test_read_only_cache_is_read(install_directory, has_cache_dir):
    variables = {"NUMBA_CACHE_DIR": str(install_directory / "cache")} if has_cache_dir else {}
    assert run_probe(install_directory, READ_ONLY, **variables) == "1 miss"
    assert not list(install_directory.rglob("*.nbc"))
    assert run_probe(install_directory, **variables) == "1 miss"
    assert run_probe(install_directory, READ_ONLY, **variables) == "1 hit"


def test_user_directory_replaces_an_unwritable_package_directory(install_directory):
    (install_directory / "streamts/__pycache__").touch()
    assert [run_probe(install_directory) for _ in range(2)] == ["1 miss", "1 hit"]


def test_corrupt_file_is_a_miss_and_is_replaced(install_directory):
    run_probe(install_directory)
    (path,) = install_directory.rglob("*.nbc")
    content = path.read_bytes()
    for corrupt in b"", content[:-9], content[:999] + bytes([content[999] ^ 1]) + content[1000:]:
        path.write_bytes(corrupt)
        assert run_probe(install_directory) == "1 miss"
    assert run_probe(install_directory) == "1 hit"


def test_only_portable_code_is_reused_on_another_processor(install_directory):
    assert run_probe(install_directory) == "1 miss"
    variables = {"NUMBA_CPU_NAME": PORTABLE_TARGET.cpu_name, "NUMBA_CPU_FEATURES": ""}
    assert run_probe(install_directory, **variables) == "1 miss"
    assert run_probe(install_directory, OTHER_PROCESSOR) == "1 hit"
    assert run_probe(install_directory, OTHER_PROCESSOR, NUMBA_ENABLE_AVX="0") == "1 miss"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("numba.__version__", "0.1"),
        ("llvmlite.__version__", "0.1"),
        ("sysconfig.get_config_var", lambda _: "cpython-399t"),
        ("llvmlite.binding.get_process_triple", lambda: "riscv64-unknown-linux-gnu"),
        ("numba.config.BOUNDSCHECK", not numba.config.BOUNDSCHECK),
        ("numba.config.OPT", 1),
    ],
)
def test_precompiled_file_is_a_miss_with_another_toolchain(tmp_path, monkeypatch, name, value):
    monkeypatch.setattr(cache, "PRECOMPILED_DIRECTORY", tmp_path)
    source_cache = cache.SourceCache("probe", ["streamts.errors"])
    content = hashlib.sha256(b"code").digest() + b"code"
    source_cache.write_file(tmp_path, PORTABLE_TARGET, content)
    assert source_cache.read_file([PORTABLE_TARGET]) == content
    monkeypatch.setattr(name, value)
    assert source_cache.read_file([PORTABLE_TARGET]) is None


FORK_SCRIPT = """
import multiprocessing
import streamts as st

def compute_means(seed):
    graph = st.KeyedGraph(lambda x: {"mean": st.RollingMean(9)(x)}, every="1s", threads=2)
    return graph.run(st.simulate.market(500, seed=seed).ticks())["mean"].to_pylist()

expected = [compute_means(seed) for seed in range(4)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(compute_means, range(4)) == expected
"""


def test_compiled_code_runs_after_a_fork():
    assert subprocess.run([sys.executable, "-c", FORK_SCRIPT], timeout=200).returncode == 0
