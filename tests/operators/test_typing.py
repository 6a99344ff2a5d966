"""Type checkers know the fields of nodes and results."""

import annotationlib
import json
import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import streamts as st
from streamts.graph import nodes
from tests.test_contract import OPERATORS

USER_SCRIPT = """
import streamts as st

graph = st.Graph(every="1s")
node = st.ADF(window=100)(graph.input("a"))
graph.output(adf=node, low=node.pvalue < 0.05, mean=st.RollingMean(5)(node.stat).diff())
print(node.operator.status, st.AR(2)(node.stat).operator.predict(3))
print(node.p_value)  # error
result = st.ADF(window=100).update(1.0)
print(result.pvalue, st.Naive().update_many([1.0]).forecast, st.RollingMean(5).update(1) + 1)
print(result.p_value)  # error
print(st.ADF(window=100).update_many([1.0]).p_value)  # error
print(st.Naive()(node.stat).forcast)  # error
print(st.Score()(node.stat, node.stat).mape)  # error
st.ADF(windw=100, window=100)  # error
"""


@pytest.mark.parametrize("operator", {type(op): op for op in OPERATORS}.values(), ids=repr)
def test_type_arguments_match_the_kernel(operator):
    (base,) = type(operator).__orig_bases__
    arguments = typing.get_args(base)
    assert arguments
    if operator.result_type:
        name = arguments[0]
        name = name.__forward_arg__ if isinstance(name, annotationlib.ForwardRef) else name
        fields = annotationlib.get_annotations(getattr(nodes, name))
        assert fields == dict.fromkeys(operator.result_type._fields, st.Stream)
        assert arguments[1] is operator.result_type


def run_checker(directory, *arguments):
    """The checkout is on the search path, as it is in an editable install."""
    (directory / "script.py").write_text(USER_SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(st.__file__).parents[1])}
    command = [sys.executable, "-m", *arguments, "script.py"]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def get_planted_lines():
    return [i for i, line in enumerate(USER_SCRIPT.split("\n"), 1) if line.endswith("# error")]


def test_mypy_reports_exactly_the_planted_errors(tmp_path):
    output = run_checker(tmp_path, "mypy").stdout
    errors = re.findall(r"^(.+?):(\d+): error", output, re.MULTILINE)
    assert errors == [("script.py", str(line)) for line in get_planted_lines()], output


def test_pyright_reports_exactly_the_planted_errors(tmp_path):
    output = run_checker(tmp_path, "pyright", "--outputjson", "--pythonpath", sys.executable).stdout
    lines = [
        error["range"]["start"]["line"] + 1 for error in json.loads(output)["generalDiagnostics"]
    ]
    assert lines == get_planted_lines(), output
