"""Inference of labels, bars, quotes and trades from the values of simulated tables."""

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import File, ReadError, read_ticks
from tests.files.helpers import assert_read_error

ROW_COUNT = 60
DAYS = pd.date_range("2024-01-01", periods=ROW_COUNT, name="time")
MILLISECONDS = 1_704_067_200_000 + np.arange(ROW_COUNT) ** 2


@pytest.fixture
def read_series(write_file):
    """A function that reads CSV text, or a frame as CSV, and returns the values of each key."""

    def read_series(table, header=True, **options):
        text = table if isinstance(table, str) else table.to_csv(index=False, header=header)
        ticks = read_ticks(write_file(text), **options).to_pandas()
        return {key: values.tolist() for key, values in ticks.groupby("key").value}

    return read_series


def simulate_walk(seed=0, level=100, step=0.01, row_count=ROW_COUNT):
    returns = np.random.default_rng(seed).normal(0, step, row_count)
    return (level * np.exp(returns.cumsum())).round(4).tolist()


def simulate_bars():
    close = np.array(simulate_walk())
    open_ = np.r_[100, close[:-1]] + 0.05
    high, low = np.maximum(open_, close) + 0.5, np.minimum(open_, close) - 0.5
    volume = np.random.default_rng(1).integers(10, 10_000, ROW_COUNT)
    return pd.DataFrame({"t": DAYS, "o": open_, "h": high, "l": low, "c": close, "v": volume})


def build_panel(columns, combinations, row_count=ROW_COUNT):
    """Return a table that is sorted by label, and the values of each combination."""
    times = pd.date_range("2024-01-01", periods=row_count)
    values = [simulate_walk(i, row_count=row_count) for i in range(len(combinations))]
    frames = [
        pd.DataFrame({"time": times, **dict(zip(columns, labels, strict=True)), "reading": walk})
        for labels, walk in zip(combinations, values, strict=True)
    ]
    return pd.concat(frames), values


@pytest.mark.parametrize("symbol", ["ESH4", "0700.HK", "sensor1", "7203"])
def test_reads_first_column_with_digits(read_series, symbol):
    text = f"symbol,date,close\n{symbol},2024-01-02,1.5\n{symbol},2024-01-03,2.5\n"
    assert read_series(text) == {symbol: [1.5, 2.5]}


@pytest.mark.parametrize("order", ["by label", "by time", "reversed columns"])
@pytest.mark.parametrize("row_count", [2, 1500])
@pytest.mark.parametrize(
    ("columns", "combinations", "keys"),
    [
        (["sensor", "metric"], [("s", "t"), ("s", "p"), ("u", "t")], ["s:t", "s:p", "u:t"]),
        (["exchange", "symbol"], [("okx", "BTC"), ("gemini", "BTC")], ["BTC:okx", "BTC:gemini"]),
        (["exchange", "symbol"], [("okx", "BTC"), ("okx", "ETH")], ["BTC", "ETH"]),
        (["symbol", "sector"], [("A", "oil"), ("B", "gas")], ["A", "B"]),
        (["Raum", "Typ"], [("a", "x"), ("a", "y"), ("b", "x")], ["a:x", "a:y", "b:x"]),
        (["item", "store"], [(1, 7), (2, 7), (1, 8), (2, 8)], ["1:7", "2:7", "1:8", "2:8"]),
        (["strike"], [(2.5,), (7.5,)], ["2.5", "7.5"]),
        (["price type"], [("spot",), ("forward",)], ["spot", "forward"]),
        (["status"], [("actual",), ("forecast",)], ["actual", "forecast"]),
    ],
)
def test_each_label_combination_is_a_series(
    read_series, columns, combinations, keys, row_count, order
):
    frame, values = build_panel(columns, combinations, row_count)
    frame = frame.sort_values("time", kind="stable") if order == "by time" else frame
    frame = frame[frame.columns[::-1]] if order == "reversed columns" else frame
    assert read_series(frame) == dict(zip(keys, values, strict=True))


