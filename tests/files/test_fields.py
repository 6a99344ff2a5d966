"""The fields of files and frames, checked against pandas."""

import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamts as st
from streamts.connectors.files import File, read_ticks
from tests.files.helpers import assert_read_error

ROW_COUNT = 300


def simulate_trades(seed=0):
    random = np.random.default_rng(seed)
    times = pd.to_datetime(
        1_704_067_200_000 + random.integers(1, 900, ROW_COUNT).cumsum(), unit="ms"
    )
    columns = {
        "time": times,
        "price": (100 + random.normal(0, 0.01, ROW_COUNT).cumsum()).round(3),
        "qty": random.lognormal(size=ROW_COUNT).round(4),
        "side": random.choice(["buy", "sell"], ROW_COUNT),
        "Fee": np.where(random.random(ROW_COUNT) < 0.2, np.nan, random.random(ROW_COUNT).round(4)),
        "received": times + pd.to_timedelta(random.integers(1, 90, ROW_COUNT), unit="ms"),
    }
    return pd.DataFrame(columns)


def read_fields(source, *names, **options):
    file = File(source, **options)
    assert set(names) <= set(file.select_fields(names, False))
    return pa.Table.from_batches(file.batches())


def assert_fields_match(ticks, frame):
    np.testing.assert_array_equal(ticks["value"], frame.price)
    np.testing.assert_array_equal(ticks["size"], frame.qty)
    np.testing.assert_array_equal(ticks["side"], frame.side.map({"buy": 1, "sell": -1}))


@pytest.mark.parametrize("has_delay", [False, True])
@pytest.mark.parametrize("order", ["sorted", "shuffled", "newest first"])
def test_fields_are_sorted_with_their_ticks(write_file, small_blocks, order, has_delay):
    frame = simulate_trades()
    frame.loc[[7, 200], "received"] = pd.NaT
    rows = {"sorted": frame, "shuffled": frame.sample(frac=1, random_state=0)}.get(
        order, frame[::-1]
    )
    for source in rows, write_file(rows.to_csv(index=False)), write_file(rows.to_parquet(), "x"):
        ticks = read_fields(source, "size", "side", "fee", *["delay"] * has_delay)
        assert ticks.column_names[3:] == ["size", "side", "fee", *["received"] * has_delay]
        assert_fields_match(ticks, frame)
        np.testing.assert_array_equal(ticks["fee"], frame.Fee)
        if has_delay:
            assert ticks["received"].type == ticks["time"].type
            np.testing.assert_array_equal(ticks["received"], frame.received)


def test_sides_are_not_keys_in_the_fast_parser(write_file, small_blocks):
    file = File(write_file(simulate_trades().assign(symbol="X").to_csv(index=False)))
    file.select_fields(["side"], False)
    assert set(pa.Table.from_batches(file.batches())["key"].to_pylist()) == {"X"}
    assert file.keys == ["X"]


def test_delivers_only_selected_or_explicit_fields():
    frame = simulate_trades()
    assert read_fields(frame).column_names == ["time", "key", "value"]
    file = File(frame, fields={"cost": "FEE"})
    assert "bid" not in file.select_fields(["size", "bid"], False)
    assert next(file.batches()).schema.names[3:] == ["size"]
    assert file.read().column_names[3:] == ["cost"]
    assert "cost from 'Fee'" in file.chosen
    file.select_fields(["size"], True)
    assert next(file.batches()).schema.names[3:] == ["cost", "size"]


def test_reads_fields_from_directory_and_zip(tmp_path):
    frames = {"a": simulate_trades(1), "b": simulate_trades(2)}
    (tmp_path / "trades").mkdir()
    with zipfile.ZipFile(tmp_path / "trades.zip", "w") as archive:
        for name, frame in frames.items():
            frame.to_csv(path := tmp_path / "trades" / f"{name}.csv", index=False)
            archive.write(path, path.name)
    for name in "trades", "trades.zip":
        ticks = read_fields(tmp_path / name, "size", "side").to_pandas()
        for key, frame in frames.items():
            assert_fields_match(ticks[ticks.key == key], frame)


@pytest.mark.parametrize(
    ("name", "buy", "sell"),
    [
        ("Side", "B", "S"),
        ("side", 1, -1),
        ("type", "BUY", "Sell"),
        ("is_buyer_maker", False, True),
        ("isBuyerMaker", 0, 1),
        ("maker_side", "sell", "buy"),
    ],
)
def test_side_is_positive_for_aggressive_buyer(write_file, name, buy, sell):
    frame = simulate_trades()
    rows = frame.assign(side=frame.side.map({"buy": buy, "sell": sell})).rename(
        columns={"side": name}
    )
    for source in rows, write_file(rows.to_csv(index=False)):
        assert_fields_match(read_fields(source, "size", "side"), frame)


