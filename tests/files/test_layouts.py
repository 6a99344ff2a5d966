"""Inference of the CSV layout, and of the time, key and value columns."""

import logging

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import File, ReadError, read_ticks, read_values
from tests.files.helpers import assert_read_error, get_tick_tuples, get_timestamps, parse_utc

DAYS = ["2024-01-30", "2024-01-31", "2024-02-01"]
PRICES = [1200.5, 1201.25, 999.0]
BODY = "2024-01-30,1200.5\n2024-01-31,1201.25\n2024-02-01,999\n"
BASE_CSV = "Date,Close\n" + BODY
CSV_VARIANTS = {
    "windows": "\ufeff" + BASE_CSV.replace("\n", "\r\n"),
    "old mac": BASE_CSV.replace("\n", "\r"),
    "mixed line terminators": BASE_CSV.replace("\n", "\r\n", 2),
    "no trailing newline": BASE_CSV.rstrip(),
    "no header": BODY,
    "blank rows": BASE_CSV.replace("5\n", "5\n  \n,\n\n") + ",\n\n",
    "title": "Prices for 2024,\n,\n" + BASE_CSV,
    "month in the title": "January 2024,Site A\n" + BASE_CSV,
    "metadata": "Exported,2024-02-02 10:00\nRows,3\n\n" + BASE_CSV,
    "comments": "# from the desk\n" + BASE_CSV.replace("25\n", "25\n# restarted\n"),
    "code fence": f"```csv\n{BASE_CSV}```\n",
    "sep line": "sep=;\n" + BASE_CSV.replace(",", ";"),
    "units": "Date,Close\n(UTC),USD\n" + BODY,
    "remark after the names": "Date,Close,zone PL\n" + BODY,
    "frequency named like a time": "Date,Close,Per\n" + BODY.replace("\n", ",day\n"),
    "groups": "When,What\n" + BASE_CSV,
    "repeated header": BASE_CSV.replace("25\n", "25\nDate,Close\n"),
    "total": BASE_CSV + "Total,3400.75\n",
    "legend": BASE_CSV + "\nISO code,XAU,\nunits per quote,1,\n",
    "footnote without spaces": BASE_CSV + "著作権" * 10 + "\n",
    "footnote": BASE_CSV + '"Downloaded from a vendor as of 02-02-2024"\n',
    "numbered footnotes": BASE_CSV + "____\n(1) Provisional figures\n© A vendor\ncreated: 2024\n",
    "dated title below the names": "Date,Close\nUpdated on the second of February 2024,\n" + BODY,
    "some rows end in a separator": "Date,Close,\n" + BODY.replace("5\n", "5,\n"),
    "header lacks the last names": "Date;\n" + BODY.replace(",", ";").replace("\n", ";USD\n"),
    "tabs": BASE_CSV.replace(",", "\t"),
    "carets": BASE_CSV.replace(",", "^"),
    "numbered columns": "0,1\n" + BODY,
    "message between rows": BASE_CSV.replace("25\n", "25\nConnection lost after 3 attempts\n"),
    "summary table": "Band,Days\n900 - 1000,1\n1200 - 1300,2\n\n" + BASE_CSV,
    "statistics in another language": BASE_CSV + "最大,1201.25\n",
    "descending row numbers": ",Date,gold\n"
    + "".join(f"{9 - i},{row}\n" for i, row in enumerate(BODY.split())),
    "html": "<html><table><tr><th colspan=2>Gold &amp; silver"
    + "".join(f"<tr><td>{row.replace(',', '<td><b>')}</b>\n" for row in BASE_CSV.split()),
    "pipes": BASE_CSV.replace(",", "|"),
    "spaces": BASE_CSV.replace(",", "   "),
    "padded": BASE_CSV.replace(",", " , "),
    "padded quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in BASE_CSV.split()),
    "every line ends in a separator": BASE_CSV.replace("\n", ",\n"),
    "rows end in a separator": "Date,Close\n" + BODY.replace("\n", ",\n"),
    "decimal commas and no header": BODY.replace(",", ";").replace(".", ","),
    "row numbers": ",Date,gold\n" + "".join(f"{i},{row}\n" for i, row in enumerate(BODY.split())),
    "unnamed columns": ",0\n" + BODY,
    "semicolons in notes": "Date,Close,Note\n" + BODY.replace("\n", ",a;b\n"),
    "multiline cell": "Date,Close,Note\n" + BODY.replace("\n", ',"a,\nb"\n'),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_yield_identical_ticks(write_file, variant):
    ticks = read_ticks(write_file(CSV_VARIANTS[variant]))
    assert get_tick_tuples(ticks) == list(
        zip(parse_utc(*DAYS), ["prices"] * 3, PRICES, strict=True)
    )


def test_vendor_layouts_match_clean_file(data):
    clean = pd.read_csv(data / "layouts" / "clean.csv")
    expected = list(zip(parse_utc(*clean.time), ["x"] * 45, clean.value, strict=True))
    paths = sorted((data / "layouts").iterdir())
    assert len(paths) > 10
    for path in paths:
        assert get_tick_tuples(read_ticks(path, name="x")) == expected, path.name


@pytest.mark.parametrize("directory", ["daily", "ticks", "series"])
def test_real_series_match_pandas(data, directory):
    for path in (data / directory).iterdir():
        frame = pd.read_csv(path, dtype=str)
        if frame.shape[1] == 2:
            frame.index = pd.to_datetime(frame.iloc[:, 0]).dt.as_unit("ns")
            frame = frame.sort_index(kind="stable")
            assert get_timestamps(read_ticks(path)) == frame.index.asi8.tolist(), path.name
        assert read_values(path).tolist() == list(map(float, frame.iloc[:, -1])), path.name


def build_csv(header, *rows):
    return "\n".join([header, *(f"{day},{row}" for day, row in zip(DAYS, rows, strict=False))])


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("Date,Open,Adj Close,Close*,Volume", "1,2,3,4", {"prices": 2}),
        ("Date,1. open,4. close,5. volume", "1,2,3", {"prices": 2}),
        ("Date,Close/Last,Volume", "$2.50,3", {"prices": 2.5}),
        ("Date,humidity,trade_id", "1,2", {"prices": 1}),
        ("Date,gold,silver", "1,2", {"gold": 1, "silver": 2}),
        ("Date,gold,silver", "1,", {"gold": 1}),
        ("", "1,2,3", {"2": 1, "3": 2, "4": 3}),
        ("Date,buy_volume,sell_volume", "1,2", {"buy_volume": 1, "sell_volume": 2}),
        ("Date,assets,seq", "1,2.5", {"assets": 1, "seq": 2.5}),
        ("Date,gold,value", "1,", {"gold": 1}),
        ("Date,Henry Hub Gas Spot Price,storage", "1,2", {"prices": 1}),
        ("Date,rate,gz_spread", "1,2", {"rate": 1, "gz_spread": 2}),
        ("Date,FirstTradePrice,LastTradePrice", "1,2", {"prices": 2}),
        ("Date,Gold Price,Crude Oil WTI Price,n", "1,2,3", {"Gold": 1, "Crude Oil WTI": 2}),
        ("Date,a,get_price_call_latency", "1,2", {"a": 1, "get_price_call_latency": 2}),
        ("Date,a,b,c", "1,...,undefined", {"a": 1}),
        (
            "Date,a,trade_count,pool_idle_thread_count",
            "1,2,3",
            {"a": 1, "pool_idle_thread_count": 3},
        ),
        ("Date,KEY,LOW,T", "1.5,2.5,3.5", {"KEY": 1.5, "LOW": 2.5, "T": 3.5}),
        ("Date,A.Open,A.Close,B.Open,B.Close", "1,2,3,4", {"A": 2, "B": 4}),
        ("Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,", "1,2,3,4", {"A": 1, "B": 2}),
        ("Date,Ticker,Open,Close", "007,1,2", {"007": 2}),
        ("Date,symbol,price", "NA,1", {"NA": 1}),
    ],
)
def test_infers_columns(write_file, header, row, expected):
    ticks = read_ticks(write_file(build_csv(header, row)))
    assert {key: value for _, key, value in get_tick_tuples(ticks)} == expected