def test_expiry_dates_are_labels(read_series):
    frame, (a, b) = build_panel(["expiry"], [("2024-03-15",), ("2024-06-21",)])
    assert read_series(frame) == {"2024-03-15": a, "2024-06-21": b}


def test_reads_influxdb_annotated_csv(read_series):
    rows = [
        f",,{table},2024-01-01T00:00:00Z,2024-01-02T00:00:00Z,2024-01-01T0{hour}:00:00Z,"
        f"{level + hour},{field},air,T1\n"
        for table, (field, level) in enumerate([("temp", 20), ("pressure", 1013)])
        for hour in (0, 1)
    ]
    header = ",result,table,_start,_stop,_time,_value,_field,_measurement,sensor_id\n"
    text = "#group,false,false,true,true,false,false,true,true,true\n" + header + "".join(rows)
    assert read_series(text) == {"T1:temp": [20, 21], "T1:pressure": [1013, 1014]}


def test_labels_survive_the_fast_parser(read_series, small_blocks):
    frame, values = build_panel(["symbol", "venue"], [("A", "x"), ("A", ""), ("B", "x")])
    frame["time"] = frame["time"].dt.strftime("%F 10:00:00")
    assert read_series(frame) == dict(zip(["A:x", "A:", "B:x"], values, strict=True))


def test_key_option_overrides_labels(read_series):
    frame, (a, b) = build_panel(["room", "site"], [("hall", "x"), ("attic", "x")])
    assert read_series(frame, key=["site", "room"]) == {"x:hall": a, "x:attic": b}
    assert read_series(frame, key=False) == {"prices": np.column_stack([a, b]).ravel().tolist()}


def test_equivalent_unicode_labels_are_one_series(read_series):
    text = "time,sensor,value\n2024-01-01,caf\u00e9,1\n2024-01-02,cafe\u0301,2\n"
    assert read_series(text) == {"caf\u00e9": [1, 2]}


@pytest.mark.parametrize("label", ["HALL", "hall.", "\uff48all"])
def test_rejects_two_spellings_of_a_label(write_file, label):
    path = write_file(f"time,sensor,value\n2024-01-01,hall,1\n2024-01-02,{label},2\n")
    assert_read_error(path, "two spellings", "key='sensor'", option="key")
    assert File(path, key="sensor").find_keys() == ["hall", label]


def test_labels_and_several_measurements(read_series):
    frame, (a, b) = build_panel(["station", "latitude"], [("a", 51.5), ("b", 48.1)])
    frame["wind"] = b + a
    assert read_series(frame) == {"a:reading": a, "a:wind": b, "b:reading": b, "b:wind": a}


def test_sensors_that_alternate_are_separate(read_series):
    frame = pd.DataFrame({"time": DAYS, "room": ["hall", "attic"] * 30, "temp": [20.5, 5.5] * 30})
    assert read_series(frame) == {"hall": [20.5] * 30, "attic": [5.5] * 30}


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("extra", DAYS.day_name()),
        ("extra", DAYS.month_name()),
        ("extra", ["est"] * 9 + ["real"] * 51),
        ("weather", ["sun", "rain", "fog"] * 20),
    ],
)
def test_attribute_of_regular_series_is_no_label(write_file, name, cells):
    frame = pd.DataFrame({"time": DAYS, name: cells, "temp": simulate_walk()})
    file = File(write_file(frame.to_csv(index=False)))
    assert file.keys == ["prices"]
    assert f"no keys from '{name}'" in file.chosen