def test_reads_fields_of_binance_dump_without_header(write_file):
    frame = simulate_trades()
    milliseconds = frame.time.dt.as_unit("ms").astype("int64")
    columns = [frame.index + 17, frame.price, frame.qty, frame.price * frame.qty, milliseconds]
    rows = pd.DataFrame(dict(enumerate([*columns, frame.side == "sell", True])))
    path = write_file(rows.to_csv(index=False, header=False))
    assert_fields_match(read_fields(path, "size", "side"), frame)


@pytest.mark.parametrize(
    ("header", "fields"),
    [
        ("bid,ask,bid_size,ask_size", None),
        ("best_bid_price,best_ask_price,best_bid_qty,best_ask_qty", None),
        ("bids[0].price,asks[0].price,bids[0].amount,asks[0].amount", None),
        ("b,a,x,y", {"bid": "b", "ask": "a", "bid_size": "x", "ask_size": 5}),
    ],
)
def test_value_of_quotes_is_the_mid(write_file, header, fields):
    path = write_file(f"time,{header}\n2024-01-02,1,2,7,8\n")
    ticks = read_fields(path, "bid", "ask", "bid_size", "ask_size", fields=fields)
    assert [column[0].as_py() for column in ticks.columns[2:]] == [1.5, 1, 2, 7, 8]


def test_each_series_of_wide_table_has_its_own_size(write_file):
    text = "Date,Close A,Close B,Close C,Volume A,Volume B,rate\n2024-01-02,1,2,3,10,20,5\n"
    ticks = read_fields(write_file(text + "2024-01-03,,4,,,40,6\n"), "size", "rate")
    assert ticks["key"].to_pylist() == ["A", "B", "C", "B"]
    np.testing.assert_array_equal(ticks["size"], [10, 20, np.nan, 40])
    assert ticks["rate"].to_pylist() == [5, 5, 5, 6]


def test_explicit_field_is_no_series():
    frame = {"time": ["2024-01-02"], "temp": [20.5], "humidity": [0.4]}
    ticks = read_ticks(frame, fields={"wet": "humidity"})
    assert ticks.drop_columns("time").to_pylist() == [{"key": "temp", "value": 20.5, "wet": 0.4}]


def test_receipt_time_is_not_event_time():
    frame = simulate_trades().rename(columns={"time": "exch_time", "received": "local_time"})
    ticks = read_fields(frame.assign(local_time=frame.exch_time - pd.Timedelta("1s")), "delay")
    np.testing.assert_array_equal(ticks["time"], frame.exch_time)
    file = File(frame.assign(local_time=frame.exch_time + pd.Timedelta("1h")))
    assert "delay" not in file.select_fields([], False)


@pytest.mark.parametrize(
    ("field", "column"), [("size", "qty"), ("side", "side"), ("received", "received")]
)
def test_rejects_or_skips_invalid_field(write_file, field, column):
    frame = simulate_trades().astype(str)
    frame.loc[5, column] = "oops"
    path, fields = write_file(frame.to_csv(index=False)), {field: column}
    assert len(read_ticks(path)) == ROW_COUNT
    assert_read_error(path, f"line 7, column '{column}'", option="skip_bad", fields=fields)
    ticks = read_ticks(path, fields=fields, skip_bad=True).to_pandas()
    assert list(np.flatnonzero(ticks[field].isna())) == [5]


@pytest.mark.parametrize("fields", [{"size": "shares"}, {"value": "qty"}, ["qty"], {"size": None}])
def test_rejects_invalid_fields_option(fields):
    assert_read_error(simulate_trades(), option="fields", fields=fields)


def test_graph_reads_fields_of_file(write_file):
    frame = simulate_trades()
    graph = st.Graph(every="1min")
    ticks = graph.input_ticks("prices")
    graph.output(flow=(ticks["size"] * ticks["side"]).sum(), delay=ticks["delay"].max())
    rows = graph.run(File(write_file(frame.to_csv(index=False))))
    bars = frame.assign(
        flow=frame.qty * frame.side.map({"buy": 1, "sell": -1}),
        delay=(frame.received - frame.time).dt.total_seconds(),
    ).resample("1min", on="time")
    np.testing.assert_allclose(rows["flow"], bars.flow.sum())
    np.testing.assert_allclose(rows["delay"], bars.delay.max())


def test_recorded_trades_match_pandas(data):
    path = data / "markets" / "btc_venues" / "kraken.parquet"
    frame = pd.read_parquet(path).sort_values("time", kind="stable")
    ticks = read_fields(path, "size", "side", "delay")
    assert_fields_match(ticks, frame.rename(columns={"size": "qty"}))
    assert (ticks["received"].to_pandas().array == frame.received.array).all()