@pytest.mark.parametrize(
    ("text", "option", "fragment"),
    [
        (build_csv("Date,open,high", "1,2"), "value", "'open', 'high'"),
        (build_csv("Date,Close,Close", "1,2"), "value", "'Close', 'Close (3)'"),
        (build_csv("Date,Close,Volume", ",1", ",2"), "value", "no row has both"),
        (build_csv("bought,sold,price", "2024-03-01,1"), "time", "'bought', 'sold'"),
        ("1500000001,9.5,1700000000\n1500000002,9.6,1700000001", "time", "'1', '3'"),
        ("a,b\n1,2\n", "time", "contains times"),
        ("", None, "empty"),
        ("<?xml version='1.0'?>\n<rates><rate>1</rate></rates>", None, "no array of records"),
        ("00,2024-01-01,v1\n" + "80,2024-01-01,1,2\n" * 3, "lines", "line 2 has other columns"),
        (BASE_CSV + "2024-02-02;5\n" + BODY, "skip_bad", "line 5"),
        (BASE_CSV + "Gold spot;2024-02-02;5\n" + BODY, "skip_bad", "line 5"),
        ("2024-01-2O,5.5\n" + BODY, "skip_bad", "line 1"),
        (BASE_CSV + "2024-02-0", "skip_bad", "line 5"),
        ("Date,Close\n", None, "no data rows"),
        ("Date,Close\nTotal,3\n", None, "no data rows"),
        (BASE_CSV.replace(".", ",").replace("999", "999,0"), None, "line 2 has 3 cells"),
        (BASE_CSV.replace("1201.25", "1,201.25"), "skip_bad", "line 3: '2024-01-31,1,201.25'"),
        (BASE_CSV.replace("2024-01-30", "soon"), "skip_bad", "line 2, column 'Date': 'soon'"),
        (BASE_CSV.replace("2024-01-31", ""), "skip_bad", "line 3"),
        (build_csv("Date,symbol,price", "a,1", ",2"), "skip_bad", "line 3 has no 'symbol'"),
    ],
)
def test_rejects_ambiguous_or_malformed_csv(write_file, text, option, fragment):
    assert_read_error(write_file(text), "prices.csv: ", fragment, option=option)


