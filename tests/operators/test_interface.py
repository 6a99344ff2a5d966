"""Argument validation, snapshots, and the contract checks on user-defined operators."""

import copy
import functools
import gc
import math
import struct
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import streamts as st
from streamts.durations import parse_duration
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import OK
from streamts.operators.driver import State
from streamts.operators.fields import Number


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: st.RollingCorr(1), "window must be an integer from 2 to 10,000,000, got 1"),
        (lambda: st.RollingCorr(2.5), "window must be an integer"),
        (lambda: st.RollingCorr(True), "window must be an integer"),
        (lambda: st.RollingCorr("5 parsecs"), "window must be a duration such as"),
        (lambda: st.RollingCorr(5, min_periods=6), "min_periods must be an integer from 2 to 5"),
        (lambda: st.RollingCorr("5s").update(1, 2), "a duration needs a Graph"),
        (lambda: st.Diff(0), "lag must be an integer from 1"),
        (lambda: st.ACF(12, window=12), "window must be at least 13"),
        (lambda: st.ACF(5, window="1min"), "window must be an integer"),
        (lambda: st.ACF(90_000, window=10_000_000), "over the limit of 1 GiB"),
        (lambda: st.AR(0), "order must be an integer from 1"),
        (lambda: st.AR(2, halflife=-1), "halflife must be a number from 0.5"),
        (lambda: st.AR(2, halflife=9, window=50), "halflife must be None if window is set"),
        (lambda: st.ADF(100, trend="quadratic"), "trend must be one of 'n', 'c', 'ct'"),
        (lambda: st.ADF(100, lags="hqic"), "lags must be one of 'aic', 'bic'"),
        (lambda: st.SubsequenceDTW([1, 1], 1, 1), "query is constant"),
        (lambda: st.SubsequenceDTW([1, None], 1, 1), "query has a missing value at position 1"),
        (lambda: st.SubsequenceDTW([1, 2], 1, math.nan), "max_cost must be a number"),
        (lambda: st.dtw([1, 2, 3], [1], band=1), "band must be at least 2"),
        (lambda: st.RollingCorr(5).update_many([1, 2], [1]), "differ in length"),
        (lambda: st.RollingMean(5).update_many([[1, 2]]), "must be one-dimensional"),
        (lambda: st.RollingMean(5).skip(-1), "n must be an integer from 0"),
    ],
)
def test_invalid_argument_error_names_the_parameter(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda corr: corr.update(1.0), "takes 2 input"),
        (lambda corr: corr.update(1, 2, 3), "takes 2 input"),
        (lambda corr: corr.update("1.5", 2), "expected a number, not str"),
        (lambda corr: corr.update([1, 2], [3, 4]), "use update_many"),
        (lambda corr: corr.update_many(["a"], [1]), "must hold numbers"),
        (lambda corr: corr.update_many(np.zeros(1, "datetime64[s]"), [1]), "must hold numbers"),
        (lambda corr: corr([1], [2]), "for numbers use update"),
    ],
)
def test_invalid_input_raises_and_keeps_the_state(call, message):
    corr = st.RollingCorr(3)
    before = corr.snapshot()
    with pytest.raises(TypeError, match=message):
        call(corr)
    assert corr.snapshot() == before


@pytest.mark.parametrize(
    "duration", ["90s", "1.5min", "1m30s", "90 Seconds", timedelta(seconds=90)]
)
def test_equal_durations_have_the_same_repr(duration):
    assert parse_duration("every", duration) == 90 * 10**9
    assert repr(st.Lag(duration)) == "Lag(lag='90s')"


def test_retained_update_outlives_its_operator_and_uses_restored_state():
    mean = st.RollingMean(2)
    update = mean.update
    update(-1.0)
    saved = mean.snapshot()
    update(100)
    mean.restore(saved)
    del mean
    gc.collect()
    assert update(3) == 1.0


def test_deep_copy_has_independent_state():
    mean = st.RollingMean(2)
    mean.update(1)
    assert (copy.deepcopy(mean).update(3), mean.update(5)) == (2, 3)


