"""Tables that stand side by side, each with its own time column."""

import itertools

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import File, ReadError, read_ticks
from tests.files.helpers import get_tick_tuples

DAYS = pd.bdate_range("2024-01-01", periods=40, tz="UTC")
FIRST, SECOND = DAYS.delete([3, 20]), DAYS.delete([10, 30])  # each has other holidays
MONTHS = pd.date_range("2021-01-01", periods=38, freq="MS", tz="UTC")


def simulate_series(*indexes):
    rng = np.random.default_rng(0)
    return [pd.Series((100 + rng.normal(size=i.size).cumsum()).round(2), i) for i in indexes]


def format_tables(header, series, row_format="{time},{value}", separator=","):
    tables = [
        [row_format.format(time=time.date(), value=value) for time, value in values.items()]
        for values in series
    ]
    rows = itertools.zip_longest(*tables, fillvalue="," * row_format.count(","))
    return header + "".join(separator.join(row) + "\n" for row in rows)


def list_ticks(keys, series):
    pairs = zip(keys, series, strict=True)
    return sorted((t.value, key, value) for key, values in pairs for t, value in values.items())


@pytest.mark.parametrize(
    ("header", "second_index", "keys", "options"),
    [
        ("Date,A,Date,B\n", SECOND, "AB", {}),
        ("Date,A,Date.1,B\n", SECOND - pd.Timedelta("70D"), "AB", {}),
        ("date_a,A,date_b,B\n", SECOND - pd.Timedelta("70D"), "AB", {}),
        ("Date,A Close,Date,B Close\n", SECOND, "AB", {}),
        ("Date,A Close,Date,A Price\n", SECOND, ["A Close", "A Price"], {}),
        ("A,,B,\nDate,Close,Date,Close\n", SECOND, "AB", {}),
        ("A,,B,\nUSD,,EUR,\nDate,Close,Date,Close\n", SECOND, "AB", {}),
        ("A,,B,\nDate,Close,Datum,Close\n", SECOND, "AB", {}),
        (",A,,B\n", SECOND, "AB", {}),
        ("Date,A,Datum,B\n", SECOND, "AB", {}),
        ("Date,A,Datum,B\n", SECOND[5:], "AB", {}),
        ("Date,A,Month,B\n", MONTHS, "AB", {}),
        ("Date,A,,Datum,B\n", SECOND + pd.Timedelta("70D"), "AB", {"separator": ",,"}),
        ("A,Date,B,Date\n", SECOND, "AB", {"row_format": "{value},{time}"}),
        ("", SECOND, "24", {}),
    ],
)
def test_each_series_has_its_own_times(write_file, header, second_index, keys, options):
    series = simulate_series(FIRST, second_index)
    ticks = read_ticks(write_file(format_tables(header, series, **options)))
    assert sorted(get_tick_tuples(ticks)) == list_ticks(keys, series)


@pytest.mark.parametrize("options", [{}, {"time": "Date"}, {"value": "B"}])
def test_times_differ_only_after_the_sample(write_file, options):
    days = pd.bdate_range("2020-01-01", periods=1200, tz="UTC")
    series = simulate_series(days, days.delete(1100))
    ticks = read_ticks(write_file(format_tables("Date,A,Date,B\n", series), "B.csv"), **options)
    assert [t for t in get_tick_tuples(ticks) if t[1] == "B"] == list_ticks("B", series[1:])


def test_close_does_not_take_the_times_of_a_later_table(write_file):
    series = simulate_series(FIRST, SECOND)
    path = write_file(format_tables("date_a,Close,date_b,vix\n", series), "x.csv")
    assert get_tick_tuples(read_ticks(path)) == list_ticks("x", series[:1])


def test_repeated_year_column_is_no_series(write_file):
    rows = (f"{year},{year / 7},,{year},{year / 9}\n" for year in range(2020, 2024))
    assert File(write_file(",A,,,B\n" + "".join(rows))).keys == ["A", "B"]


def test_frame_has_adjacent_tables(write_file):
    series = simulate_series(FIRST, SECOND)
    frame = pd.read_csv(write_file(format_tables("Date,A,Date,B\n", series)))
    assert sorted(get_tick_tuples(read_ticks(frame))) == list_ticks("AB", series)


