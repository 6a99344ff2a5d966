"""Selection of the time column among several candidates, in simulated tables."""

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import File
from tests.files.helpers import assert_read_error, get_timestamps, parse_utc
from tests.files.test_inference import DAYS, ROW_COUNT, build_panel, simulate_walk

HOURS = pd.date_range("2024-03-30", periods=ROW_COUNT, freq="h", tz="UTC")  # across a transition


def test_selects_earliest_of_related_times():
    frame = {"received": DAYS + pd.Timedelta("1s"), "sent": DAYS, "query": [DAYS[0]] * ROW_COUNT}
    assert "times from 'sent'" in File(frame | {"price": simulate_walk()}).chosen


def test_prefers_the_time_that_has_a_zone():
    local = (DAYS - pd.Timedelta("5h")).strftime("%F %R")
    frame = {"measured": local, "sent": DAYS.strftime("%FT%TZ"), "price": simulate_walk()}
    assert "times from 'sent'" in File(frame).chosen


def test_constant_time_does_not_compete_with_repeated_dates():
    frame, _ = build_panel(["geo"], [("AT",), ("BE",)])
    frame = frame.assign(time=frame.time.dt.date, updated="2025-06-06 23:00:00")
    assert File(frame).find_keys() == ["AT", "BE"]


def test_prefers_the_earliest_time_within_a_repeated_date():
    frame = {"date": HOURS.strftime("%F"), "b": HOURS + pd.Timedelta("1min"), "a": HOURS}
    assert "times from 'a'," in File(frame | {"price": simulate_walk()}).chosen


@pytest.mark.parametrize("formats", [{"ts": "%s"}, {"time": "%F %T"}, {"date": "%F", "time": "%T"}])
@pytest.mark.parametrize(("name", "scale"), [("nanos", 1), ("Millisecond", 10**6)])
def test_joins_fractional_seconds_that_order_the_rows(formats, name, scale):
    random = np.random.default_rng(0)
    offsets = np.sort(random.integers(10**10 // scale, size=ROW_COUNT)) * scale
    times = HOURS[0] + pd.to_timedelta(offsets, "ns")
    frame = {column: times.strftime(time_format) for column, time_format in formats.items()}
    frame |= {name: offsets % 10**9 // scale, "x": simulate_walk()}
    if "ts" in formats:
        frame["ts"] = times.asi8 // 10**9
    assert get_timestamps(File(frame).read()) == list(times.asi8)
    durations = random.integers(1000, size=ROW_COUNT)
    assert File(frame | {name: durations}).keys == [name, "x"]


def test_joins_fractional_seconds_that_are_named_like_the_time():
    nanos = np.random.default_rng(0).integers(10**9, size=ROW_COUNT)
    frame = {"unix_secs": HOURS.as_unit("s").asi8, "unix_nanos": nanos, "x": simulate_walk()}
    assert get_timestamps(File(frame).read()) == list(HOURS.as_unit("ns").asi8 + nanos)
    frame["unix_nanos"] = np.r_[nanos[1:], 10**9]
    assert_read_error(frame, "row 60", option="skip_bad", time=["unix_secs", "unix_nanos"])


def test_related_dates_whose_order_only_later_rows_show():
    times = pd.date_range("2022-03-01", periods=2000, freq="15min")
    revised = (times + pd.Timedelta("1D")).strftime("%m/%d/%Y 06:00")
    frame = {"usage_date": times.strftime("%m/%d/%Y"), "start": times.strftime("%R")}
    ticks = File(frame | {"revision_date": revised, "kwh": simulate_walk(row_count=2000)}).read()
    assert get_timestamps(ticks) == parse_utc(*times)


def test_week_yields_to_finer_dates():
    frame = {"Period": DAYS.strftime("%G-W%V"), "Day": DAYS, "price": simulate_walk()}
    assert get_timestamps(File(frame, key=False).read()) == parse_utc(*DAYS)


def test_finds_compact_dates_under_any_name():
    frame = pd.DataFrame({"STN": 260, "YYYYMMDD": DAYS.strftime("%Y%m%d"), "TG": simulate_walk()})
    assert "times from 'YYYYMMDD', values from 'TG'" in File(frame).chosen


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("moment", HOURS.as_unit("s").astype(int), "'moment'"),
        ("stamp", HOURS.tz_convert("Europe/Paris").astype(str), "'stamp'"),
        ("close_time", HOURS.as_unit("s").astype(int) + 7200, "'date', 'time'"),
        ("endtime", HOURS.as_unit("s").astype(int) + 7200, "'date', 'time'"),
        ("funding", HOURS.ceil("8h").as_unit("s").astype(int), "'date', 'time'"),
        ("run", HOURS.floor("2h").as_unit("s").astype(int), "'date', 'time'"),
        ("moment", HOURS.as_unit("ms").astype(int) + 7_199_999, "'date', 'time'"),
    ],
)
def test_prefers_the_same_instant_in_utc_to_a_local_time(name, cells, expected):
    local = HOURS.tz_convert("Europe/Paris")
    frame = {"date": local.strftime("%F"), "time": local.strftime("%R"), name: cells}
    assert f"times from {expected}," in File(frame | {"price": simulate_walk()}).chosen


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Time (Europe/Paris)", "09:00"),
        ("Date Time, GMT-05:00", "15:00"),
        ("time_utc", "10:00"),
        ("Time (Etc/GMT+5)", "15:00"),
        ("Time GMT + 2", "08:00"),
        ("Time (UTC\u221205:30)", "15:30"),
        ("Time (UTC+5.5)", "01:00"),
        ("Date/Time", "01:00"),
    ],
)
def test_zone_in_the_header_outranks_the_graph(name, expected):
    frame = {name: ["2024-01-02 10:00"], "price": [1.5]}
    file = File(frame)
    file.assume_zone("Asia/Tokyo")
    assert get_timestamps(file.read()) == parse_utc(f"2024-01-02 {expected}")
    assert get_timestamps(File(frame, tz="Asia/Dubai").read()) == parse_utc("2024-01-02 06:00")
