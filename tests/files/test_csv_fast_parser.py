"""The fast CSV parser either matches Python's parsers or rejects the chunk."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamts.connectors.files import read_ticks
from streamts.connectors.files.errors import ReadError
from streamts.connectors.files.formats import csv_reader
from streamts.connectors.files.formats.csv_fast_parser import MAX_KEYS, parse_chunk
from streamts.connectors.files.table_reader import KEY_TYPE, ParseSpec
from tests.files.helpers import assert_read_error

NAMES = ["time", "key", "note", "value"]


def parse_rows(rows, is_epoch=False, has_offset=False, decimal="."):
    text = "".join(";".join(row) + "\n" for row in rows)
    time_type = pa.int64() if is_epoch else pa.timestamp("ns", "UTC" if has_offset else None)
    types = {"time": time_type, "key": KEY_TYPE, "value": pa.float64()}
    return parse_chunk(text.encode(), NAMES, ";", ParseSpec(types, decimal))


def test_floats_are_correctly_rounded():
    random = np.random.default_rng(3)
    cells = [repr(x) for x in (10 ** random.uniform(-3, 15, 20_000)).tolist()]
    for digits in map(str, random.integers(10**17, 10**18, 20_000)):
        point = random.integers(1, 18)
        cells += [f"-{digits[:point]}.{digits[point:]}", f"0.00{digits}"]
    cells += [f"{x:.{i % 12}e}" for i, x in enumerate(10 ** random.uniform(-9, -1, 5000))]
    cells += [f"{2**52 + i}.5" for i in range(9)] + [str(2**53 + i) for i in range(9)]  # ties
    columns = parse_rows([("1700000000", "a", "", cell) for cell in cells], is_epoch=True)
    assert columns["value"].to_pylist() == list(map(float, cells))


@pytest.mark.parametrize("has_offset", [False, True])
def test_parses_iso_times_and_keys(has_offset):
    random = np.random.default_rng(4)
    microseconds = random.integers(-2 * 10**15, 4 * 10**15, 5000).tolist()
    zones = [timezone(timedelta(minutes=15 * int(q))) for q in random.integers(-48, 56, 5000)]
    times = [datetime(1970, 1, 1) + timedelta(microseconds=m) for m in microseconds]
    times = [t.replace(tzinfo=z) if has_offset else t for t, z in zip(times, zones, strict=True)]
    keys = [f"é{number}" for number in random.integers(2000, size=5000)]
    rows = [(t.isoformat(), f'"{k}"', '"x;y"', "1,5") for t, k in zip(times, keys, strict=True)]
    columns = parse_rows(rows, has_offset=has_offset, decimal=",")
    assert columns["time"].cast(pa.int64()).to_pylist() == [pd.Timestamp(t).value for t in times]
    assert columns["key"].to_pylist() == keys


def test_rejects_unsupported_input():
    assert not parse_rows(
        [("1700000000", str(i), "", "1") for i in range(MAX_KEYS + 1)], is_epoch=True
    )
    assert not parse_rows([("9" * 19, "a", "", "1")], is_epoch=True)
    assert not parse_rows([("1700000000", "a", "", "1" * 19)], is_epoch=True)
    assert not parse_rows([("1700000000", "a", "", "1.234")], is_epoch=True, decimal=None)
    for number in "1e-", "1e+5", "1e-21", "1e-18446744073709551617":
        assert not parse_rows([("1700000000", "a", "", number)], is_epoch=True)
    assert not parse_rows([("2023-02-29 10:00:00", "a", "", "1")])
    assert parse_rows([("2024-02-29 10:00:00", "a", "", "1")])


@pytest.mark.parametrize(
    ("header", "time_format"),
    [("time", "2024-02-29 10:{:02}:30.25+01:00"), ("date,time", "29.02.2024,10:{:02}:30.250000")],
)
def test_matches_general_parser_on_mutated_input(
    write_file, small_blocks, monkeypatch, header, time_format
):
    def read_or_format_error(path):
        try:
            return read_ticks(path)
        except ReadError as error:
            return str(error)

    def record_result(*arguments):
        results.append(parse_chunk(*arguments))
        return results[-1]

    random, results = np.random.default_rng(5), []
    rows = [f'{time_format.format(i)},"k{i % 3}",x,-{i}.5\n' for i in range(60)]
    for _ in range(120):
        text = bytearray(f"{header},key,note,value\n{''.join(rows)}".encode())
        text[random.integers(1100, 1900)] = random.choice(list(b'\n\r\t"09,.-+: eTZx\xff'))
        path = write_file(bytes(text))
        monkeypatch.setattr(csv_reader, "parse_chunk", record_result)
        fast_path_result = read_or_format_error(path)
        monkeypatch.setattr(csv_reader, "parse_chunk", lambda *_: None)
        assert fast_path_result == read_or_format_error(path)
    # The fast parser both accepted and rejected many chunks.
    assert 20 < sum(map(bool, results)) < len(results) - 20


def test_title_and_footnote_are_no_times(write_file, small_blocks):
    rows = "".join(f"{day:%d.%m.%Y},{{0}}\n" for day in pd.date_range("2024-01-01", periods=150))
    text = "date,x\n" + rows.format(1.5)
    assert len(read_ticks(write_file(text + "1 Provisional figures,\n"))) == 150
    assert_read_error(write_file(text + "Second site,\n" + rows.format(2.5)), option="lines")


def test_invalid_utf8_key_raises_read_error(write_file, small_blocks):
    rows = [b"%d,abc,1.5\n" % (1_700_000_000 + i) for i in range(20_000)]
    rows[-100] = rows[-100].replace(b"abc", b"a\xff")  # beyond the prefix that is sniffed
    path = write_file(b"time,key,value\n" + b"".join(rows))
    assert_read_error(path, "prices.csv", "not valid utf-8", option="encoding")
