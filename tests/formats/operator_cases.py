"""Writes operator snapshots: `python -m tests.formats.operator_cases OUTPUT_FILE`.

A case is a snapshot, the inputs that follow it and their outputs. Each operator gets one that
ends in a gap, and further ones until every stored field has left its initial value in some case.
"""

import dataclasses
import sys
from compression import zstd
from pathlib import Path

import msgspec
import numpy as np

from streamts.checks import create_example_operators

SECOND = 10**9
ROW_COUNT, CONTINUATION_ROWS = 1500, 24
HEADER_BYTES = 14


def simulate_inputs(operator, missing_fraction):
    """Prices in which each follows the previous one by 2 rows, and by 4 in the second half."""
    rng = np.random.default_rng(1)
    steps = rng.standard_t(5, (operator.arity, ROW_COUNT))
    delayed = np.arange(ROW_COUNT) - np.repeat([2, 4], ROW_COUNT // 2)
    for index in range(1, operator.arity):
        steps[index] = 0.4 * steps[index] + 0.9 * steps[index - 1, delayed]
    spectrum = np.fft.rfft(steps) * np.fft.rfft(0.9 ** np.arange(ROW_COUNT))
    prices = 50 + np.fft.irfft(spectrum, ROW_COUNT)
    if missing_fraction:
        prices[rng.random(prices.shape) < missing_fraction] = np.nan
        prices[:, 197:201] = np.nan
    return operator.example_inputs(prices)


def flatten_state(state, prefix=""):
    for name, value in state.items():
        if isinstance(value, dict):
            yield from flatten_state(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def read_fields(operator):
    state = msgspec.msgpack.decode(operator.snapshot()[HEADER_BYTES:])["state"]
    return dict(flatten_state(state))


def generate_cases(example):
    initial = read_fields(example.copy_for_graph(SECOND))
    uncovered = set(initial)
    for missing_fraction in 0.05, 0.0:
        operator, inputs = (
            example.copy_for_graph(SECOND),
            simulate_inputs(example, missing_fraction),
        )
        operator.update_many(*inputs[:, :199])
        for row in range(199, ROW_COUNT - CONTINUATION_ROWS):
            fields = read_fields(operator)
            changed = {name for name in uncovered if fields[name] != initial[name]}
            if changed:
                uncovered -= changed
                yield build_case(operator, inputs[:, row : row + CONTINUATION_ROWS])
            if not uncovered:
                return
            operator.update_many(*inputs[:, row : row + 1])


def build_case(operator, inputs):
    result = operator.copy_for_graph(SECOND).update_many(*inputs)
    columns = result._asdict() if isinstance(result, tuple) else {"value": result}
    return {
        "snapshot": operator.snapshot(),
        "inputs": inputs.tolist(),
        "outputs": {name: column.astype(float).tolist() for name, column in columns.items()},
    }


def get_defaults(operator):
    fields = dataclasses.fields(operator)
    return {f.name: repr(f.default) for f in fields if f.default is not dataclasses.MISSING}


if __name__ == "__main__":
    content = {}
    for example in create_example_operators():
        bound = example.copy_for_graph(SECOND)
        content[repr(example)] = {
            "defaults": get_defaults(example),
            "cases": list(generate_cases(bound)),
        }
    Path(sys.argv[1]).write_bytes(zstd.compress(msgspec.msgpack.encode(content), 19))
