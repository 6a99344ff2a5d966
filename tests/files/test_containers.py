"""Directories, glob patterns, zips and workbooks as one source."""

import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from streamts.connectors.files import File, read_ticks, read_values
from tests.files.helpers import assert_read_error, get_tick_tuples, get_timestamps, parse_utc

SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONSHIPS = f"{SCHEMAS}/officeDocument/2006/relationships"
JANUARY_1 = 45_292  # the serial date of 2024-01-01


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(sheets):
    """Return an .xlsx file with the rows of `sheets`. A number from `JANUARY_1` on is a date."""

    def build_cell(cell):
        if isinstance(cell, str):
            return f'<c t="inlineStr"><is><t>{cell}</t></is></c>'
        return f'<c s="{int(cell >= JANUARY_1)}"><v>{cell}</v></c>'

    def build_relationships(kind, targets):
        links = "".join(
            f'<Relationship Id="{t}" Type="{RELATIONSHIPS}/{kind}" Target="{t}"/>' for t in targets
        )
        return f"<Relationships>{links}</Relationships>"

    paths = {name: f"worksheets/{index}.xml" for index, name in enumerate(sheets)}
    entries = "".join(f'<sheet name="{name}" r:id="{path}"/>' for name, path in paths.items())
    workbook = f'<workbook xmlns:r="{RELATIONSHIPS}"><sheets>{entries}</sheets></workbook>'
    members = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": build_relationships("officeDocument", ["xl/workbook.xml"]),
        "xl/_rels/workbook.xml.rels": build_relationships("worksheet", paths.values()),
        "xl/workbook.xml": workbook,
        "xl/styles.xml": '<styleSheet><cellXfs><xf/><xf numFmtId="22"/></cellXfs></styleSheet>',
    }
    for name, rows in sheets.items():
        data = "".join(f"<row>{''.join(map(build_cell, row))}</row>" for row in rows)
        members[f"xl/{paths[name]}"] = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
    return build_zip(members)


def build_csv(*days):
    return "date,close\n" + "".join(f"2024-01-{day:02},{day}.5\n" for day in days)


@pytest.fixture
def write_directory(tmp_path):
    """A function that writes `files` to a directory named "gold", and returns its path."""

    def write_directory(files):
        for name, content in files.items():
            (path := tmp_path / "gold" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "gold"

    return write_directory


@pytest.mark.parametrize("container", ["directory", "glob", "zip"])
@pytest.mark.parametrize(
    "names",
    [
        ["x-2024-01-01.csv", "x-2024-01-03.csv", "x-2024-01-04.csv"],
        ["2024/01/01.csv", "2024/01/03.csv", "2024/01/04.csv"],
        ["9.csv", "10.csv", "11.csv"],
        ["export.csv", "export (1).csv", "export (2).csv"],
        ["jan.csv", "feb.csv", "march.csv"],
        ["part-0-ab.csv", "part-1-cd.csv", "part-2-ef.csv"],
    ],
)
def test_daily_files_are_one_series(write_directory, write_file, container, names):
    files = dict(zip(names, [build_csv(1, 2), build_csv(), build_csv(4, 5)], strict=True))
    files |= {"README.txt": "Prices", ".DS_Store": "\0", "x.csv.CHECKSUM": "12ab"}
    path = (
        write_file(build_zip(files), "gold.zip") if container == "zip" else write_directory(files)
    )
    ticks = read_ticks(path / "**" / "*.csv" if container == "glob" else path)
    days = [1, 2, 4, 5]
    times = parse_utc(*(f"2024-01-0{day}" for day in days))
    assert get_tick_tuples(ticks) == [
        (t, "gold", d + 0.5) for t, d in zip(times, days, strict=True)
    ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"A.csv": [1, 2], "B.csv": [3, 4]}, ["A", "B"]),
        ({"MAR.csv": [1, 2], "MAY.csv": [1, 2]}, ["MAR", "MAY"]),
        ({"sensor1.csv": [1, 2], "sensor2.csv": [1, 2]}, ["sensor1", "sensor2"]),
        ({"A/20240101.csv": [1], "A/20240102.csv": [2], "B/20240101.csv": [1]}, ["A", "B"]),
    ],
)
def test_files_of_different_series_are_not_merged(write_directory, files, expected):
    directory = write_directory({name: build_csv(*days) for name, days in files.items()})
    assert File(directory).find_keys() == expected
    assert File(directory, key=False).keys == ["gold"]