def test_rejects_unclosed_quote(write_file):
    text = build_csv("Date,Close,Note", '1,"oops', "2,b", "3,c")
    assert_read_error(write_file(text), "line 2", "quote", option=None)


def test_selects_columns_case_insensitively_or_by_number(write_file):
    path = write_file(build_csv("Date,bid,ask", "1,2"))
    assert read_ticks(path, value="ASK")["value"].to_pylist() == [2]
    assert read_ticks(path, value="2")["value"].to_pylist() == [1]
    assert read_ticks(path, value=["ask", "bid"])["key"].to_pylist() == ["ask", "bid"]
    assert_read_error(
        path, "no column 'mid' among 'Date', 'bid', 'ask'", option="value", value="mid"
    )


def test_name_overrides_single_key(write_file):
    one_key, two_keys = (
        build_csv("Date,symbol,price", "a,1"),
        build_csv("Date,symbol,price", "a,1", "b,2"),
    )
    assert File(write_file(one_key), name="x").find_keys() == ["x"]
    assert File(write_file(two_keys), name="x").find_keys() == ["a", "b"]


def test_logs_selected_columns_and_formats(write_file, caplog):
    file = File(
        write_file("Datum;Eröffnung;Kurs\n14.01.2024;1;1.200,5\n13.01.2024;1;\n12.01.2024;1;3")
    )
    assert file.chosen.endswith("prices.csv: times from 'Datum', values from 'Kurs'")
    with caplog.at_level(logging.INFO, "streamts"):
        file.read()
    assert caplog.messages == [file.chosen]
    for note in "day first", "in UTC", "comma", "missing values: 1", "newest first":
        assert note in file.chosen


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mv\n1.5\n\n-2\n\n", [1.5, np.nan, -2]),
        ("1.5\n2\n", [1.5, 2]),
        ("mv\nNaN\n1.5\n", [np.nan, 1.5]),
        ("t,mv\n0,1.5\n0.003,\n0.006,2\n", [1.5, np.nan, 2]),
        (",mv\n0,1.5\n1,2\n", [1.5, 2]),
        ("bytes\n123456789\n\n3\n4\n", [123456789, np.nan, 3, 4]),
        ("date,mv\n2024-01-02,1\n2024-01-01,2\n", [2, 1]),
    ],
)
def test_read_values_preserves_indices(write_file, text, expected):
    np.testing.assert_array_equal(read_values(write_file(text)), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mv\n#DIV/0!\n1.5\n", "line 2, column 'mv'"),
        ("mv\n1,5\n2,5\n", "separator=';'"),
        ("a,b\n1.5,2.5\n", "value="),
        (build_csv("Date,symbol,price", "a,1", "b,2"), "several series"),
    ],
)
def test_read_values_rejects_ambiguous_input(write_file, text, message):
    with pytest.raises(ReadError, match=message):
        read_values(write_file(text))


