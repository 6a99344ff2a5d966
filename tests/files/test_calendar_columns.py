"""Times that are spread over several columns or over the header, in simulated tables."""

import calendar

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import File, read_ticks
from tests.files.helpers import assert_read_error, get_tick_tuples, get_timestamps, parse_utc

MONTHS = pd.date_range("2021-01-01", periods=36, freq="MS")
VALUES = (100 + np.random.default_rng(0).normal(size=96).cumsum()).round(2)


def build_ticks(times, key="prices"):
    return list(zip(parse_utc(*times), [key] * len(times), VALUES, strict=False))


@pytest.mark.parametrize(
    ("header", "years", "periods", "step"),
    [
        ("Jahr,Monat,x", MONTHS.year, MONTHS.month_name(), 1),
        (
            ",,x",
            np.where(MONTHS.month == 1, MONTHS.year.astype(str), ""),
            MONTHS.strftime("%b."),
            1,
        ),
        ("year,period,x", MONTHS.year, MONTHS.strftime("M%m"), 1),
        ("year,period,x", MONTHS.year, "Q0" + MONTHS.quarter.astype(str), 3),
        ("yyyy,mm,x", MONTHS.year, MONTHS.month, 1),
        ("yr,period,x", MONTHS.year, MONTHS.month, 1),
        ("year,quarter,x", MONTHS.year, MONTHS.quarter, 3),
        ("year,month,x", MONTHS.year * 1.0, MONTHS.month * 1.0, 1),
    ],
)
def test_joins_year_and_period(write_file, header, years, periods, step):
    rows = zip(years[::step], periods[::step], VALUES, strict=False)
    path = write_file("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    assert get_tick_tuples(read_ticks(path)) == build_ticks(MONTHS[::step])


def test_calendar_fields_beside_a_date_are_no_series(write_file):
    days = pd.date_range("2023-12-01", periods=VALUES.size)
    rows = (f"{day:%Y,%b,%d,%F},{value}" for day, value in zip(days, VALUES, strict=True))
    path = write_file("\n".join(["Value date,,,Published,x", *rows]))
    assert get_tick_tuples(read_ticks(path)) == build_ticks(days)


def test_empty_year_repeats_that_of_an_earlier_block(write_file, small_blocks):
    days = pd.date_range("2022-01-01", periods=800)
    rows = (f"{day.year if day.day_of_year == 1 else ''},{day:%m,%d},1.5" for day in days)
    path = write_file("\n".join(["year,month,day,x", *rows]))
    assert get_timestamps(read_ticks(path)) == parse_utc(*days)


@pytest.mark.parametrize("time_format", ["%Y%m%d", "%s"])
def test_numeric_date_outranks_calendar_fields(time_format):
    days = pd.date_range("2024-01-01", periods=VALUES.size)
    dates = days.as_unit("s").astype(int) if time_format == "%s" else days.strftime(time_format)
    frame = {"date": dates, "year": days.year, "quarter": days.quarter, "prices": VALUES}
    assert get_tick_tuples(read_ticks(frame)) == build_ticks(days)


def test_price_before_a_contract_month_is_no_year():
    frame = {"date": MONTHS, "gold": (19 * VALUES[:36]).round(), "contract": ["Dec"] * 36}
    assert read_ticks(frame)["value"].to_pylist() == list(frame["gold"])


def test_first_column_of_years_is_the_time(write_file):
    path = write_file("År,x\n2023,1.5\n2022,2.5\n2021,2\n")
    assert get_timestamps(read_ticks(path)) == parse_utc("2021", "2022", "2023")


def test_finds_years_by_name():
    frame = {"symbol": list("AABB"), "fyear": [2022, 2023] * 2, "assets": VALUES[:4]}
    assert get_timestamps(read_ticks(frame)) == parse_utc("2022", "2022", "2023", "2023")


@pytest.mark.parametrize(
    ("time_format", "frequency"),
    [
        ("%Y", "YS"),
        ("%YM%m", "MS"),
        ("%b %Y", "MS"),
        ("%m/%d/%y", "D"),
        ("%F", "B"),
        ("%FT%TZ", "5min"),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_each_row_is_a_series_if_the_columns_are_dates(write_file, time_format, frequency, step):
    times = pd.date_range("2001-01-01", periods=24, freq=frequency)
    table = pd.DataFrame(VALUES.reshape(4, 24), columns=times.strftime(time_format)).iloc[:, ::step]
    table.insert(0, "Unit", "USD")
    table.insert(0, "Item", ["Exports", "Travel", "Imports", "Freight"])
    ticks = read_ticks(write_file("Trade\n\n" + table.to_csv(index=False))).to_pandas()
    assert list(ticks.time.unique()) == list(times.tz_localize("UTC"))
    assert [list(ticks.value[ticks.key == k]) for k in table.Item] == VALUES.reshape(4, 24).tolist()
    if time_format == "%Y":
        assert len(read_ticks(write_file(table.iloc[:, ::-1].to_csv(index=False)))) == VALUES.size
    path = write_file(table.replace("Freight", "Travel").to_csv(index=False))
    assert File(path).find_keys() == ["Exports:1", "Travel:1", "Imports:1", "Travel:2"]


def test_last_row_of_a_table_of_years_is_no_footer(write_file):
    text = "Item,2021,2022,2023\nCash,100000000,2,3\nLoans,200000000,2,3\nTotal assets,,4,6\n"
    assert File(write_file(text)).find_keys() == ["Cash", "Loans", "Total assets"]


@pytest.mark.parametrize(
    "header",
    [
        "Item,2021,2022,2023,2021,2022,2023",
        "Item,2023 Q1,2023 Q2,2023 Q3,2023 Q4,2023,2024 Q1",
        "Item,2019,2020,2021,2022,2023 (p),2024*",
    ],
)
def test_rejects_columns_that_are_no_single_run_of_dates(write_file, header):
    assert_read_error(write_file(f"{header}\na{',1.5' * 6}\nb{',2.5' * 6}\n"), option="time")


def test_delivery_years_beside_dates_stay_separate():
    names = ["2025", "2026", "2027"]
    assert File(pd.DataFrame(VALUES[:36].reshape(12, 3), MONTHS[:12], names)).keys == names
    snapshot = pd.DataFrame(VALUES[:6].reshape(2, 3), [MONTHS[0]] * 2, names).assign(
        hub=["A1", "B2"]
    )
    assert set(get_timestamps(read_ticks(snapshot))) == set(parse_utc(MONTHS[0]))


def test_joins_the_time_of_day_that_orders_the_rows():
    times = pd.date_range("2024-01-02 09:30", periods=VALUES.size, freq="min")
    frame = {"date": times.strftime("%F"), "ticker": ["A"] * times.size, "price": VALUES}
    frame |= {"sunrise": times.strftime("%R")[np.argsort(VALUES)], "bar": times.strftime("%R")}
    assert get_tick_tuples(read_ticks(frame)) == build_ticks(times, "A")


@pytest.mark.parametrize("names", [calendar.month_abbr[1:], ["Q1", "Q2", "Q3", "Q4"]])
def test_unpivots_parts_of_a_year(write_file, small_blocks, names):
    table = pd.DataFrame(VALUES[: 3 * len(names)].reshape(3, -1), [2021, 2022, 2023], names)
    path = write_file(table.assign(Annual=table.mean(axis=1))[::-1].to_csv(index_label="Year"))
    assert get_tick_tuples(read_ticks(path)) == build_ticks(MONTHS[:: 12 // len(names)])
    assert File(path, value=names).keys == names
    assert File(path, time="Year").keys == [*names, "Annual"]
    path = write_file(table.set_axis(table.index * 1.0)[names[::-1]].to_csv(index_label="Year"))
    assert get_tick_tuples(read_ticks(path)) == build_ticks(MONTHS[:: 12 // len(names)])


@pytest.mark.parametrize("first_hour", [0, 1])
def test_unpivots_times_of_day(write_file, first_hour):
    times = pd.date_range(f"2024-01-13 {first_hour}:00", periods=VALUES.size, freq="h")
    days = pd.date_range("2024-01-13", periods=4, name="day")
    table = pd.DataFrame(VALUES.reshape(4, 24), days, times[:24].strftime("%R"))
    text = pd.concat([table.assign(sensor="a"), (2 * table).assign(sensor="b")]).to_csv()
    ticks = get_tick_tuples(read_ticks(write_file(text)))
    assert [tick for tick in ticks if tick[1] == "a"] == build_ticks(times, "a")
    assert len(ticks) == 2 * VALUES.size
    invalid = write_file(text.replace(f",{VALUES[30]},", ",x,", 1))
    assert_read_error(invalid, f"line 3 under '{times[30]:%R}'", "'x'", option="skip_bad")


def test_empty_cell_may_be_at_a_nonexistent_time(write_file):
    hours = ",".join(f"{hour}:00" for hour in range(24))
    path = write_file(f"Date (Europe/Paris),{hours}\n2024-03-31,1,2,{',3' * 21}\n")
    expected = pd.date_range("2024-03-30 23:00", periods=23, freq="h")
    assert get_timestamps(read_ticks(path)) == parse_utc(*expected)


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (MONTHS, pd.date_range("2024", periods=24, freq="h").strftime("%I:%M %p")),
        (MONTHS, pd.date_range("2024-01-01 06:00", periods=24, freq="h").strftime("%R")),
        (MONTHS, [f"{hour}:00 {flow}" for hour in range(24) for flow in ("in", "out")]),
        (pd.Index(range(1980, 2016), name="year"), [*calendar.month_abbr[1:12], "Annual"]),
        (pd.Index(range(1980, 2016), name="year"), [f"Q{number}" for number in range(1, 7)]),
    ],
)
def test_columns_that_only_resemble_periods_stay_separate(index, names):
    values = np.random.default_rng(0).normal(size=(36, len(names)))
    assert File(pd.DataFrame(values, index, names)).keys == list(names)


def test_contract_months_beside_dates_stay_separate():
    walks = np.random.default_rng(0).normal(size=(36, 12)).cumsum(axis=0)
    names = calendar.month_abbr[1:]
    assert File(pd.DataFrame(walks, MONTHS, names)).keys == names


@pytest.mark.parametrize(
    ("name", "frequency", "one"), [("Settlement Period", "30min", 1), ("Hora", "h", 1.0)]
)
def test_periods_count_from_local_midnight(write_file, name, frequency, one):
    zone = "Europe/London"  # October 27 has 25 hours
    times = pd.date_range("2024-10-26", "2024-10-28 03:00", freq=frequency, tz=zone)
    dates = pd.Series(times.date)
    frame = pd.DataFrame({"date": dates, name: dates.groupby(dates).cumcount() + one, "price": 1.5})
    path = write_file(frame.to_csv(index=False))
    assert get_timestamps(read_ticks(path, tz=zone)) == list(times.as_unit("ns").asi8)
    assert File(path, time="date", key=name).find_keys()[:2] == [str(one), str(one + 1)]


def test_period_beyond_the_day_is_an_error(write_file):
    days = pd.date_range("2024-01-01", periods=50)
    rows = [f"{day:%F},{period},1.5\n" for day in days for period in range(1, 25)]
    path = write_file("".join(["date,period,price\n", *rows, "2024-03-01,30,1.5\n"]))
    assert_read_error(path, "line 1202", "is not a period", option="time")


@pytest.mark.parametrize(
    ("name", "first_code", "frequency"),
    [
        ("channel", 1, "D"),
        ("Forecast Period", 1, "MS"),
        ("store", 1001, "D"),
        ("lot", 101, "D"),
        ("forecast_hour", 1, "D"),
    ],
)
def test_numbered_series_are_no_times(name, first_code, frequency):
    days = pd.date_range("2024-01-01", periods=4, freq=frequency).repeat(24)
    frame = {"date": days, name: np.tile(np.arange(24) + first_code, 4), "value": VALUES}
    assert len(File(frame).find_keys()) == 24


def test_depths_are_no_clock_times():
    days = pd.date_range("2024-01-01", periods=19).repeat(5)
    frame = {"date": days, "depth": [5, 10, 20, 50, 100] * 19, "value": VALUES[:95]}
    assert len(File(frame).find_keys()) == 5


def test_measurement_with_the_name_of_a_calendar_field():
    hours = np.random.default_rng(0).permutation(np.arange(VALUES.size) % 24 + 1)
    frame = {"date": pd.date_range("2024-01-01", periods=96), "x": VALUES, "labor_hours": hours}
    assert File(frame).keys == ["x", "labor_hours"]
    frame = {"year": MONTHS.year, "month": MONTHS.month, "SPY": VALUES[:36], "DIA": VALUES[36:72]}
    assert File(frame).keys == ["SPY", "DIA"]


@pytest.mark.parametrize("header", ["", "Datum,Uhrzeit,Kurs\n"])
@pytest.mark.parametrize("time_format", ["%H%M", "%-H%M", "%-H%M%S"])
def test_compact_time_of_day_follows_the_date(write_file, header, time_format):
    times = pd.date_range("2024-01-31 09:00", periods=VALUES.size, freq="5min")
    rows = map("{},{}\n".format, times.strftime(f"%Y%m%d,{time_format}"), VALUES, strict=True)
    assert get_tick_tuples(read_ticks(write_file(header + "".join(rows)))) == build_ticks(times)


def test_year_in_a_header_has_a_code(write_file):
    path = write_file("Country,2021 [YR2021],2022 [YR2022],2023 [YR2023]\nPeru,1.5,2.5,3.5\n")
    assert get_timestamps(read_ticks(path)) == parse_utc("2021", "2022", "2023")


def test_decimal_month_has_lost_its_trailing_zero():
    frame = {"Date": MONTHS.strftime("%Y.%m").astype(float), "prices": VALUES[: MONTHS.size]}
    assert get_tick_tuples(read_ticks(frame)) == build_ticks(MONTHS)


@pytest.mark.parametrize("interval", ["{:02}\xa0-\xa0{:02}", "{:02}-{:02}", "{:02}:00 - {:02}:00"])
def test_interval_column_is_the_time_of_day(write_file, interval):
    times = pd.date_range("2024-01-31", periods=48, freq="h")
    rows = (
        f"{time:%F},{interval.format(time.hour, (time.hour + 1) % 24)},{value}\n"
        for time, value in zip(times, VALUES, strict=False)
    )
    ticks = read_ticks(write_file("Date,Hours,x\n" + "".join(rows)))
    assert get_tick_tuples(ticks) == build_ticks(times)


@pytest.mark.parametrize(
    ("header", "time_format"),
    [
        (",x", "%Y%m"),
        ("Survey of prices,\n,x", "%Y%m"),
        (",year,,x", "%Y%m,%Y,%m"),
        (",Year,Month,x", "%Y%m,%Y,%m"),
        (",,x", "%Y,%m"),
        ("date,stamp,x", "%F,%Y%m"),
    ],
)
def test_numeric_months_are_the_time_and_no_series(write_file, header, time_format):
    rows = zip(MONTHS.strftime(time_format), VALUES, strict=False)
    ticks = read_ticks(write_file(header + "".join(f"\n{time},{value}" for time, value in rows)))
    assert get_tick_tuples(ticks) == build_ticks(MONTHS)


def test_quarters_with_a_colon_above_dated_summaries(write_file):
    rows = (f"{time.year}:Q{time.quarter},{VALUES[i]}\n" for i, time in enumerate(MONTHS[::3]))
    ticks = read_ticks(write_file("date,x\n" + "".join(rows) + ",\nMean,5\nSince 2022:1,6\n"))
    assert get_tick_tuples(ticks) == build_ticks(MONTHS[::3])


@pytest.mark.parametrize("cell", ["12/1/2021", "1/12/2021", "Du 2021-12-01 au 2021-12-31"])
def test_one_typed_date_among_sorted_ones(write_file, cell):
    rows = zip(MONTHS.strftime("%F"), VALUES, strict=False)
    text = "date,x" + "".join(f"\n{time},{value}" for time, value in rows)
    ticks = read_ticks(write_file(text.replace("2021-12-01", cell)))
    assert get_tick_tuples(ticks) == build_ticks(MONTHS)