def test_file_name_distinguishes_equal_symbols(write_directory):
    text = "time,symbol,price\n2024-01-01,BTC,1\n"
    directory = write_directory({"okx.csv": text, "gemini.csv": text})
    assert File(directory).find_keys() == ["BTC:gemini", "BTC:okx"]


def test_files_share_inferred_formats_and_header(write_directory):
    directory = write_directory(
        {
            "x-20240201.zip": build_zip({"x.csv": "01/02/2024,1.5\n"}),
            "x-20240213.csv.gz": gzip.compress(b"date,close\n13/02/2024,2.5\n"),
        }
    )
    assert get_timestamps(read_ticks(directory)) == parse_utc("2024-02-01", "2024-02-13")
    assert File(directory / "x-*").keys == ["x"]


def test_series_of_wide_table_starts_in_a_later_file(write_directory):
    files = {"1.csv": "date,a\n2024-01-01,1\n", "2.csv": "date,a,b\n2024-01-02,2,3\n"}
    ticks = read_ticks(write_directory(files)).select(["key", "value"])
    assert ticks.to_pydict() == {"key": ["a", "a", "b"], "value": [1, 2, 3]}


def test_errors_name_the_file(write_directory):
    directory = write_directory({"1.csv": build_csv(1), "2.csv": build_csv(2) + "2024-01-03,x\n"})
    assert_read_error(directory, "gold: 2.csv: line 3", option="skip_bad")
    write_directory({"2.csv": "date,level\n2024-01-02,1\n"})
    assert_read_error(directory, "2.csv: there is no column 'close'", option=None)
    with pytest.raises(FileNotFoundError, match="no file matches"):
        File(directory / "*.parquet")


def test_reads_workbook(write_file):
    rows = [
        ["Gold prices"],
        ["Date", "Close"],
        [JANUARY_1, 1.234],
        [JANUARY_1 + 1.5, 2],
        ["Total", 3],
        ["Source: a vendor,\nits partners,\nand others"],
    ]
    path = write_file(build_workbook({"About": [["Notes"]], "Data": rows}), "gold.xlsx")
    times = parse_utc("2024-01-01", "2024-01-02 12:00")
    assert get_tick_tuples(read_ticks(path)) == [(times[0], "gold", 1.234), (times[1], "gold", 2)]
    assert_read_error(path, "'About', 'Data'", option="sheet", sheet="Other")
    assert_read_error(write_file(build_zip({"mimetype": ""})), "cannot be opened", option=None)


def test_sheets_are_combined_like_files(write_file):
    sheets = {name: [["Date", "Close"], [JANUARY_1, 1.5]] for name in ("gold", "silver")}
    assert File(write_file(build_workbook(sheets))).find_keys() == ["gold", "silver"]


def test_unrelated_sheets_are_read_separately(write_file):
    gold = [["Date", "Close", "Volume"], [JANUARY_1, 1.5, 7], [JANUARY_1 + 2, 2.5, 8]]
    rates = [["Day (Asia/Tokyo)", "short", "long"], [JANUARY_1 + 1, 4, 5]]
    path = write_file(build_workbook({"gold": gold, "rates": rates}))
    file = File(path)
    assert file.keys == ["gold", "rates:short", "rates:long"]
    assert "size" in file.select_fields(["size"], False)
    ticks = pa.Table.from_batches(file.batches())
    times = parse_utc("2024-01-01", "2024-01-01 15:00", "2024-01-01 15:00", "2024-01-03")
    assert get_tick_tuples(ticks) == list(
        zip(times, [*file.keys, "gold"], [1.5, 4, 5, 2.5], strict=True)
    )
    np.testing.assert_array_equal(ticks["size"], [7, np.nan, np.nan, 8])
    assert read_ticks(path, sheet="rates")["value"].to_pylist() == [4, 5]
    path = write_file(build_workbook({"gold": gold, "rates": [["Date", "short"], [JANUARY_1, 4]]}))
    assert read_ticks(path, value="short")["value"].to_pylist() == [4]
    path = write_file(build_workbook({"gold": [*gold, [JANUARY_1 + 3, "x", 1]], "rates": rates}))
    assert_read_error(path, "sheet 'gold'", "line 4", "sheet='rates'", option="sheet")