def test_attributes_of_trades_are_no_labels(read_series):
    choose = np.random.default_rng(2).choice
    columns = {"time": MILLISECONDS // 100 * 100, "price": simulate_walk()}
    columns["exchange_trade_id"] = range(900, 900 + ROW_COUNT)
    cells = {
        "size": [1, 5],
        "kind": ["limit", "market"],
        "exchange": list("DNPQ"),
        "order_id": [7, 8],
    }
    frame = pd.DataFrame(columns | {name: choose(c, ROW_COUNT) for name, c in cells.items()})
    assert read_series(frame.assign(taker=choose(["buy", "sell"], ROW_COUNT))) == {
        "prices": simulate_walk()
    }


def test_time_column_has_the_name_of_a_label():
    days = pd.date_range("2020-01-01", periods=1500)
    late = np.where(np.arange(1500) < 1200, np.nan, np.arange(1500) / 7)
    frame = {"Series Id": days.strftime("%F"), "early": np.arange(1500) / 3, "late": late}
    assert File(frame).keys == ["early", "late"]


def test_identifiers_and_constants_are_no_series(read_series):
    a, b = simulate_walk(1), simulate_walk(2)
    columns = {"No": range(1, 61), "time": DAYS, "hour": 0, "entry_id": range(500, 560)}
    frame = pd.DataFrame(columns | {"height": 12.5, "sent_ts": MILLISECONDS, "a": a, "b": b})
    assert read_series(frame) == {"a": a, "b": b}
    updates = {"ts": MILLISECONDS, "cts": MILLISECONDS, "u": range(10**7, 10**7 + 60), "a": a}
    assert read_series(pd.DataFrame(updates)) == {"prices": a}


def test_long_name_is_a_close_unless_bars_have_another(read_series):
    a, b = simulate_walk(1), simulate_walk(2)
    frame = pd.DataFrame({"time": DAYS, "Crude Oil Close USD": a, "Gold Close USD": b})
    assert read_series(frame) == {"Crude Oil Close USD": a, "Gold Close USD": b}
    opens = [a[0], *a[:-1]]
    bars = {"o": opens, "h": np.maximum(opens, a), "l": np.minimum(opens, a), "c": a}
    frame = pd.DataFrame({"time": DAYS, **bars, "median_close_high_upper": b})
    assert read_series(frame) == {"prices": a}


def test_column_that_changes_after_the_sample_is_a_series(read_series):
    rate, late = [0.5] * 1500 + [0.75], [None] * 1400 + [3.5] * 101
    times = pd.date_range("2020-01-01", periods=1501)
    frame = pd.DataFrame({"time": times, "rate": rate, "late": late, "a": np.arange(1501) / 2})
    frame["remark"] = [None] * 1200 + ["revised"] * 301
    assert read_series(frame) == {"rate": rate, "late": [3.5] * 101, "a": frame.a.tolist()}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("order", ["tohlcv", "tohlc", "tcohlv", "tlhocv", "vclhot"])
@pytest.mark.parametrize("has_header", [True, False])
def test_recognizes_bars_by_values(read_series, order, has_header, step):
    polish = ["Data", "Otwarcie", "Najwyzszy", "Najnizszy", "Zamkniecie", "Obrot"]
    frame = simulate_bars()[list(order)].rename(columns=dict(zip("tohlcv", polish, strict=True)))
    assert read_series(frame[::step], has_header) == {"prices": simulate_walk()}


def test_recognizes_bars_with_other_columns_between_their_prices(read_series):
    bars = simulate_bars().assign(turnover=lambda bars: 1000 * bars.v * bars.c)
    assert read_series(bars[["c", "v", "turnover", *"tohl"]]) == {"prices": simulate_walk()}


def test_rising_yield_curve_is_no_bar(read_series):
    walk = np.array(simulate_walk(level=3, step=0.002)) + 0.02 * np.arange(ROW_COUNT)
    curve = {f"{index + 1}y": (walk + 0.02 * index).tolist() for index in range(4)}
    assert read_series(pd.DataFrame({"time": DAYS} | curve)) == curve


def test_recognizes_bars_of_one_trade(read_series):
    bars = simulate_bars().assign(**dict.fromkeys("ohl", simulate_walk()))
    assert read_series(bars[list("tcvohl")]) == {"prices": simulate_walk()}


@pytest.mark.parametrize("offsets", [[1, 3, 0, 2], [1, 3, 0, 2, 4], [5, 1, 3, 0, 2, 4, 6]])
def test_series_at_different_levels_are_no_bars(read_series, offsets):
    walk = np.array(simulate_walk())
    levels = {f"room {offset}": (walk + offset).tolist() for offset in offsets}
    assert read_series(pd.DataFrame({"time": DAYS} | levels)) == levels


@pytest.mark.parametrize(
    "names",
    [
        ["Date", "Open", "High", "Low", "Close", "Volume", "Adj Close"],
        ["Fecha", "Apertura", "Máximo", "Mínimo", "Cierre", "Volumen", "Cierre ajustado"],
        ["Дата", "Откр", "Макс", "Мин", "Закр", "Объём", "Скорр"],
        ["Index", "X.Open", "X.High", "X.Low", "X.Close", "X.Volume", "X.Adjusted"],
    ],
)
def test_prefers_adjusted_close(read_series, names):
    frame = simulate_bars()
    frame["adjusted"] = frame.c * np.where(frame.index < 30, 0.5, 1)
    assert read_series(frame.set_axis(names, axis=1)) == {"prices": frame.adjusted.tolist()}


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("bid,ask", "1,2", {"prices": 1.5}),
        ("askPrice,askSize,bidPrice,bidSize", "2,8,1,7", {"prices": 1.5}),
        ("ask_px,ask_sx,bid_px,bid_sx", "2,7,1,8", {"prices": 1.5}),
        ("bid_px_00,ask_px_00,bid_px_01,ask_px_01", "2,3,1,9", {"prices": 2.5}),
        ("EUR_bid,EUR_ask,GBP_bid,GBP_ask", "1,2,3,4", {"EUR": 1.5, "GBP": 3.5}),
        ("bid,ask,last", "1,2,7", {"prices": 7}),
        ("bid,ask,last", "1,2,", {"prices": 1.5}),
        ("Close A,Close B,Adj Close A,Adj Close B", "1,2,3,4", {"A": 3, "B": 4}),
        ("high,low,close,value", "3,1,2,900", {"prices": 2}),
    ],
)
def test_selects_price_columns(read_series, header, row, expected):
    series = read_series(f"time,{header}\n2024-01-02,{row}\n")
    assert series == {key: [value] for key, value in expected.items()}


