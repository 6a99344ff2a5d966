"""Spellings of dates, checked against `strftime`, and what only a whole column shows of them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamts.connectors.files import read_ticks
from streamts.connectors.files.parsers.date_cells import DateCells
from tests.files.helpers import assert_read_error, get_timestamps, parse_utc

SECONDS = np.sort(np.random.default_rng(0).integers(4 * 10**8, 19 * 10**8, 200))
TIMES = pd.to_datetime(SECONDS, unit="s").as_unit("ns")
FORMATS = {
    "s": [
        "%a %b %d %H:%M:%S UTC %Y",
        "%b %d, %Y @ %H:%M:%S.000",
        "%Y-%m-%d %H:%M:%S +0000 UTC",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
        "%Y.%m.%dD%H:%M:%S.000000000",
        "%Y-%m-%d_%H-%M-%S",
        "%Y-%m-%d-%H.%M.%S",
        "%Y:%m:%d %H:%M:%S",
        "%H:%M:%S %d/%m/%Y",
        "%d%b%Y:%H:%M:%S",
        "%d-%b-%y %I.%M.%S.000000 %p",
        "[%d/%b/%Y:%H:%M:%S +0000]",
        "%Y%m%d %H%M%S 0000000",
        "%Y%m%dT%H%M%SZ",
        "%-m/%-d/%y %-I:%M:%S %p",
        "%-d.%-m.%Y %-H:%-M:%-S.000",
    ],
    "min": ["%B %d, %Y at %I:%M%p", "Mo, %d.%m.%Y - %H:%M Uhr", "%Y年%m月%d日 %H时%M分"],
    "h": ["%Y-%m-%d %I-%p", "%d/%m/%Y %Hh", "%Y-%m-%dT%HZ"],
    "D": ["%d%m%Y", "%m%d%Y", "%dth %B %Y", '="%Y-%m-%d"', "%F (%a)", "%F - %F", "%Y년 %m월 %d일"],
}


def read_times(cells, **options):
    return get_timestamps(read_ticks({"time": list(cells), "value": range(len(cells))}, **options))


@pytest.mark.parametrize(
    ("resolution", "time_format"), [(key, f) for key, formats in FORMATS.items() for f in formats]
)
def test_random_times_round_trip(resolution, time_format):
    assert read_times(TIMES.strftime(time_format)) == list(TIMES.floor(resolution).asi8)


@pytest.mark.parametrize(
    ("frequency", "time_format"),
    [
        *(("Q", f) for f in ["Q%q %Y", "%qQ%y", "%Y-T%q", "%YK%q"]),
        *(("M", f) for f in ["%b%Y", "%Y %b", "%Y:%m", "%m.%Y", "%Y M%m", "%Y年%m月", "%B, %Y"]),
    ],
)
def test_period_is_read_as_its_start(frequency, time_format):
    periods = pd.period_range("1998", "2003", freq=frequency)
    assert read_times(periods.strftime(time_format)) == parse_utc(*periods.to_timestamp())


def test_range_of_months_has_the_year_of_its_end():
    cells = ["Oct to Dec 2011", "Nov to Jan 2012", "Jan-Mar 2012"]
    assert read_times(cells) == parse_utc("2011-10", "2011-11", "2012-01")
    assert_read_error({"time": cells, "x": [1, 2, 3]}, option="time_format", time_format="%b %b")


def test_first_column_of_dotted_months_is_the_time(write_file):
    path = write_file("Monat;x\n11.2023;1,5\n12.2023;2\n01.2024;3\n")
    assert get_timestamps(read_ticks(path)) == parse_utc("2023-11", "2023-12", "2024-01")


def test_iso_week_starts_on_monday():
    mondays = pd.date_range("2019-12-30", "2027-01-04", freq="7D")
    assert read_times(mondays.strftime("%G-W%V")) == parse_utc(*mondays)


@pytest.mark.parametrize(
    "cell",
    [
        *("2023-02-29", "2024-13-01", "2024-00-10", "2024-01-00", "2024-W53", "2024-W00"),
        *("2024-Q5", "Jan 11 14:05:00", "09-05 17:13:50", "10:20:30", "10.1.2.3", "10-20"),
        *("Total 2024", "2024-01-11 13:00 PM", "2024-01-11 10:60", "1701011200", "", "2024.5"),
        *("2024-01-15 09:05 Etc/GMT+5", "2024-01-15 17:00-18:00", "2024-01-15 09-10"),
        *("2024-01-15 1:00 to 13:30 PM", "2024-01-15 0.50"),
    ],
)
def test_invalid_date_is_valid_in_no_order(cell):
    cells = pa.array(["2024-01-31", None, cell])[1:]
    assert not DateCells(cells).find_valid_cells().any()


@pytest.mark.parametrize(
    ("start_format", "end_format"),
    [("%-I:%M - ", "%-I:%M %p"), ("%I:%M-", "%I:%M%p"), ("%-I-", "%-I %p")],
)
def test_interval_has_the_meridiem_of_its_end(start_format, end_format):
    times = pd.date_range("2024-01-30", periods=50, freq="h")
    cells = times[:-1].strftime(f"%F {start_format}") + times[1:].strftime(end_format)
    assert read_times(cells) == parse_utc(*times[:-1])


def test_quarters_after_a_colon_are_not_read_as_months():
    frame = {"time": ["2023:03", "2023:04", "2024:01"], "value": [1, 2, 3]}
    assert_read_error(frame, "'2023:03'", option="time_format")


@pytest.mark.parametrize("tz", [None, "UTC"])
def test_end_of_an_interval_is_no_utc_offset(write_file, small_blocks, tz):
    starts = pd.date_range("2024-01-01", periods=200, freq="h")
    rows = (f"{start:%F %R}-{start + pd.Timedelta('1h'):%R},1\n" for start in starts)
    assert get_timestamps(read_ticks(write_file("".join(rows)), tz=tz)) == parse_utc(*starts)
    assert read_times(starts.strftime("%F %R-05:00")) == parse_utc(*starts + pd.Timedelta("5h"))


@pytest.mark.parametrize("tz", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("suffix", [" Europe/Paris", "%z[Europe/Paris]", " - 23:59 (CET/CEST)"])
def test_zone_in_the_cell(suffix, tz):
    cells = [f"2024-01-15 0{hour}:00-0{hour + 1}:00 Europe/Amsterdam" for hour in (1, 2, 3)]
    assert read_times(cells, tz=tz) == parse_utc(*(f"2024-01-15 0{hour}:00" for hour in range(3)))
    times = pd.date_range("2024-10-26", periods=200, freq="30min", tz="UTC", unit="ns")
    cells = times.tz_convert("Europe/Paris").strftime(f"%Y%m%d %H:%M{suffix}")
    assert read_times(cells, tz=tz) == list(times.asi8)


def test_row_without_a_value_may_have_a_nonexistent_time():
    frame = {"time": [f"2024-03-31 0{hour}:00" for hour in (1, 2, 3)], "value": [1, None, 3]}
    expected = parse_utc("2024-03-31 00:00", "2024-03-31 01:00")
    assert get_timestamps(read_ticks(frame, tz="Europe/Paris")) == expected


@pytest.mark.parametrize("clocks", [["09:30", "16:00"], ["09:30", "13:00", "16:00"]])
def test_offsets_of_a_few_times_of_day_are_no_interval_ends(clocks):
    local = [f"{day:%F} {c}" for day in pd.date_range("2024-03-01", "2024-03-20") for c in clocks]
    times = pd.DatetimeIndex(local, tz="America/New_York").as_unit("ns")
    assert read_times(times.astype(str)) == list(times.asi8)


def test_adjacent_intervals_of_unequal_lengths():
    cells = ["2024-01-01 00:00-07:00", "2024-01-01 07:00-09:00", "2024-01-01 09:00-12:00"]
    assert read_times(cells) == parse_utc(*(cell[:16] for cell in cells))


@pytest.mark.parametrize("time_format", ["{:%F %H}-{:%H}", "{:%F %H%M}-{:%H%M} UTC"])
def test_intervals_without_colons(time_format):
    starts = pd.date_range("2024-01-01", periods=30, freq="h")
    cells = [time_format.format(start, start + pd.Timedelta("1h")) for start in starts]
    assert read_times(cells) == parse_utc(*starts)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("31 Jan 2024 23:00 - 01 Feb 2024 00:00", "2024-01-31 23:00"),
        ("mar, 9 ene 2024", "2024-01-09"),
        ("2006 DEC-FEB", "2006-12-01"),
        ("Thur 04 Jan 2024", "2024-01-04"),
        ("2024. Jan. 02.", "2024-01-02"),
        ("01 / 23 / 24", "2024-01-23"),
        ("2024-01-23 10:00-11:00", "2024-01-23 10:00"),
        ("2024-01-23 04:00:00-05:00", "2024-01-23 09:00"),
        ("2024-01-23 00:00-05:00", "2024-01-23"),
        ("Jan 2024 00:00", "2024-01-01"),
        ("20240113-05", "2024-01-13 05:00"),
        ("2024-01-13T01:00/02:00+01:00", "2024-01-13"),
        ("2024-01-09 9:05p", "2024-01-09 21:05"),
    ],
)
def test_words_that_resemble_other_fields(cell, expected):
    assert read_times([cell]) == parse_utc(expected)
