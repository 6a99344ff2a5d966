"""Checks of an operator on missing, outlying, constant, rescaled and long input."""

import tracemalloc

import numpy as np

from streamts.checks.harness import (
    LOOSE_TOLERANCE,
    STRICT_TOLERANCE,
    OperatorHarness,
    Results,
    select_rows,
)


def check_missing_rows(harness: OperatorHarness) -> None:
    """Check that NaN, infinite and out-of-range inputs are all treated as missing."""
    inputs, operator = harness.simulate_inputs(missing_rate=0.3), harness.copy_operator()
    results, is_complete = harness.run_operator(inputs, operator), np.isfinite(inputs).all(axis=0)
    missing_count = (~is_complete).sum()
    message = f"missing is {operator.missing}, expected {missing_count}"
    harness.assert_true(operator.missing == missing_count, message)
    for invalid in np.inf, -np.inf, 1e308:
        actual = harness.run_operator(np.where(np.isnan(inputs), invalid, inputs))
        message = f"does not treat {invalid} as missing"
        harness.assert_close(actual, results, STRICT_TOLERANCE, message)
    if not operator.counts_rows:
        actual = select_rows(results, is_complete)
        expected = harness.run_operator(inputs[:, is_complete])
        message = "depends on missing rows, but counts_rows is false"
        harness.assert_close(actual, expected, STRICT_TOLERANCE, message)


def check_skip(harness: OperatorHarness) -> None:
    """Check that `skip(n)` is equivalent to n missing rows, and takes bounded time."""
    before, after = np.split(harness.simulate_inputs(row_count=2 * harness.row_count), 2, axis=1)
    for count in 1, 3, harness.operator.memory + 5, harness.row_count + 1:
        operator, reference = harness.copy_operator(), harness.copy_operator()
        harness.run_operator(before, operator)
        harness.run_operator(before, reference)
        actual = harness.split_fields(operator.skip(count))
        gap_results = harness.run_operator(np.full((len(before), count), np.nan), reference)
        message = f"skip({count}) does not return the result of the first missing row"
        harness.assert_close(actual, select_rows(gap_results, 0), STRICT_TOLERANCE, message)
        message = f"status is {operator.status!r} after skip({count}), not {reference.status!r}"
        harness.assert_true(operator.status == reference.status, message)
        has_late_event = np.any(gap_results.get("fired", [0])[1:])
        harness.assert_true(not has_late_event, "fires after the first missing row")
        actual = harness.run_operator(after, operator)
        expected = harness.run_operator(after, reference)
        harness.assert_close(actual, expected, LOOSE_TOLERANCE, f"differs after skip({count})")
    operator.skip(10**15)  # does not terminate if the run time grows with the row count


def check_spikes(harness: OperatorHarness) -> None:
    """Check that an outlier produces no infinity, and has no effect after `lookback` rows."""
    inputs, lookback = harness.simulate_inputs(), harness.operator.lookback
    baseline = harness.run_operator(inputs)
    for row in 0, *harness.rng.integers(harness.row_count // 2, size=6), lookback or 1:
        spiked = inputs.copy()
        spiked[:, row] *= 1e12
        results = harness.run_operator(spiked)
        harness.assert_true(not _has_infinity(results), "an outlier produced an infinite result")
        if lookback is not None:
            later_rows = slice(row + lookback, None)
            actual, expected = select_rows(results, later_rows), select_rows(baseline, later_rows)
            harness.assert_close(actual, expected, 1e-10, "depends on an expired outlier")


def check_level_and_scale(harness: OperatorHarness) -> None:
    """Check the invariances that `level_free` and `scale_free` declare."""
    inputs, operator = harness.simulate_inputs(), harness.operator
    expected = harness.run_operator(inputs)
    actual, message = harness.run_operator(inputs + 2e9), "changes when 2e9 is added to the inputs"
    harness.assert_close(actual, expected, LOOSE_TOLERANCE, message, operator.level_free)
    for factor in 1e-60, 3e-7, 1e60:
        actual = harness.run_operator(inputs * factor)
        message = f"changes when the inputs are multiplied by {factor}"
        harness.assert_close(actual, expected, LOOSE_TOLERANCE, message, operator.scale_free)


def check_constant_input(harness: OperatorHarness) -> None:
    """Check that a constant window produces no infinity, and does not depend on earlier rows."""
    inputs, lookback = harness.simulate_inputs(), harness.operator.lookback
    for level in 0.0, 100.1:
        constant = np.full_like(inputs, level)
        results = harness.run_operator(np.concatenate([inputs, constant, inputs], axis=1))
        message = "constant input produced an infinite result"
        harness.assert_true(not _has_infinity(results), message)
        if lookback is not None:
            actual = select_rows(
                results, slice(harness.row_count + lookback, 2 * harness.row_count)
            )
            expected = select_rows(harness.run_operator(constant), slice(lookback, None))
            message = "a constant window depends on earlier rows"
            harness.assert_close(actual, expected, STRICT_TOLERANCE, message)


def check_bounded_memory(harness: OperatorHarness) -> None:
    """Check that neither allocated memory nor the snapshot size grows with the row count."""
    operator, inputs = harness.copy_operator(), harness.simulate_inputs(missing_rate=0.02)
    harness.run_operator(inputs, operator)
    snapshot_sizes = []
    tracemalloc.start()
    try:
        for _ in range(16):
            harness.run_operator(inputs, operator)
            snapshot_sizes.append(len(operator.snapshot()))
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    message = f"allocated memory grew by {retained_bytes} bytes"
    harness.assert_true(retained_bytes < 64_000 + inputs.nbytes, message)
    message = f"the snapshot size grows: {snapshot_sizes}"
    harness.assert_true(snapshot_sizes[-1] <= 2 * max(snapshot_sizes[:3]) + 4096, message)


def _has_infinity(results: Results) -> bool:
    return any(np.isinf(values).any() for values in results.values())