def test_selects_one_of_the_unrelated_files_in_a_zip(write_file):
    path = write_file(build_zip({"a.csv": "name,height\nmast,80\n", "b.csv": build_csv(1)}))
    assert_read_error(path, "sheet='a.csv' or sheet='b.csv'", option="sheet")
    assert_read_error(path, "no sheet 'c.csv'", option="sheet", sheet="c.csv")
    assert read_ticks(path, sheet="b.csv")["value"].to_pylist() == [1.5]


def test_sheets_of_years_are_read_and_others_are_named(write_file):
    years = [["Year", "Count"], *([year, year - 2000] for year in range(2020, 2024))]
    days = [["Date", "Close"], [JANUARY_1, 1.5]]
    file = File(write_file(build_workbook({"About": [["Notes"]], "years": years, "days": days})))
    assert file.keys == ["years", "days"]
    assert "sheets skipped: 'About'" in file.chosen


@pytest.mark.parametrize(
    "other",
    [
        [["Published", "15 February 2024"]],
        [["Month", "Mean"], ["Jan", 1], ["Feb", 2], ["Mar", 3]],
        [["Plant", "Built"], ["a", 1998], ["b", 2004], ["c", 2011]],
        [["Plant", "Built", "MW"], ["a", 1998, 450], ["b", 2004, 300], ["c", 2011, 120]],
        [["Month", "Mean"], [1, 5], [2, 6], [3, 7]],
        [
            ["Statistic", "Date", "Value"],
            ["max", JANUARY_1, 9],
            ["min", JANUARY_1 + 1, 1],
            ["x"],
            ["y"],
        ],
        [["", "Gold", "Silver"], ["count", 9, 9], ["min", 1890, 21], ["max", 1950, 23]],
    ],
)
def test_cover_and_summary_sheets_are_skipped(write_file, other):
    data = [["Date", "Open", "Close"], *([JANUARY_1 + day, 1, day] for day in range(9))]
    ticks = read_ticks(write_file(build_workbook({"Other": other, "Data": data})))
    assert ticks["value"].to_pylist() == list(range(9))


@pytest.mark.parametrize(
    "other",
    [
        [["Year", "Mean"], [2022, 4], [2023, 5]],
        [["Country", "Code", "Year", "Mean"], ["Peru", "PE", 2022, 4], ["Peru", "PE", 2023, 5]],
        [["Year", "Mean", "Remark"], [2022, 4, "final"], [2023, 5, "provisional"]],
        [["Year", "Month", "Mean"], [2023, 11, 4], [2023, 12, 5]],
        [["Year", "Month", "Mean"], [2023, "Nov", 4], ["", "Dec", 5]],
        [*[["A long title"]] * 9, ["Date", "Mean"], [JANUARY_1, 4], [JANUARY_1 + 1, 5]],
    ],
)
def test_short_sheet_with_a_series_is_read(write_file, other):
    data = [["Date", "Close"], *([JANUARY_1 + 2 + day, 9] for day in range(20))]
    ticks = read_ticks(write_file(build_workbook({"Data": data, "Other": other})))
    assert ticks["value"].to_pylist() == [4, 5] + [9] * 20


def test_sheet_whose_values_start_late_is_read(write_file):
    rows = [["Date", "Close"], *([JANUARY_1 + day, 1.5] for day in range(600))]
    late = [row[:1] if 0 < index <= 500 else row for index, row in enumerate(rows)]
    assert len(read_ticks(write_file(build_workbook({"A": rows, "B": late})))) == 700