@pytest.mark.parametrize("first_id", [17, 3_400_000_000])
@pytest.mark.parametrize("layout", ["trades", "aggTrades"])
def test_reads_binance_dumps_without_header(write_file, layout, first_id):
    ids, prices = first_id + np.arange(ROW_COUNT), simulate_walk(step=1e-4)
    sizes = np.random.default_rng(3).lognormal(size=ROW_COUNT).round(5)
    middle = (
        [sizes * prices] if layout == "trades" else [ids * 2 - first_id, ids * 2 - first_id + 1]
    )
    columns = [ids, prices, sizes, *middle, MILLISECONDS, sizes > 1, [True] * ROW_COUNT]
    text = pd.DataFrame(dict(enumerate(columns))).to_csv(index=False, header=False)
    ticks = read_ticks(write_file(text))
    assert ticks["value"].to_pylist() == prices
    assert ticks["time"].cast("int64").to_pylist() == (MILLISECONDS * 10**6).tolist()


def test_reads_quotes_without_header(read_series):
    text = "".join(f"EUR/USD,20240102 10:00:0{i}.500,{1000 + i},{1001 + i}.5\n" for i in (1, 3, 2))
    assert read_series(text) == {"prices": [1001.75, 1002.75, 1003.75]}


def test_venues_coded_0_and_1_are_not_merged(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "trades.csv"
    venues = rng.integers(2, size=2000)
    trades = {
        "time": 1_700_000_000_000 + rng.integers(1, 900, venues.size).cumsum(),
        "venue": venues,
        "price": (60_000 + rng.normal(0, 3, venues.size).cumsum() + 2 * venues).round(2),
        "size": rng.random(venues.size).round(4),
    }
    pd.DataFrame(trades).to_csv(path, index=False)
    with pytest.raises(ReadError, match="may identify separate series"):
        File(path).read()
    assert File(path, key="venue").read()["key"].to_pylist() == list(map(str, venues))


def test_morning_and_afternoon_fixings_are_no_bars(read_series):
    walk = np.array(simulate_walk(step=0.003, row_count=2 * ROW_COUNT))
    rates, halves = {"USD": 1.1, "GBP": 0.9, "EUR": 1}, {"am": walk[::2], "pm": walk[1::2]}
    fixings = {f"{c} {h}": (rates[c] * halves[h]).tolist() for c in rates for h in halves}
    assert read_series(pd.DataFrame({"time": DAYS} | fixings)) == fixings


def test_recognizes_one_bar_of_each_symbol(read_series):
    bars = simulate_bars().assign(t=DAYS[0], symbol=[f"S{i}" for i in range(ROW_COUNT)])
    bars.loc[::5, "h"] = bars[["o", "c"]].max(axis=1)
    bars["settlement"], bars["previous"] = bars.c + 0.01, bars.o - 0.01
    series = read_series(bars.drop(columns="v").assign(x=bars.c + 1))
    assert series == {symbol: [close] for symbol, close in zip(bars.symbol, bars.c, strict=True)}


def test_header_is_the_row_of_distinct_names(read_series):
    text = "As of:,Jan 3 2024,,\nType,INDEX,INDEX,INDEX\nID,a,b,c\n2024-01-02,1,N/E,n.a.\n"
    assert read_series(text + "2024-01-03,2,3,4\n") == {"a": [1, 2], "b": [3], "c": [4]}


def test_table_number_and_serial_date_are_no_series(read_series):
    columns = {"time": DAYS, "nr tabeli": range(1, 61), "Date (RAW)": 45_292.5 + np.arange(60)}
    assert read_series(pd.DataFrame(columns | {"a": simulate_walk()})) == {
        "prices": simulate_walk()
    }


def test_signed_price_among_several_numbers_is_a_measurement(read_series):
    walks = {name: simulate_walk(seed, 10**seed) for seed, name in enumerate(["a", "b", "c"])}
    walks["loss_price"] = np.random.default_rng(0).normal(size=ROW_COUNT).round(3).tolist()
    frame = pd.DataFrame({"time": DAYS, **walks})
    assert read_series(frame) == walks
    assert read_series(frame.drop(columns=["b", "c"])) == {"prices": walks["loss_price"]}


def test_capitalizations_are_series_unless_they_accompany_prices(read_series):
    caps = {"A Market Cap": simulate_walk(0, 1e7), "B Market Cap": simulate_walk(1, 1e6)}
    others, prices = (
        {"Others": simulate_walk(2, 1e5)},
        {"A": simulate_walk(0), "B": simulate_walk(1)},
    )
    assert read_series(pd.DataFrame({"time": DAYS} | caps | others)) == caps | others
    assert read_series(pd.DataFrame({"time": DAYS} | caps | prices)) == prices


@pytest.mark.parametrize("name", ["LastPrice", "LastPx"])
def test_snapshot_has_no_close_during_the_session(read_series, name):
    close = np.r_[np.zeros(ROW_COUNT - 1), 100]
    frame = pd.DataFrame({"time": MILLISECONDS, name: simulate_walk(), "ClosePrice": close})
    assert read_series(frame) == {"prices": simulate_walk()}


def test_end_of_a_repeated_hour_is_no_label(read_series):
    starts = pd.date_range("2023-10-28", periods=ROW_COUNT, freq="h", tz="CET").repeat(2)
    ends = (starts + pd.Timedelta("1h")).strftime("%H:%M")
    frame = pd.DataFrame({"from": starts.tz_localize(None), "until": ends})
    volumes = np.random.default_rng(0).random(2 * ROW_COUNT).round(3) * (starts.hour == 7)
    series = read_series(frame.assign(Volume=volumes, Unit=["m³", "kWh"] * ROW_COUNT))
    assert series == {"m³": volumes[::2].tolist(), "kWh": volumes[1::2].tolist()}


def test_quantities_at_one_time_are_no_labels(write_file):
    bids = [(period, bid, 7 * bid + period**2) for period in range(1, 13) for bid in range(12)]
    rows = "".join(f"2024-01-01,{period},{bid},{total}\n" for period, bid, total in bids)
    assert_read_error(write_file("date,slot,limit (EUR),total\n" + rows), "'slot'", option="key")


def test_settlement_replaces_a_last_price_that_is_mostly_empty(read_series):
    last = np.r_[np.full(ROW_COUNT - 3, np.nan), 1, 2, 3]
    frame = pd.DataFrame({"Date": DAYS, "Last": last, "Settle": simulate_walk()})
    assert read_series(frame) == {"prices": simulate_walk()}


def test_close_that_starts_after_the_sample_is_the_value(read_series):
    close = np.r_[np.full(1200, np.nan), simulate_walk(0, row_count=800)]
    times, prices = pd.date_range("2020", periods=2000), simulate_walk(1, row_count=2000)
    frame = pd.DataFrame({"time": times, "close": close, "price": prices})
    frame.loc[0, "close"] = 100
    assert read_series(frame) == {"prices": frame.close.dropna().tolist()}


def test_volume_of_gas_is_a_measurement(read_series):
    series = {"Volume (m3)": simulate_walk(0, 10), "Energy (kWh)": simulate_walk(1)}
    assert read_series(pd.DataFrame({"time": DAYS} | series)) == series


def test_weather_symbol_splits_no_series(read_series, write_file):
    icons = np.random.default_rng(0).choice(["rain", "cloudy", "fair_day"], ROW_COUNT)
    series = {name: simulate_walk(ord(name), 10 * ord(name)) for name in "uvwxyz"}
    frame = pd.DataFrame({"time": DAYS, "symbol_code": icons} | series)
    assert read_series(frame) == series
    path = write_file(frame.iloc[:, :3].to_csv(index=False))
    assert_read_error(path, "'symbol_code' may identify", option="key")


def test_long_id_is_no_time_beside_dotted_times_of_day(write_file):
    rows = (f"571313104402686056;2017-01-01 {clock};1,5\n" for clock in ("00.00", "00.15", "01.00"))
    ticks = read_ticks(write_file("Meter id;Fra dato;x\n" + "".join(rows)))
    assert [f"{time:%F %R}" for time in ticks["time"].to_pylist()] == [
        "2017-01-01 00:00",
        "2017-01-01 00:15",
        "2017-01-01 01:00",
    ]
    assert_read_error(write_file("Meter id;x\n" + "571313104402686056;1\n" * 3), option="time")


def test_trade_dump_with_a_coarse_price_grid(read_series):
    rng, ids = np.random.default_rng(0), np.arange(1000)
    is_maker = rng.random(ids.size) < 0.5
    prices = (rng.normal(0, 0.3, ids.size).cumsum().round() + 908 - is_maker) / 1e8
    sizes, times = rng.lognormal(14, 1, ids.size).round(), rng.integers(1, 999, ids.size).cumsum()
    frame = pd.DataFrame({"a": 6000 + ids, "p": prices, "q": sizes, "f": 9000 + 2 * ids})
    frame = frame.assign(t=MILLISECONDS[0] + times, m=is_maker, best=True)
    assert read_series(frame, header=False) == {"prices": prices.tolist()}


def test_version_and_compound_status_are_neither_series_nor_labels(read_series):
    status = np.where(np.arange(ROW_COUNT) % 7 == 3, "Geen", "Gevalideerd")
    frame = pd.DataFrame({"time": MILLISECONDS, "x": simulate_walk()})
    assert read_series(frame.assign(Validatiestatus=status)) == {"prices": simulate_walk()}
    frame = pd.DataFrame({"time": DAYS} | {name: simulate_walk(ord(name)) for name in "abcdef"})
    assert list(read_series(frame.assign(version=np.arange(ROW_COUNT) // 58))) == list("abcdef")