@pytest.mark.parametrize(
    ("corrupt_snapshot", "message"),
    [
        (lambda data: data[:-1], "checksum"),
        (lambda data: data[:40] + b"?" + data[41:], "checksum"),
        (lambda data: b"", "not a streamts snapshot"),
        (lambda data: data[:8] + struct.pack("<H", 2) + data[10:], "format version 2"),
        (lambda data: st.AR(3).snapshot(), r"is of AR\(order=3\), not AR\(order=2\)"),
    ],
)
def test_invalid_snapshot_raises_and_keeps_the_state(corrupt_snapshot, message):
    model = st.AR(2)
    model.update_many(np.random.default_rng(0).normal(size=50))
    saved = model.snapshot()
    with pytest.raises(st.SnapshotError, match=message):
        model.restore(corrupt_snapshot(saved))
    assert model.snapshot() == saved


class TotalState(State):
    total: Saved[float]
    unsaved: float


@kernel
def accumulate_sum(state: TotalState, x: Vector, out: Number) -> int:
    for i, value in enumerate(x):
        out[i] = state.total = state.total + value
    return OK


@kernel
def accumulate_sum_unsaved(state: TotalState, x: Vector, out: Number) -> int:
    for i, value in enumerate(x):
        out[i] = state.unsaved = state.unsaved + value
    return OK


@kernel
def copy_last_row(state: TotalState, x: Vector, out: Number) -> int:
    out[:] = x[-1]
    return OK


class Total(st.Operator):
    kernel = accumulate_sum

    def new_state(self):
        return TotalState()


class UnsavedTotal(Total):
    kernel = accumulate_sum_unsaved


class NonCausal(Total):
    kernel = copy_last_row


class WrongLookback(Total):
    lookback = 5


class WrongLevelFree(Total):
    level_free = ("value",)


class UnboundedMemory:
    def __init__(self):
        self.values = []

    def update(self, x):
        self.values.append(x)
        return x

    def snapshot(self):
        return np.array(self.values).tobytes()

    def restore(self, data):
        self.values = np.frombuffer(data).tolist()


def test_user_operator_passes_the_checks():
    st.checks.check_operator(Total(), lambda _, x: np.cumsum(x))
    st.checks.check_operator(st.PythonNode(max, inputs=2), lambda _, x, y: np.maximum(x, y))


@pytest.mark.parametrize(
    ("operator", "oracle", "message"),
    [
        (Total(), lambda _, x: x, "differs from the oracle"),
        (UnsavedTotal(), None, "differs after a restore"),
        (NonCausal(), None, "depends on later rows"),
        (WrongLookback(), None, "depends on an expired outlier"),
        (WrongLevelFree(), None, "changes when 2e9 is added"),
        (st.PythonNode(UnboundedMemory()), None, "allocated memory grew"),
    ],
)
def test_checks_detect_a_faulty_operator(operator, oracle, message):
    with pytest.raises(AssertionError, match=message):
        st.checks.check_operator(operator, oracle)


def test_pandas_na_in_an_object_column_is_missing():
    assert np.isnan(st.Lag().update_many(pd.Series([1.5, pd.NA, 2.0]))).tolist() == [1, 0, 1]


def test_update_returns_builtin_types_and_leaks_no_reference():
    update = st.SubsequenceDTW([1, 2], 0, 0, normalize=False).update
    no_match, _, match = (update(value) for value in (1, 2, 5))
    assert [type(value) for value in no_match[:4]] == [bool, float, float, float]
    assert [(type(value), value) for value in match[:3]] == [(bool, True), (int, 0), (int, 1)]
    assert hash(match) == hash(tuple(match))
    before = sys.getallocatedblocks(), sys.getrefcount(type(match))
    for value in [1, 2, 5, 5] * 2000:
        update(value)
    after = sys.getallocatedblocks(), sys.getrefcount(type(match))
    assert after[0] - before[0] < 500
    assert after[1] <= before[1]


def test_power_with_a_missing_input_is_undefined():
    assert np.isnan(st.Arithmetic("**").update_many([None, 1], [0, None])).all()


@pytest.mark.parametrize("label", ["1st", "5", "2 o'clock", "3M"])
def test_text_argument_may_start_with_a_digit(label):
    class Labeled(Total):
        label: str = ""

    operator, restored = Labeled(label), Labeled(label)
    operator.update(2)
    restored.restore(operator.snapshot())
    assert (repr(restored), restored.update(3)) == (f"Labeled(label={label!r})", 5)


def test_cached_property_that_calls_update_runs_once():
    class PrimedSum(st.RollingSum):
        @functools.cached_property
        def first_result(self):
            return self.update(1.0)

    operator = PrimedSum(5, min_periods=1)
    assert (operator.first_result, operator.first_result) == (1.0, 1.0)
