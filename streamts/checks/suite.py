"""The suite of checks. Each raises AssertionError if an operator violates the contract."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamts.checks.equivalence import (
    check_causality,
    check_chunking,
    check_graph,
    check_snapshot,
    check_ticks,
)
from streamts.checks.harness import (
    LOOSE_TOLERANCE,
    OperatorHarness,
)
from streamts.checks.robustness import (
    check_bounded_memory,
    check_constant_input,
    check_level_and_scale,
    check_missing_rows,
    check_skip,
    check_spikes,
)
from streamts.operators.base import Operator

type Oracle = Callable[..., Any]


def check_operator(operator: Operator, oracle: Oracle | None = None) -> None:
    """Run every check on copies of `operator`, with simulated inputs.

    Parameters
    ----------
    operator : Operator
        The operator to check. It is not modified.
    oracle : callable, optional
        A reference implementation, as described in `check_oracle`.

    Raises
    ------
    AssertionError
        If a check fails.

    Notes
    -----
    The operator must:

    - match `oracle` to 1e-8, and depend on no later row;
    - give the same results for any chunk size, in a graph, after a restore or a copy, and for any
      arrival order of ticks;
    - treat infinities as missing, and ``skip(n)`` as n missing rows;
    - be unaffected by an outlier after `lookback` rows, and be invariant as `level_free` and
      `scale_free` declare;
    - return no infinity for constant input, report its `status` correctly, and use bounded memory.

    To check a Python object, wrap it in a `PythonNode`.

    Examples
    --------
    >>> import streamts as st
    >>> check_operator(st.Transform("log"), oracle=lambda operator, x: np.log(x))
    """
    for check in CHECKS:
        check(OperatorHarness(operator))
    if oracle is not None:
        check_oracle(OperatorHarness(operator), oracle)


def check_oracle(harness: OperatorHarness, oracle: Oracle) -> None:
    """Check that the results match those of a reference implementation.

    Parameters
    ----------
    harness : OperatorHarness
        The operator under test.
    oracle : callable
        ``oracle(operator, *inputs)`` returns an array, or a mapping from some field names to
        arrays. `inputs` has missing rows only if ``operator.counts_rows`` is true.

    Examples
    --------
    >>> import streamts as st
    >>> check_oracle(OperatorHarness(st.Transform("log")), lambda operator, x: np.log(x))
    """
    inputs = harness.simulate_inputs(missing_rate=0.02 if harness.operator.counts_rows else 0.0)
    expected = oracle(harness.operator, *inputs)
    expected = dict(expected) if isinstance(expected, Mapping) else harness.split_fields(expected)
    has_finite = any(np.isfinite(np.asarray(values, float)).any() for values in expected.values())
    harness.assert_true(has_finite, "the oracle returned no finite value")
    actual = harness.run_operator(inputs)
    harness.assert_close(actual, expected, LOOSE_TOLERANCE, "differs from the oracle")


def check_status(harness: OperatorHarness) -> None:
    """Check that `status` is "ok" if and only if the first field has a finite value."""
    operator, ok_count = harness.copy_operator(), 0
    for row in harness.simulate_inputs(missing_rate=0.02).T:
        first_field = next(iter(harness.split_fields(operator.update(*row)).values()))
        is_ok = operator.status == "ok"
        if operator.fields[0].kind != "flag":
            message = f"status is {operator.status!r}, but the result is {first_field}"
            harness.assert_true(is_ok == np.isfinite(first_field).any(), message)
        ok_count += is_ok
    message = f"status was never 'ok' in {harness.row_count} rows: increase example_rows"
    harness.assert_true(ok_count, message)


CHECKS = (
    check_status,
    check_causality,
    check_chunking,
    check_graph,
    check_snapshot,
    check_ticks,
    check_missing_rows,
    check_skip,
    check_spikes,
    check_level_and_scale,
    check_constant_input,
    check_bounded_memory,
)
