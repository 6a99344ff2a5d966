"""A snapshot of an earlier release's monitor continues with its windows warm."""

from compression import zstd
from pathlib import Path

import numpy as np
import pytest

from tests.formats.monitor_cases import STOP_TICK, build_monitor, simulate_ticks

FIXTURES = Path(__file__).parents[1] / "fixtures"
LEAD_COLUMNS = "lead_seconds", "lead_low", "drift_lag", "drift_evidence"
PRICE_COLUMNS = (
    "adf_stat",
    "coint_stat",
    "a_price",
    "b_return",
    "a_share",
    "a_ar_sigma",
    "b_acf_band",
)


def continue_run(version, name):
    """Return the rows after a snapshot, and those of an uninterrupted run."""
    graph, reference, ticks = build_monitor(name), build_monitor(name), simulate_ticks()
    graph.restore(zstd.decompress((FIXTURES / version / f"monitor-{name}.zst").read_bytes()))
    reference.push_many(ticks[:STOP_TICK])
    reference.drain()
    graph.push_many(ticks[STOP_TICK:])
    reference.push_many(ticks[STOP_TICK:])
    return graph.close(), reference.close()


def assert_columns_match(actual, expected, columns, **tolerances):
    assert actual["time"].equals(expected["time"])
    for column in columns:
        assert expected[column].null_count == 0, column
        values = [batch[column].to_numpy(zero_copy_only=False) for batch in (actual, expected)]
        np.testing.assert_allclose(*values, err_msg=column, **tolerances)


@pytest.mark.parametrize(
    ("version", "name"),
    [("v1", "long-lag"), ("v2", "default"), ("v2", "levels"), ("v3", "default"), ("v3", "log")],
)
def test_rows_equal_those_of_an_uninterrupted_run(version, name):
    columns = "corr", "rolling_corr", *LEAD_COLUMNS, *PRICE_COLUMNS
    assert_columns_match(*continue_run(version, name), columns, rtol=1e-7, atol=1e-10)


def test_windows_of_ticks_continue():
    actual, expected = continue_run("v3", "ticks")
    assert_columns_match(actual, expected, ("lead_seconds", "lead_corr", *PRICE_COLUMNS), rtol=1e-7)
    assert actual["drift_seconds"].equals(expected["drift_seconds"])


def test_long_lag_without_exact_bars_keeps_its_windows():
    actual, expected = continue_run("v3", "long-lag")
    assert_columns_match(actual, expected, ("corr", *PRICE_COLUMNS), rtol=1e-7)
    assert actual["lead_seconds"].null_count == 0
    assert set(actual["drift_lag"].to_pylist()) == {2}


def test_node_that_reads_an_output_stays_warm():
    assert_columns_match(*continue_run("v3", "extended"), ["mean"], rtol=1e-7)