def test_explicit_time_applies_to_tables_with_other_names(write_file):
    series = simulate_series(FIRST, SECOND)
    ticks = read_ticks(write_file(format_tables("Date,A,Datum,B\n", series)), time="Date")
    assert sorted(get_tick_tuples(ticks)) == list_ticks("AB", [s.set_axis(FIRST) for s in series])


@pytest.mark.parametrize(
    "header", ["time,price,funding_time,funding_rate\n", "bid_time,bid,ask_time,ask\n"]
)
def test_times_of_one_event_start_no_table(write_file, header):
    [values] = simulate_series(FIRST)
    ticks = read_ticks(write_file(format_tables(header, [values, values]), "x.csv"))
    assert get_tick_tuples(ticks) == list_ticks("x", [values])


def test_options_select_among_the_tables(write_file):
    series = simulate_series(FIRST, SECOND)
    text = format_tables("Date,A,Volume,Date,B,Volume\n", series, "{time},{value},{value}")
    path = write_file(text, "x.csv")
    for options in {"value": "B"}, {"time": "Date", "value": "B"}, {"time": 4, "value": 5}:
        assert get_tick_tuples(read_ticks(path, **options)) == list_ticks("x", series[1:])
    for options in {"value": ["A", "B"]}, {"time": "Date"}:
        assert sorted(get_tick_tuples(read_ticks(path, **options))) == list_ticks("AB", series)
    file = File(path)
    file.select_fields(["size"], False)
    assert all(batch["size"] == batch["value"] for batch in file.batches())


@pytest.mark.parametrize(
    ("header", "offset"),
    [
        ("date,spot,value_date,forward\n", pd.offsets.BDay(2)),
        ("start,spot,end,forward\n", pd.offsets.Day(1)),
    ],
)
def test_related_time_starts_no_table(write_file, header, offset):
    series = simulate_series(FIRST, FIRST + offset)
    ticks = read_ticks(write_file(format_tables(header, series)))
    expected = list_ticks(["spot", "forward"], [values.set_axis(FIRST) for values in series])
    assert sorted(get_tick_tuples(ticks)) == expected


@pytest.mark.parametrize("header", ["date_a,Close,date_b,vix\n", "Date,Close,Datum,vix\n"])
@pytest.mark.parametrize("holiday_index", [10, 1100])
def test_value_and_field_keep_to_their_table(write_file, header, holiday_index):
    days = pd.bdate_range("2020-01-01", periods=1200, tz="UTC")
    series = simulate_series(days, days.delete(holiday_index))
    path = write_file(format_tables(header, series), "x.csv")
    assert get_tick_tuples(read_ticks(path, value="vix")) == list_ticks("x", series[1:])
    assert "vix" not in File(path).select_fields(["vix"], False)
    with pytest.raises(ReadError, match="the field 'vix' is in a table with other times"):
        File(path, fields={"volatility": "vix"})


@pytest.mark.parametrize(
    ("header", "lag"),
    [("Date,Close,Date,quote\n", "0D"), ("trade_time,trade_price,quote_time,quote\n", "1D")],
)
def test_field_is_read_from_a_joined_table(write_file, header, lag):
    series = simulate_series(MONTHS, MONTHS - pd.Timedelta(lag))
    path = write_file(format_tables(header, series))
    ticks = read_ticks(path, value=2, fields={"quote": "quote"})
    assert ticks["time"].to_pylist() == MONTHS.to_list()
    assert ticks["quote"].to_pylist() == series[1].to_list()


def test_later_time_of_an_event_keeps_the_labels_of_its_row(write_file):
    rows = (f"2024-01-0{day},{'AB'[day % 2]},9,2024-01-1{day},{day}\n" for day in range(1, 5))
    path = write_file("Open Time,Symbol,Open Price,Close Time,Close Price\n" + "".join(rows))
    ticks = [(t["time"].day, t["key"], t["value"]) for t in read_ticks(path).to_pylist()]
    assert ticks == [(11, "B", 1), (12, "A", 2), (13, "B", 3), (14, "A", 4)]
