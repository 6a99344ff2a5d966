"""Every file format, compression codec and frame type yields the same ticks."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import zipfile
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamts.connectors.files import File, read_ticks
from streamts.graph.arrow.ticks import TICK_SCHEMA
from tests.files.helpers import assert_read_error, get_tick_tuples, get_timestamps, parse_utc

TIMES = pd.date_range("2024-01-31 09:00", periods=3, freq="1500ms", unit="ns", name="time")
WIDE = pd.DataFrame({"a": [1.5, None, 3.5], "b": [4.5, 5.5, 6.5]}, TIMES)
LONG = WIDE.rename_axis(columns="symbol").stack().rename("price").reset_index()
EXPECTED_TICKS = [
    (time.value, key, value) for time, key, value in LONG.dropna().itertuples(index=False)
]


def encode_arrow(frame, create_writer):
    table, buffer = pa.table(frame), io.BytesIO()
    with create_writer(buffer, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    return buffer.getvalue()


def compress_zip(*contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"part{number}", content)
    return buffer.getvalue()


ENCODERS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True, date_format="iso").encode(),
    "parquet": lambda frame: frame.to_parquet(),
    "arrow": lambda frame: encode_arrow(frame, pa.ipc.new_file),
    "arrows": lambda frame: encode_arrow(frame, pa.ipc.new_stream),
}
COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zip": compress_zip,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    ".lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
}
FRAMES = {
    "pandas long": LONG,
    "pandas wide": WIDE,
    "unnamed index": WIDE.rename_axis(None),
    "epoch index": WIDE.set_axis(TIMES.asi8),
    "float epochs": WIDE.set_axis(TIMES.asi8 / 1e9),
    "zoned index": WIDE.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "two levels of index": LONG.set_index(["time", "symbol"]),
    "two levels of columns": pd.concat({"Open": WIDE * 2, "Close": WIDE}, axis=1),
    "filtered": LONG.dropna(),
    "categories": LONG.astype({"symbol": "category", "price": "Float32"}),
    "mixed objects": LONG.assign(price=["1.5", 4.5, None, 5.5, Decimal("3.5"), "6.5"]),
    "polars long": pl.from_pandas(LONG).cast({"symbol": pl.Categorical}),
    "polars wide": pl.from_pandas(WIDE.reset_index()),
    "polars lazy": pl.from_pandas(LONG).lazy(),
    "arrow": pa.table(LONG),
    "dict": LONG.to_dict("list"),
}


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("kind", ENCODERS)
def test_reads_long_and_wide_files(write_file, kind, compression):
    for frame in LONG, WIDE.reset_index():
        file = File(
            write_file(
                COMPRESSORS[compression](ENCODERS[kind](frame)), f"btc.usd.{kind}{compression}"
            )
        )
        assert get_tick_tuples(file.read()) == EXPECTED_TICKS
        assert file.name == "btc.usd"


@pytest.mark.parametrize("kind", FRAMES)
def test_reads_frames(kind):
    ticks = read_ticks(FRAMES[kind])
    assert ticks.schema == TICK_SCHEMA
    assert get_tick_tuples(ticks) == EXPECTED_TICKS


def test_pandas_series_name_is_the_key():
    assert File(WIDE["b"]).keys == ["b"]
    months = pd.Series([1, 2], pd.period_range("2024-01", periods=2, freq="M"))
    assert get_timestamps(read_ticks(months)) == parse_utc("2024-01-01", "2024-02-01")


def test_tick_table_round_trips(write_file):
    for ticks in read_ticks(LONG), TICK_SCHEMA.empty_table():
        pq.write_table(ticks, path := write_file(""))
        assert read_ticks(ticks) == read_ticks(path) == ticks


def test_frame_error_names_invalid_row():
    assert_read_error(
        LONG.assign(price=["1", "2", "x", "4", "5", "6"]), "row 3", "'x'", option="skip_bad"
    )
    with pytest.raises(TypeError, match="got int"):
        read_ticks(3)


def test_json_lines_with_nested_mixed_and_invalid_rows(write_file):
    rows = [{"ts": 1_700_000_000 + i, "m": {"price": p}} for i, p in enumerate([1, "2.5", 1e999])]
    text = "\n\n".join(map(json.dumps, rows))
    assert read_ticks(write_file(text))["value"].to_pylist() == [1, 2.5]
    assert_read_error(write_file(text + '\n{"ts": 17'), "line 6", option="skip_bad")
    assert len(read_ticks(write_file(text + '\n{"ts": 17'), skip_bad=True)) == 2
    assert read_ticks(write_file(json.dumps(rows, indent=1)))["value"].to_pylist() == [1, 2.5]


def test_json_lines_change_their_schema_between_chunks(write_file, small_blocks):
    prices = [*range(3000), *(i / 4 for i in range(300)), *map(str, range(300)), None, 7]
    lines = [
        json.dumps({"time": 1_700_000_000_000_000_001 + i, "trade": {"price": price}})
        for i, price in enumerate(prices)
    ]
    expected = [(1_700_000_000_000_000_001 + i, "prices", p) for i, p in enumerate(prices)]
    expected = [(time, key, float(price)) for time, key, price in expected if price is not None]
    assert get_tick_tuples(read_ticks(write_file("\n".join(lines)))) == expected
    for invalid in "null", lines[0].replace("0}", '"x"}'), '{"a":' * 5000:
        path = write_file("\n".join([*lines[:2900], invalid, *lines[2900:]]))
        assert_read_error(path, "line 2901", option="skip_bad")


def test_json_string_with_an_unpaired_surrogate(write_file):
    row = {"time": 1_700_000_000, "symbol": "\U0001f600", "price": 1.5, "\ud83d": "\ud83d"}
    assert File(write_file(json.dumps(row))).find_keys() == ["\U0001f600"]


def test_json_field_after_sample_is_a_series(write_file):
    rows = [{"time": 1_700_000_000 + i, "a": i / 2} for i in range(9000)]
    path = write_file("\n".join(map(json.dumps, [*rows, {"time": 1_800_000_000, "b": 2.5}])))
    for value in None, ["a", "b"]:
        assert get_tick_tuples(read_ticks(path, value=value))[-1] == (18 * 10**17, "b", 2.5)


def test_reads_utf16_json_lines(write_file):
    path = write_file(ENCODERS["jsonl"](LONG).decode().encode("utf-16"))
    assert_read_error(path, "not valid utf-8", option="encoding")
    assert get_tick_tuples(read_ticks(path, encoding="utf-16")) == EXPECTED_TICKS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_error_suggests_option(write_file, encoding):
    path = write_file("time,symbol,price\n2024-01-31,é,1\n".encode(encoding))
    assert_read_error(path, "not valid utf-8", option="encoding")
    assert File(path, encoding=encoding).find_keys() == ["é"]


@pytest.mark.parametrize(
    "content",
    [
        *(compress(ENCODERS["csv"](LONG))[:-12] for compress in list(COMPRESSORS.values())[1:]),
        *(ENCODERS[kind](LONG)[:-20] for kind in ("parquet", "arrow", "arrows")),
    ],
    ids=lambda content: content[:3].hex(),
)
def test_rejects_truncated_file(write_file, content):
    assert_read_error(write_file(content), "truncated", option=None)


def test_rejects_non_tabular_input(write_file, tmp_path):
    assert_read_error(write_file(compress_zip(b"", b"")), "no file has data rows", option=None)
    assert_read_error(write_file("1" * 5_000_000), "longer than", option=None)
    (tmp_path / "empty").mkdir()
    error = assert_read_error(tmp_path / "empty", "directory", option=None)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    with pytest.raises(FileNotFoundError):
        File(tmp_path / "missing.csv")


def test_existing_paths_and_column_names_are_literal(write_file):
    text = 'time,"a\'); DROP TABLE x; --",b\n2024-01-31,1,2\n'
    write_file("time,price\n2024-01-31,9\n", "other.csv")
    assert File(write_file(text, "[o']*.csv")).keys == ["a'); DROP TABLE x; --", "b"]
