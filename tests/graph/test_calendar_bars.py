"""Bars of calendar months, and bars with an offset, against pandas and polars."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamts as st
from streamts.graph.base import get_executor
from streamts.graph.engine.bar_grid import format_every
from tests.runtime.helpers import (
    ManualSource,
    MemorySink,
    build_identity_graph,
    run_in_loop,
    wait_until,
)

NEW_YORK = "America/New_York"


def simulate_series(start, end, count, tz="UTC"):
    first, last = pd.Timestamp(start).value, pd.Timestamp(end).value
    times = np.sort(np.random.default_rng(0).integers(first, last, count))
    index = pd.to_datetime(times, utc=True).tz_convert(tz)
    return pd.Series(np.arange(count, dtype=float), index)


def compute_bars(series, **settings):
    rows = build_identity_graph("a", **settings).run(series).to_pandas()
    return rows.set_index("time")["a"]


def assert_same_bars(actual, expected):
    assert actual.index.tolist() == expected.index.tolist()
    np.testing.assert_array_equal(actual, expected)


def create_grid(every, longer_every=None, **settings):
    return get_executor(st.Graph(every, **settings)).builder.create_grid(longer_every)


@pytest.mark.parametrize("tz", [None, NEW_YORK, "Asia/Tokyo"])
@pytest.mark.parametrize(("every", "rule"), [("1mo", "MS"), ("3mo", "QS"), ("1y", "YS")])
def test_month_bars_equal_pandas(every, rule, tz):
    series = simulate_series("1960", "2030", 3000, tz or "UTC")
    assert_same_bars(compute_bars(series, every=every, tz=tz), series.resample(rule).last())


def test_month_bars_cover_early_centuries():
    series = simulate_series("1700", "1800", 1000)
    assert_same_bars(compute_bars(series, every="1mo"), series.resample("MS").last())


def test_month_bars_keep_each_timestamps_own_date():
    series = pd.Series([1.0, 2.0], pd.date_range("2024-01", periods=2, freq="MS", tz="Asia/Tokyo"))
    assert compute_bars(series, every="1mo").index.month.tolist() == [1, 2]


def test_offset_in_months_gives_fiscal_years():
    series = simulate_series("2000", "2020", 500)
    expected = series.resample("YS-APR").last()
    assert_same_bars(compute_bars(series, every="1y", offset="3mo"), expected)


def test_windows_of_month_bars_are_in_months():
    series = simulate_series("2000", "2010", 3000)
    graph = st.Graph(every="1mo")
    graph.output(mean=st.RollingMean("1y")(graph.input("a")))
    with pytest.raises(st.ArgumentError, match="multiple of the bar length, 1mo, got '90d'"):
        st.RollingMean("90d")(graph.input("a"))
    expected = series.resample("MS").last().rolling(12).mean()
    np.testing.assert_allclose(graph.run(series)["mean"].to_numpy()[11:], expected[11:])
    assert repr(graph).startswith("<Graph every='1mo'")


@pytest.mark.parametrize("every", ["1d", "1w", "1mo"])
def test_offset_equals_polars(every):
    series = simulate_series("2021", "2024", 20_000, NEW_YORK)
    frame = pl.DataFrame({"time": series.index, "a": series.to_numpy()})
    groups = frame.group_by_dynamic("time", every=every, offset="17h").agg(pl.col("a").last())
    expected = groups.to_pandas().set_index("time")["a"]
    # polars adds the offset as elapsed time, so it differs on the days of a transition.
    is_comparable = expected.index.hour == 17
    is_comparable &= np.append(is_comparable[1:], True)
    actual = compute_bars(series, every=every, offset="17h", tz=NEW_YORK)
    assert set(actual.index.tz_convert(NEW_YORK).hour) == {17}
    assert_same_bars(actual[expected.index[is_comparable]], expected[is_comparable])
    assert is_comparable.mean() > 0.9


@pytest.mark.parametrize("tz", [None, NEW_YORK, "Australia/Lord_Howe"])
@pytest.mark.parametrize("every", ["15min", "45min", "1h", "4h", "5h", "1d", "36h"])
@pytest.mark.parametrize("offset", ["17h", "90min", "150min"])
def test_offset_bars_begin_by_the_wall_clock(every, offset, tz):
    samples = pd.date_range("2023-03-01", "2023-11-15", freq="15min", tz="UTC", unit="ns")
    wall_times = samples.tz_convert(tz or "UTC").tz_localize(None).asi8
    width, shift = pd.Timedelta(every.replace("d", "D")).value, np.diff(wall_times) - 900 * 10**9
    indices, remainders = np.divmod(wall_times - pd.Timedelta(offset).value, width)
    expected = samples.asi8[remainders == 0]
    if width > abs(shift).max():  # one bar for each boundary, even one that is skipped or repeated
        boundaries = np.arange(indices[0] + (remainders[0] > 0), indices[-1] + 1) * width
        local = pd.to_datetime(boundaries + pd.Timedelta(offset).value)
        options = {"tz": tz or "UTC", "ambiguous": True, "nonexistent": "NaT"}
        times, hour = local.tz_localize(**options), timedelta(hours=1)
        expected = times.where(times.notna(), (local - hour).tz_localize(**options) + hour).asi8
    grid = create_grid(every, offset=offset, tz=tz)
    bars = grid.find_bars(expected)
    np.testing.assert_array_equal(np.diff(bars), 1)
    np.testing.assert_array_equal(grid.get_bar_starts(bars), expected)
    np.testing.assert_array_equal(grid.find_bars(expected - 1), bars - 1)


@pytest.mark.parametrize(("every", "bar"), [("1d", 19_793), ("1w", 2827), ("4h", 6 * 19_793 + 2)])
def test_stored_bar_numbers_count_from_1970(every, bar):
    time = pd.Timestamp("2024-03-11 09:00", tz=NEW_YORK).value
    assert create_grid(every, tz=NEW_YORK).find_bars([time]).tolist() == [bar]


def test_snapshot_names_the_settings():
    snapshot = build_identity_graph("a", every="3mo", offset="17h").snapshot()
    with pytest.raises(st.SnapshotError, match=r"every=3mo, tz=None, offset=17h, where.*tz=None$"):
        build_identity_graph("a", every="3mo").restore(snapshot)


@run_in_loop
async def test_live_tick_at_end_of_long_month_emits_the_historys_bar():
    seconds = [pd.Timestamp(text).timestamp() for text in ("2024-01-31 23:00", "2024-02-02")]
    history = pd.Series([1.0, 2.0], pd.to_datetime(["2023-12-01", "2024-01-01"]))
    source, sink = ManualSource(), MemorySink()
    async with build_identity_graph("a", every="1mo").stream(source, history=history, sinks=sink):
        await source.send(("a", seconds[0], 3), ("a", seconds[1], 4))
        await wait_until(lambda: sink.batches)
        assert sink.column("a") == [3]


@pytest.mark.parametrize(
    ("every", "longer_every", "settings", "is_valid"),
    [
        ("1s", "1min", {}, True),
        ("2s", "3s", {}, False),
        ("1min", "1s", {}, False),
        (None, "1mo", {}, True),
        ("1h", "1d", {"tz": "Asia/Kolkata"}, True),
        ("4h", "1mo", {"tz": NEW_YORK, "offset": "17h"}, True),
        ("45min", "1d", {"tz": NEW_YORK}, False),
        ("1mo", "1y", {}, True),
        ("2mo", "3mo", {}, False),
        ("1w", "1mo", {}, False),
        ("7min", "1d", {"calendar": "XNYS"}, True),
        ("7min", "1h", {"calendar": "XNYS"}, False),
        ("1d", "1mo", {"calendar": "XNYS"}, True),
    ],
)
def test_longer_bars_must_consist_of_whole_bars(every, longer_every, settings, is_valid):
    if is_valid:
        assert create_grid(every, longer_every, **settings).width == st.Graph(longer_every).every
    else:
        with pytest.raises(st.ArgumentError, match=f"whole bars of {format_every(every)}"):
            create_grid(every, longer_every, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"every": "1.5mo"}, "whole number of months"),
        ({"every": "1mo1d"}, "whole number of months"),
        ({"every": "1h", "offset": "1d"}, "offset must be less than 1d"),
        ({"every": "1mo", "offset": "29d"}, "offset must be less than 28d"),
        ({"every": "1d", "offset": "1h", "calendar": "XNYS"}, "offset must be omitted"),
        ({"every": "36h", "calendar": "XNYS"}, "whole number of days"),
        ({"calendar": "Wall Street"}, "calendar must be the name"),
    ],
)
def test_invalid_settings_are_refused(settings, message):
    with pytest.raises(st.ArgumentError, match=message):
        st.Graph(**settings)
