"""Parsing of times in each supported format."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import read_ticks
from tests.files.helpers import assert_read_error, get_timestamps, parse_utc


def build_time_csv(*times):
    return "time;value\n" + "".join(f"{time};{i}\n" for i, time in enumerate(times))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-01-31T10:20:30.123456789Z", "2024-01-31 10:20:30.123456789"),
        ("2024-01-31 10:20:30,5", "2024-01-31 10:20:30.5"),
        ("2024-01-31T10:20:30+05:30", "2024-01-31 04:50:30"),
        ("31.01.2024 10:20:30.000 GMT-0500", "2024-01-31 15:20:30"),
        ("Wed, 31 Jan 2024 10:20:30 GMT", "2024-01-31 10:20:30"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("1/31/99 12:05 PM", "1999-01-31 12:05"),
        ("31/01/2024 01:05:00 p. m.", "2024-01-31 13:05"),
        ("1/31/62", "1962-01-31"),
        ("05/05/2024", "2024-05-05"),
        ("September 3, 2024", "2024-09-03"),
        ("03-Sep-24", "2024-09-03"),
        ("Sep 2024", "2024-09-01"),
        ("01.02.2024 10:20", "2024-02-01 10:20"),
        ("01.13.2024", "2024-01-13"),
        ("2024-01-31 24:00", "2024-02-01"),
        ("3-dic-2024", "2024-12-03"),
        ("3. März 2024", "2024-03-03"),
        ("3 juil. 2024", "2024-07-03"),
        ("2024-Q3", "2024-07-01"),
        ("2024Q3", "2024-07-01"),
        ("2024M03", "2024-03-01"),
        ("31.01.2024 10:00 - 31.01.2024 10:15", "2024-01-31 10:00"),
        ("2024年1月31日", "2024-01-31"),
        ("1821", "1821-01-01"),
        ("20240131", "2024-01-31"),
        ("20240131 102030", "2024-01-31 10:20:30"),
        ("202401311020", "2024-01-31 10:20"),
        ("1701011200", "2023-11-26 15:06:40"),
        ("1706696430.123456789", "2024-01-31 10:20:30.123456789"),
        ("1706696430123", "2024-01-31 10:20:30.123"),
        ("1,706,696,430", "2024-01-31 10:20:30"),
        ("1.706.696.430,5", "2024-01-31 10:20:30.5"),
        ("1 706 696 430 123 456 789", "2024-01-31 10:20:30.123456789"),
        ("1.706696430123e12", "2024-01-31 10:20:30.123"),
        ("1706696430123456", "2024-01-31 10:20:30.123456"),
        ("1706696430123456789", "2024-01-31 10:20:30.123456789"),
    ],
)
def test_parses_time_formats(write_file, cell, expected):
    assert get_timestamps(read_ticks(write_file(build_time_csv(cell)))) == parse_utc(expected)


@pytest.mark.parametrize(
    "time_format",
    ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%b %d, %Y %H:%M:%S", "%Y.%m.%d %H:%M:%S"],
)
def test_random_times_round_trip_through_text(write_file, time_format):
    seconds = np.sort(np.random.default_rng(1).integers(-(2**31), 2**32, 500)).tolist()
    times = [datetime(1970, 1, 1) + timedelta(seconds=s) for s in seconds]
    ticks = read_ticks(write_file(build_time_csv(*(time.strftime(time_format) for time in times))))
    assert get_timestamps(ticks) == [s * 10**9 for s in seconds]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Date,Time,Close\n01/31/2024,9:30,1", "2024-01-31 09:30"),
        ("<DATE>,<TIME>,<CLOSE>\n20240131,093000,1", "2024-01-31 09:30"),
        ("stamp,load\n2024-01-31,09:30:00,1", "2024-01-31 09:30"),
        ("date,hour,load\n2024-01-31,9,1", "2024-01-31 09:00"),
        ("year,month,sales\n2024,2,1", "2024-02-01"),
        ("year,month,day,hour,pm25\n2024,2,3,4,1", "2024-02-03 04:00"),
    ],
)
def test_joins_multiple_time_columns(write_file, text, expected):
    assert get_timestamps(read_ticks(write_file(text))) == parse_utc(expected)


@pytest.mark.parametrize(
    ("cell", "option", "option_value", "expected"),
    [
        ("01/02/2024", "date_order", "dmy", "2024-02-01"),
        ("01/02/2024", "date_order", "mdy", "2024-01-02"),
        ("24/02/13", "date_order", "ymd", "2024-02-13"),
        ("45322.4375", "unit", "excel", "2024-01-31 10:30"),
        ("-86400000", "unit", "ms", "1969-12-31"),
        ("-0.25", "unit", "s", "1969-12-31 23:59:59.75"),
        ("2024-01-31 10:00 EST", "tz", "America/New_York", "2024-01-31 15:00"),
        ("2024 day 031", "time_format", "%Y day %j", "2024-01-31"),
    ],
)
def test_suggested_option_resolves_ambiguous_time(write_file, cell, option, option_value, expected):
    path = write_file(build_time_csv(cell))
    assert_read_error(path, "line 2", repr(cell), option=option)
    assert get_timestamps(read_ticks(path, **{option: option_value})) == parse_utc(expected)


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        (["2024-02-28", "2024-02-30"], "skip_bad"),
        (["2024-02-28", "9999-12-31"], "skip_bad"),
        (["2024-02-28 10:00", "2024-02-28 25:00"], "skip_bad"),
        (["2024-02-28 10:00", "2024-02-28 24:01"], "skip_bad"),
        (["2024-02-28 10:00Z", "2024-02-28 11:00"], "tz"),
        (["13/01/2024", "01/14/2024", "15/01/2024"], "date_order"),
        (["1706696430123", "1.7067E+12"], "time"),
        (["1706696430123", "0"], "unit"),
    ],
)
def test_rejects_invalid_time(write_file, cells, option):
    assert_read_error(write_file(build_time_csv(*cells)), "line 3", repr(cells[1]), option=option)


@pytest.mark.parametrize(
    "months", [["Nov-99", "Dec-99", "Jan-00"], ["Nov99", "Dic99", "Ene00"]], ids=str
)
def test_reads_months_with_two_digit_years(write_file, months):
    later = [months[0].replace("Nov", name).replace("99", "00") for name in ("Feb", "Mar")]
    ticks = read_ticks(write_file(build_time_csv(*months, *later).replace("time", "x")))
    expected = pd.date_range("1999-11-01", periods=5, freq="MS").astype(str)
    assert get_timestamps(ticks) == parse_utc(*expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["Jan-30", "Jan-31", "Feb-01", "Feb-02", "Feb-03"],
        ["Jan 15", "Feb 15", "Mar 15", "Apr 15", "May 15"],
        pd.date_range("1920", "1999", freq="QS").strftime("%b-%y"),
    ],
)
def test_rejects_months_with_an_uncertain_year(write_file, cells):
    assert_read_error(write_file(build_time_csv(*cells)), repr(cells[0]), option="time_format")


@pytest.mark.parametrize("time_format", ["%m.%d.%Y", "%m/%d/%Y", "%d/%m/%Y"])
def test_monthly_dates_show_their_order_in_a_second_year(write_file, time_format):
    months = pd.date_range("2022", periods=24, freq="MS")
    cells = months.strftime(time_format)
    assert get_timestamps(read_ticks(write_file(build_time_csv(*cells)))) == parse_utc(*months)


def test_monthly_dates_of_one_year_are_ambiguous(write_file):
    cells = pd.date_range("2022", periods=12, freq="MS").strftime("%m/%d/%Y")
    assert_read_error(write_file(build_time_csv(*cells)), "month first", option="date_order")


def test_reads_years_among_quarters_and_months(write_file):
    ticks = read_ticks(write_file(build_time_csv("2020-Q3", "2021", "2022-02")))
    assert get_timestamps(ticks) == parse_utc("2020-07-01", "2021-01-01", "2022-02-01")


def test_infers_epoch_unit_per_row(write_file):
    ticks = read_ticks(write_file(build_time_csv(1735689540000, 1735689600000000)))
    assert get_timestamps(ticks) == parse_utc("2024-12-31 23:59", "2025-01-01")


def test_infers_date_order_from_later_block(write_file, small_blocks):
    times = pd.date_range("2024-02-01", "2024-02-13", freq="30min", unit="ns")
    for time_format in "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M":
        assert get_timestamps(
            read_ticks(write_file(build_time_csv(*times.strftime(time_format))))
        ) == list(times.asi8)
        assert_read_error(
            write_file(build_time_csv(*times[:-1].strftime(time_format))),
            "line 2",
            option="date_order",
        )


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/London", "America/New_York"])
def test_daily_data_keeps_calendar_date(write_file, small_blocks, zone):
    days = pd.date_range("2024-01-01", periods=200, unit="ns")
    series = pd.Series(1.0, days.tz_localize(zone))
    assert get_timestamps(read_ticks(write_file(series.to_csv()))) == list(days.asi8)
    assert get_timestamps(read_ticks(series)) == list(days.asi8)
    assert get_timestamps(read_ticks(series, tz=zone)) == list(series.index.asi8)
    series[series.index[-1] + timedelta(hours=1)] = 1.0
    assert get_timestamps(read_ticks(write_file(series.to_csv()))) == list(
        series.index.as_unit("ns").asi8
    )


def test_tz_applies_only_to_naive_times(write_file):
    path = write_file(build_time_csv("2024-07-01 09:00", "2024-07-01 09:00Z"))
    expected = parse_utc("2024-07-01 00:00", "2024-07-01 09:00")
    assert get_timestamps(read_ticks(path, tz=ZoneInfo("Asia/Tokyo"))) == expected
    assert get_timestamps(
        read_ticks(write_file(build_time_csv(date(2024, 7, 1))), tz=UTC)
    ) == parse_utc("2024-07-01")
    assert_read_error(path, "'Mars/Olympus'", option="tz", tz="Mars/Olympus")


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("every", ["10min", "1h"])
def test_infers_fold_from_row_order(write_file, every, step):
    times = pd.date_range("2024-10-26 22:00Z", "2024-10-27 04:00Z", freq=every, unit="ns")
    local = times.tz_convert("Europe/Berlin").tz_localize(None)
    ticks = read_ticks(write_file(build_time_csv(*local[::step])), tz="Europe/Berlin")
    assert get_timestamps(ticks) == list(times.asi8)
    assert ticks["value"].to_pylist() == list(range(len(times)))[::step]


def test_ambiguous_and_nonexistent_local_times(write_file):
    path = write_file(build_time_csv("2024-10-27 02:30"))
    assert_read_error(path, "line 2", "twice", option="fold", tz="Europe/Berlin")
    assert get_timestamps(read_ticks(path, tz="Europe/Berlin", fold="later")) == parse_utc(
        "2024-10-27 01:30"
    )
    assert_read_error(
        write_file(build_time_csv("2024-03-31 02:30")),
        "does not exist",
        option="tz",
        tz="Europe/Berlin",
    )
    skipped_midnight = read_ticks(write_file(build_time_csv("2018-11-04")), tz="America/Sao_Paulo")
    assert get_timestamps(skipped_midnight) == parse_utc("2018-11-04 03:00")


def test_sorted_dates_rule_out_a_leading_year(write_file):
    ticks = read_ticks(write_file(build_time_csv("30/12/21", "31/12/21", "01/01/22")))
    assert get_timestamps(ticks) == parse_utc("2021-12-30", "2021-12-31", "2022-01-01")
    path = write_file(build_time_csv("21/12/29", "21/12/30", "21/12/31"))
    assert_read_error(path, "day first or year first", option="date_order")


def test_time_format_applies_to_the_first_column_by_default(write_file):
    ticks = read_ticks(write_file("01072025;5,45\n"), time_format="%d%m%Y")
    assert get_timestamps(ticks) == parse_utc("2025-07-01")


def test_time_format_without_a_year(write_file):
    ticks = read_ticks(write_file(build_time_csv("09-05 17:13")), time_format="%d-%m %H:%M")
    assert get_timestamps(ticks) == parse_utc("1900-05-09 17:13")