def test_legend_below_a_table_that_starts_with_labels(write_file):
    text = "symbol,date,close\n" + BODY.replace("2024-", "A,2024-") + "\nMinimum,,999\nRows,3\n"
    assert read_ticks(write_file(text))["value"].to_pylist() == PRICES


def test_prices_that_resemble_years_are_no_header(write_file):
    rows = (f"A,{1_700_000_000 + i},{2010 + i},{2011 + i},{2012 + i}\n" for i in range(3))
    assert len(read_ticks(write_file("".join(rows)), value=3)) == 3


def test_first_row_is_no_header_if_later_numbers_are_longer(write_file):
    values = list(range(9_999_999, 10_000_009))
    assert read_values(write_file("\n".join(map(str, values)))).tolist() == values


@pytest.mark.parametrize("number_format", ["%.18e", "%20.7f"])
def test_reads_numpy_savetxt_output(tmp_path, number_format):
    rows = np.column_stack([1_700_000_000 + np.arange(4), [1.5, np.nan, -2e-7, 4.0]])
    np.savetxt(tmp_path / "saved.txt", rows, number_format, header="time level")
    ticks = read_ticks(tmp_path / "saved.txt")
    assert get_timestamps(ticks) == [(1_700_000_000 + row) * 10**9 for row in (0, 2, 3)]
    assert ticks["value"].to_pylist() == [1.5, -2e-7, 4.0]


@pytest.mark.parametrize("marker", ["\0", "\x1a"])
def test_end_marker_is_ignored(write_file, marker):
    path = write_file(f"date,close\n2024-01-31,1.5\n{marker}")
    assert read_ticks(path)["value"].to_pylist() == [1.5]


@pytest.mark.parametrize(
    "text",
    [
        "date,a\nTransform:,5\n2024-01-31 08:30,1.5\n",
        "2024-01-31_08:30:00 Cellar T: 1.5\n",
        "order_date,order_time,price\n20240131,08300000,1.5\n",
        "date,hour,min,a\n2024-01-31,8,30,1.5\n",
    ],
)
def test_reads_one_tick(write_file, text):
    expected = [(*parse_utc("2024-01-31 08:30"), "prices", 1.5)]
    assert get_tick_tuples(read_ticks(write_file(text))) == expected
