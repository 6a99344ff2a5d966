"""A snapshot of a Python node is refused if, and only if, the node's function has changed."""

import copy
import os
import subprocess
import sys

import pytest

import streamts as st
from streamts.operators.fingerprint import compute_fingerprint, is_same_code
from streamts.serialization import decode_snapshot, encode_snapshot

SOURCE = """
import functools, math
SCALE = 2
def shift(x):
    return x + 7
def create_function(offset):
    calls, count = [], 0
    def convert(x, weights, power=3, *, floor=4):
        nonlocal count
        count += 1
        calls.append(x)
        a, b = shift(x), math.sin(x)
        if x in {"p", "q", "r"} or a < b:
            return max(a, b)
        return sum(w * SCALE for w in weights) + offset - power + floor
    return convert
target = functools.partial(create_function(5), weights=[0.5, 0.25])
"""
CLASS_SOURCE = """
class Model:
    def update(self, x):
        return self.scale(x)
    def scale(self, x):
        return 2 * x
    def snapshot(self):
        return b""
    def restore(self, data):
        pass
target = Model()
"""


def load_target(source):
    namespace = {"__name__": "user_module"}
    exec(source, namespace)
    return namespace["target"]


def build_graph(source):
    graph = st.Graph()
    graph.output(out=st.apply(load_target(source), graph.input("a")))
    return graph


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (SOURCE, "SCALE = 2", "SCALE = 9"),
        (SOURCE, "x + 7", "x + 8"),
        (SOURCE, "x + 7", "x - 7"),
        (SOURCE, "power=3", "power=6"),
        (SOURCE, "floor=4", "floor=6"),
        (SOURCE, "math.sin", "math.cos"),
        (SOURCE, "a < b", "b < a"),
        (SOURCE, "w * SCALE", "w / SCALE"),
        (SOURCE, "function(5)", "function(6)"),
        (SOURCE, "0.25", "0.75"),
        (CLASS_SOURCE, "2 * x", "3 * x"),
    ],
    ids=lambda text: text if len(text) < 20 else "",
)
def test_changed_function_is_refused(source, old, new):
    snapshot = build_graph(source).snapshot()
    build_graph(source).restore(snapshot)
    with pytest.raises(st.SnapshotError, match=r"PythonNode\((partial|Model)\) has changed"):
        build_graph(source.replace(old, new)).restore(snapshot)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import functools", "# a comment\n\n\nimport functools"),
        ("def shift(x):", 'def shift(x):\n    """A docstring."""'),
        ("max(a, b)", "max(\na,\nb,\n)"),
        ("x):\n    return x + 7", "value):\n    return value + 7"),
    ],
)
def test_layout_is_ignored(old, new):
    assert old in SOURCE
    first, second = (load_target(source) for source in (SOURCE, SOURCE.replace(old, new)))
    assert compute_fingerprint(first) == compute_fingerprint(second)


def test_variables_that_the_function_changes_are_ignored():
    target = load_target(SOURCE)
    before = compute_fingerprint(target)
    target(1.0)
    assert compute_fingerprint(target) == before


def test_copy_is_made_after_a_global_changes():
    target = load_target(SOURCE)
    node = st.PythonNode(target)
    node.update(1.0)
    target.func.__globals__["SCALE"] = 3
    assert copy.deepcopy(node).snapshot() == node.snapshot()


def test_fingerprint_is_the_same_in_other_processes():
    script = (
        f"{SOURCE}\nfrom streamts.operators.fingerprint import compute_fingerprint\n"
        "print(compute_fingerprint(target))"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        assert output.strip() == compute_fingerprint(load_target(SOURCE))


def test_other_python_version_is_compared_by_the_portable_digest():
    portable = compute_fingerprint(load_target(SOURCE)).split(":")[2]
    stored = f"cpython-399:other:{portable}"
    assert is_same_code(stored, compute_fingerprint(load_target(SOURCE)))
    assert not is_same_code(stored, compute_fingerprint(load_target(SOURCE.replace("7", "8"))))


def test_version_1_snapshot_without_a_fingerprint_opens():
    original, restored = st.PythonNode(abs), st.PythonNode(abs)
    original.update(None)
    with decode_snapshot("operator", original.snapshot()) as saved:
        del saved["fingerprint"]
    restored.restore(encode_snapshot("operator", saved))
    assert restored.missing == 1