def test_sheet_with_a_header_of_mixed_dates_is_not_skipped(write_file):
    rates = [["", "15/01/2024", "16/01/2024", "17/01/2024", JANUARY_1 + 17], ["1w", 1, 2, 3, 4]]
    path = write_file(build_workbook({"rates": rates, "gold": [["Date", "x"], [JANUARY_1, 9]]}))
    assert_read_error(path, "sheet 'rates'", option="sheet")


def test_table_of_contents_is_skipped(write_file):
    contents = [["Sheet", "Series", "Latest"], *[["A remark"]] * 3]
    contents += [["Data 1", 1, "2024-01-31"], ["Data 2", 3, "2023-12-31"]]
    sheets = {"Contents": contents, "Data": [["Date", "Close"], [JANUARY_1, 9]]}
    assert read_ticks(write_file(build_workbook(sheets)))["value"].to_pylist() == [9]


def test_monthly_sheets_are_one_series_beside_another_sheet(write_file):
    sheets = {"Annual": [["Year", "Total"], [2022, 1], [2023, 2]]}
    for name, start in {"Jan": 0, "Feb": 31}.items():
        sheets[name] = [["Date", "kWh"], [JANUARY_1 + start, 3], [JANUARY_1 + start + 1, 4]]
    ticks = read_ticks(write_file(build_workbook(sheets), "meter.xlsx"))
    assert ticks["key"].to_pylist() == ["Annual"] * 2 + ["meter"] * 4


def test_single_column_sheet_has_a_blank_row(write_file):
    path = write_file(build_workbook({"Data": [["mv"], [1.5], [""], [2.5]]}))
    np.testing.assert_array_equal(read_values(path), [1.5, np.nan, 2.5])


def test_sheet_with_unrecognized_times_is_not_skipped(write_file):
    years = [["Year", "Rate"], *([year, year / 100] for year in range(2020, 2024))]
    days = [["Day", "a", "b"], *([day, day / 3, day / 7] for day in range(1, 6))]
    path = write_file(build_workbook({"annual": years, "daily": days}))
    assert_read_error(path, "sheet 'daily'", "sheet='annual'", option="sheet")


def test_sheets_have_other_years_as_columns(write_file):
    sheets = {
        name: [["Item", "Unit", *range(year, year + 3)], ["oil", "USD", 1, 2, 3]]
        for name, year in {"levels": 2020, "changes": 2021}.items()
    }
    file = File(write_file(build_workbook(sheets)))
    assert len(file.read()) == 6
    assert file.keys == ["levels", "changes"]


def test_html_cell_repeats_in_the_rows_that_it_spans(write_file):
    rows = "<tr><td>2024-01-01<td rowspan=2>5.5<td>1<tr><td>2024-01-02<td>2"
    page = f"<table><tr><th>Date<th>price<th>cpi{rows}</table>"
    assert read_ticks(write_file(page))["value"].to_pylist() == [5.5, 5.5]
    for cell in "5.5<sup>1</sup>", "100<br>200":
        assert_read_error(write_file(page.replace("5.5", cell)), option="skip_bad")


def test_tables_of_a_page_are_sheets(write_file):
    table = "<table><tr><td>Date<td>Close<tr><td>2024-01-01<td>{}</table>"
    page = f"<!DOCTYPE html><table><tr><td>{table.format(1)}<td>{table.format(2)}</table>"
    path = write_file(page.encode("utf-16"), "rates.xls")
    assert File(path, encoding="utf-16").find_keys() == ["2", "3"]
    assert read_ticks(path, encoding="utf-16", sheet="3")["value"].to_pylist() == [2]


def test_unrelated_sheet_is_reported_before_its_columns(write_file):
    index = [
        ["Title", "Kind", "Start", "Length"],
        *([f"t{i % 3}", f"k {i % 2} x", JANUARY_1, 304] for i in range(9)),
    ]
    path = write_file(build_workbook({"Index": index, "Data": [["Day", "a"], [JANUARY_1, 4]]}))
    assert_read_error(path, "sheet='Index' or sheet='Data'", option="sheet")
