"""The discovery of entry points, and their compilation in worker processes."""

import ast
import os
import subprocess
import sys

import numba
import pytest

import streamts as st
from streamts.app.cli import compile as compile_command
from streamts.app.cli import main
from streamts.checks.discovery import create_example_operators
from streamts.kernels.compiler import cache
from streamts.kernels.compiler.sources import PACKAGE_DIRECTORY
from streamts.kernels.compiler.targets import PORTABLE_TARGET, get_native_target
from streamts.kernels.jit import jit_entry
from streamts.operators import driver, parallel_compile
from streamts.operators.entry_points import find_all_entry_points
from streamts.operators.transforms.hold import fill_forward

CONSTRUCTORS = {"jit_entry", "jit_entry_with_gil", "c_entry"}


def list_subclasses(base):
    return [item for child in base.__subclasses__() for item in (child, *list_subclasses(child))]


def count_constructor_uses(path):
    source = path.read_text()
    nodes = list(ast.walk(ast.parse(source))) if "kernels.jit" in source else []
    callees = [node.func for node in nodes if isinstance(node, ast.Call)]
    callees += [item for node in nodes for item in getattr(node, "decorator_list", ())]
    return sum(getattr(callee, "id", None) in CONSTRUCTORS for callee in callees)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "PRECOMPILED_DIRECTORY", tmp_path / "precompiled")
    numba.config.reload_config()
    yield tmp_path / "streamts"
    monkeypatch.undo()
    numba.config.reload_config()


@pytest.fixture
def small_entry_points(monkeypatch):
    """Two entry points that are not loaded, and enough cores to compile them in parallel."""
    monkeypatch.setattr(parallel_compile, "MIN_ENTRY_POINTS", 2)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    return [
        jit_entry(driver.set_port_address._function),
        driver.get_kernel_entry.__wrapped__(fill_forward),
    ]


def test_every_declared_entry_point_is_found():
    found = find_all_entry_points()
    assert len({point.name for point in found}) == len(found)
    paths = PACKAGE_DIRECTORY.glob("**/*.py", recurse_symlinks=True)
    declared_count = sum(map(count_constructor_uses, paths)) - 1  # one is in `get_kernel_entry`
    assert sum(point._function.__module__ == point.module for point in found) == declared_count


def test_every_operator_kernel_is_found():
    found = find_all_entry_points()
    operators = create_example_operators()
    classes = [item for item in list_subclasses(st.Operator) if hasattr(item, "kernel")]
    classes = [item for item in classes if item.__module__.startswith("streamts.")]
    expected = {driver.get_kernel_entry(item.kernel) for item in classes}
    expected |= {operator.get_entry_point() for operator in operators}
    assert len(expected) > 50
    assert [point.name for point in expected if point not in found] == []


def test_workers_fill_the_cache_and_exit(empty_cache, small_entry_points, monkeypatch):
    workers, start_process = [], subprocess.Popen

    def record_process(*args, **kwargs):
        workers.append(start_process(*args, **kwargs))
        return workers[-1]

    monkeypatch.setattr(subprocess, "Popen", record_process)
    for _ in range(2):
        parallel_compile.prefill_cache(small_entry_points)
    assert [worker.returncode is not None for worker in workers] == [True, True]
    assert parallel_compile.select_uncached(small_entry_points, [get_native_target()]) == []


@pytest.mark.parametrize("executable", ["/missing/python", "{directory}/application", None])
def test_prefill_without_an_interpreter_does_nothing(
    empty_cache, small_entry_points, tmp_path, monkeypatch, executable
):
    (tmp_path / "application").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", executable and executable.format(directory=tmp_path))
    parallel_compile.prefill_cache(small_entry_points)
    assert not list(empty_cache.glob("*"))


@pytest.mark.parametrize(("limit", "expected"), [("max", 8), (3 << 30, 3), (1 << 20, 1)])
def test_memory_limit_caps_the_worker_count(tmp_path, monkeypatch, limit, expected):
    (path := tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(parallel_compile, "CGROUP_MEMORY_LIMIT", path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    assert parallel_compile.get_worker_limit() == expected


def test_worker_abandons_its_request_when_stdin_closes(empty_cache):
    request = "streamts.graph.engine.commands streamts.graph.engine.commands.run_command\n"
    command = [sys.executable, "-c", parallel_compile.WORKER_SCRIPT, *sys.path]
    process = subprocess.run(command, input=request, text=True, capture_output=True, check=True)
    assert process.stdout == process.stderr == ""
    assert not list(empty_cache.glob("*"))


def test_compile_command_fills_the_directory_with_portable_code(
    empty_cache, small_entry_points, tmp_path, monkeypatch, capsys
):
    entry_points = small_entry_points[:1]
    monkeypatch.setattr(compile_command, "find_all_entry_points", lambda: entry_points)
    assert main(["compile", "--directory", str(tmp_path / "first")]) == 0
    assert "Compiling 1 kernels" in capsys.readouterr().err
    assert parallel_compile.select_uncached(entry_points, [PORTABLE_TARGET]) == []
    assert parallel_compile.select_uncached(entry_points, [get_native_target()]) == entry_points

    monkeypatch.setattr(cache, "PRECOMPILED_DIRECTORY", tmp_path / "first/streamts")
    assert main(["compile", "--directory", str(tmp_path / "second")]) == 0
    assert "Compiling" not in capsys.readouterr().err
    assert len(list(tmp_path.glob("second/streamts/*.nbc"))) == 1


def test_compile_command_fails_if_a_worker_does(
    empty_cache, small_entry_points, monkeypatch, capsys
):
    monkeypatch.setattr(compile_command, "find_all_entry_points", lambda: small_entry_points)
    monkeypatch.setattr(sys, "executable", "false")
    assert main(["compile", "--host"]) == 1
    assert "2 kernels could not be compiled" in capsys.readouterr().err
