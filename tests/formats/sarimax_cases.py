"""Writes SARIMAX snapshots: `python -m tests.formats.sarimax_cases OUTPUT_FILE`.

They cover two stored fields that SARIMAX's example arguments leave at their initial values: the
deferred Kalman corrections, which need a season of over 12 rows, and the input activity, which
needs a constant exogenous input and a `halflife`.
"""

import sys
from compression import zstd
from pathlib import Path

import msgspec
import numpy as np

import streamts as st
from tests.formats.operator_cases import build_case, simulate_inputs

SNAPSHOT_ROWS = {"during_gap": 410, "after_gap": 440}
CONTINUATION_ROWS = 100


def create_operator():
    return st.SARIMAX((1, 0, 1), (0, 1, 1, 24), exog=1, halflife=100)


def generate_cases():
    inputs = simulate_inputs(create_operator(), missing_fraction=0.05)
    inputs[0, 400:420] = np.nan
    inputs[1, 380:] = 50.0
    for name, row in SNAPSHOT_ROWS.items():
        operator = create_operator()
        operator.update_many(*inputs[:, :row])
        yield name, build_case(operator, inputs[:, row : row + CONTINUATION_ROWS])


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(zstd.compress(msgspec.msgpack.encode(dict(generate_cases())), 19))
