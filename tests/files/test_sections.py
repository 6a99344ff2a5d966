"""CSV files with titles or headers between their rows, and the option `lines`."""

import pandas as pd
import pytest

from streamts.connectors.files import File, read_ticks
from tests.files.helpers import assert_read_error, get_tick_tuples, parse_utc

HEADER = "time,symbol,pm25\n"
SEPARATORS = [HEADER, "\ufeff" + HEADER, "Second meter\n", "Second meter,,\n", "# 2\n", "====\n"]


def build_rows(start, first_value=0, symbol="A"):
    times = pd.date_range(start, periods=100, freq="h")
    return "".join(f"{t},{symbol},{first_value + i}.5\n" for i, t in enumerate(times))


def read_numbers(path, **options):
    return [int(value) for value in read_ticks(path, **options)["value"].to_pylist()]


@pytest.mark.parametrize("separator", SEPARATORS)
def test_sections_over_one_period_are_not_merged(write_file, small_blocks, separator):
    path = write_file(HEADER + build_rows("2024") + separator + build_rows("2024", 100))
    error = assert_read_error(path, "line 102", "another series", option="lines")
    assert [read_numbers(path, lines=lines) for lines in error.choices] == [
        list(range(100)),
        list(range(100, 200)),
    ]
    assert len(read_numbers(path, key="symbol")) == 200


@pytest.mark.parametrize("separator", SEPARATORS)
def test_sections_of_other_periods_or_labels_are_joined(write_file, small_blocks, separator):
    sections = [build_rows("2024", 200), build_rows("2022"), build_rows("2023", 100)]
    file = File(write_file(HEADER + separator.join([*sections, build_rows("2024", 0, "B")])))
    ticks = file.read().to_pandas()
    assert list(ticks.value[ticks.key == "A"]) == [i + 0.5 for i in range(300)]
    assert "lines of text skipped: 3" in file.chosen


def test_overlapping_exports_of_one_series_are_joined(write_file):
    later = build_rows("2024-01-03", 48)
    assert len(read_numbers(write_file(HEADER + build_rows("2024") + HEADER + later))) == 200
    other = later.replace(".5", ".25")
    assert_read_error(write_file(HEADER + build_rows("2024") + HEADER + other), option="lines")


def test_series_that_are_mostly_zero_are_not_merged(write_file):
    rows = "".join(
        f"2024-01-{day:02},{{}}\n" if day == 9 else f"2024-01-{day:02},0\n" for day in range(1, 29)
    )
    path = write_file("date,rain\n" + rows.format(1.5) + "Second station\n" + rows.format(2.5))
    assert_read_error(path, "line 30", option="lines")


def test_late_tick_after_a_comment_is_no_other_series(write_file):
    text = HEADER + build_rows("2024") + "# reconnect\n" + build_rows("2024-01-05 01:30", 100)
    assert len(read_numbers(write_file(text))) == 200


def test_sections_of_one_row_are_not_merged(write_file):
    path = write_file("date,temp\n2024-01-01,1.5\nSecond station\n2024-01-01,2.5\n")
    assert_read_error(path, "line 3", option="lines")


def test_lines_below_a_title_have_the_header_of_the_file(write_file):
    rows = "2024-01-01 10:00,{0}.5,{0}\n2024-01-01 11:00,{0}.7,9\n"
    path = write_file("time (Asia/Tokyo),a,b\n" + rows.format(1) + "Attic\n" + rows.format(2))
    file = File(path, lines=assert_read_error(path, option="lines").choices[1])
    assert get_tick_tuples(file.read())[0] == (*parse_utc("2024-01-01 01:00"), "a", 2.5)
    assert_read_error(path.parent / "*", option="lines")
    write_file(path.read_text(), "other.csv")
    assert_read_error(path.parent, "one file", option=None, lines="1-3")


def test_title_within_a_table_that_is_sorted_by_label(write_file):
    rows = (build_rows("2024") + build_rows("2024", symbol="B")).splitlines(keepends=True)
    path = write_file(HEADER + "".join([*rows[:150], HEADER, *rows[150:]]))
    assert File(path).find_keys() == ["A", "B"]


def test_stacked_tables_of_months_are_not_merged(write_file):
    header, rows = "Year,Q1,Q2,Q3,Q4\n", "2022,{0}1,{0}2,{0}3,{0}4\n2023,{0}5,{0}6,{0}7,{0}8\n"
    text = header + rows.format("1.") + header + rows.format("9.")
    assert_read_error(write_file(text), "line 4", option="lines")


def test_rejects_a_header_with_other_names(write_file):
    path = write_file(HEADER + build_rows("2023") + "time,symbol,co2\n" + build_rows("2024", 100))
    error = assert_read_error(path, "line 102", "other columns", option="lines")
    assert "values from 'co2'" in File(path, lines=error.choices[1]).chosen


@pytest.mark.parametrize(
    "text",
    [
        "date,temperature\n2024-01-01,1.5\ndate,humidity\n2024-01-02,60\n",
        "date,temperature\n2024-01-01,1.5\ntime,humidity\n2024-01-02,60\n",
        "Item,2020,2021,2022\noil,1.5,2,3\nItem,2023,2024,2025\noil,4,5,6\ngas,7,8,9\n",
    ],
)
def test_rejects_a_header_with_other_values(write_file, text):
    assert_read_error(write_file(text), "line 3", "other columns", option="lines")


@pytest.mark.parametrize("last_rows", ["SPY,,2024-01-09,5\n", "Total,2024-03-15,2024-01-09,5\n"])
def test_last_rows_with_a_time_are_no_footer(write_file, last_rows):
    rows = "".join(f"ES,2024-03-15,2024-01-0{day},{day}\n" for day in range(1, 5))
    assert read_numbers(write_file("symbol,expiry,date,close\n" + rows + last_rows)) == [
        1,
        2,
        3,
        4,
        5,
    ]


def test_selected_lines_keep_their_numbers(write_file, small_blocks):
    text = "a;b\n" * 5000 + HEADER + build_rows("2024").replace(",70.5", ",x")
    assert_read_error(write_file(text), "line 5072", option="skip_bad", lines="5001-")
    assert read_numbers(write_file(text), lines="5001-5071") == list(range(70))
    assert_read_error(write_file(text), "empty", option=None, lines="9000-")


@pytest.mark.parametrize("lines", ["0-5", "7-5", "5", "-5", "a", (1, 5)])
def test_rejects_invalid_line_range(write_file, lines):
    assert_read_error(write_file(HEADER), "lines must be", option="lines", lines=lines)
