"""`NUMBA_BOUNDSCHECK=1`, which `make test-bounds` relies on, covers SIMD loads and kernels."""

import os
import subprocess
import sys
from pathlib import Path

OUT_OF_BOUNDS_SCRIPT = """
import numpy as np
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import jit_entry
from streamts.kernels.compiler.simd import extract_lane, load

def get_second_value(x: Vector) -> float:
    return extract_lane(load(x, 1), 0)

jit_entry(get_second_value)(np.zeros(8))
"""

KERNEL_SCRIPT = """
import streamts as st
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import kernel
from streamts.operators.driver import State
from streamts.operators.fields import Number

@kernel
def read_past_end(state: State, x: Vector, out: Number) -> int:
    out[0] = x[x.size]
    return 1

class Overrun(st.Operator):
    kernel = read_past_end

    def new_state(self):
        return State()

def test_overrun():
    Overrun().update_many([1.0])
"""


def run_with_bounds_checks(*arguments):
    command, root = [sys.executable, *arguments], Path(__file__).parents[2]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)


def test_simd_load_is_bounds_checked():
    assert "IndexError" in run_with_bounds_checks("-c", OUT_OF_BOUNDS_SCRIPT).stderr


def test_out_of_bounds_index_in_kernel_fails_its_test(tmp_path):
    (path := tmp_path / "test_overrun.py").write_text(KERNEL_SCRIPT)
    process = run_with_bounds_checks("-m", "pytest", "-c", "pyproject.toml", path)
    assert process.returncode == 1
    assert "IndexError" in process.stdout
