"""Labels with unrecognized names, in simulated tables whose series have nearly equal values."""

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import File, read_ticks
from tests.files.helpers import assert_read_error

ROW_COUNT = 400
POLISH_NAMES = {"time": "czas", "mkt": "rynek", "price": "cena", "size": "ilość"}


def simulate_table(labels, spacing="irregular", order="random", has_sizes=False):
    """Return one random walk, with each row assigned to one of `labels` in the column "mkt"."""
    random, rows = np.random.default_rng(0), np.arange(ROW_COUNT)
    seconds = {
        "irregular": random.integers(1, 60, ROW_COUNT).cumsum(),
        "regular": rows,
        "daily": rows * 86_400,
        "shared": rows // len(labels),
    }[spacing]
    indices = {
        "random": random.integers(len(labels), size=ROW_COUNT),
        "rotating": rows % len(labels),
        "bursts": rows // 10 % len(labels),
        "runs": rows * len(labels) // ROW_COUNT,
    }[order]
    columns = {
        "time": pd.to_datetime(1_704_067_200 + seconds, unit="s"),
        "mkt": np.array(labels)[indices],
        "price": (100 + random.normal(0, 0.05, ROW_COUNT).cumsum()).round(3),
    }
    sizes = {"size": random.lognormal(size=ROW_COUNT).round(4)} if has_sizes else {}
    return pd.DataFrame(columns | sizes)


def assert_split_by_market(path, frame, key_format="{}", **options):
    ticks = read_ticks(path, **options).to_pandas()
    expected = {
        key_format.format(label) or path.stem: list(rows.price)
        for label, rows in frame.groupby("mkt")
    }
    assert {key: list(rows.value) for key, rows in ticks.groupby("key")} == expected


@pytest.mark.parametrize("has_sizes", [False, True])
@pytest.mark.parametrize("order", ["random", "rotating", "runs"])
@pytest.mark.parametrize("spacing", ["irregular", "regular", "daily"])
def test_codes_split_a_symbol(write_file, spacing, order, has_sizes):
    frame = simulate_table(["A1", "B2"], spacing, order, has_sizes).assign(symbol="X")
    assert_split_by_market(write_file(frame.to_csv(index=False)), frame, "X:{}")


@pytest.mark.parametrize(
    ("labels", "spacing", "order"),
    [
        (["1m", "5m"], "regular", "rotating"),
        (["A", "B"], "shared", "rotating"),
        ([11, 12], "shared", "rotating"),
    ],
)
def test_splits_table_with_polish_header(write_file, labels, spacing, order):
    frame = simulate_table(labels, spacing, order)
    assert_split_by_market(
        write_file(frame.rename(columns=POLISH_NAMES).to_csv(index=False)), frame
    )


@pytest.mark.parametrize("names", [{}, POLISH_NAMES])
@pytest.mark.parametrize(
    ("labels", "spacing", "order", "has_sizes"),
    [
        (["XNYS", "BATS"], "irregular", "random", True),
        (["north", "south"], "irregular", "runs", True),
        (["A", "B"], "irregular", "random", True),
        ([1, 2], "irregular", "random", True),
        ([1, 2], "irregular", "bursts", True),
        (["hall", "attic"], "regular", "rotating", False),
        (["hall", "attic"], "regular", "random", False),
        (["XNYS", "BATS"], "daily", "random", False),
        ([1, 2, 3], "regular", "rotating", False),
        (["B", "S"], "irregular", "random", True),
        ([0, 1], "irregular", "random", True),
        ([0, 1], "irregular", "runs", True),
        (list("ABCDE"), "irregular", "random", True),
        (["", "dark"], "irregular", "bursts", True),
        (["", "dark"], "regular", "bursts", False),
        (["hall", "attic"], "regular", "runs", False),
        (["sun", "rain", "fog"], "daily", "rotating", False),
        (["północ", "południe"], "irregular", "random", False),
        (["Y", "N"], "irregular", "random", True),
        (["Y", "N"], "regular", "runs", False),
        (["true", "false"], "irregular", "bursts", True),
        ([1, 2], "regular", "runs", False),
        ([1, 2], "irregular", "random", False),
        ([-1, 1], "regular", "bursts", False),
        ([0.5, 1.5], "regular", "runs", False),
        ([1] * 19 + [2], "irregular", "random", True),
        (list(range(20)), "regular", "runs", False),
        (["March", "June"], "irregular", "random", False),
    ],
)
def test_ambiguous_column_requires_key(write_file, labels, spacing, order, has_sizes, names):
    frame = simulate_table(labels, spacing, order, has_sizes)
    path = write_file(frame.rename(columns=names).to_csv(index=False))
    label, value = (names.get(name, name) for name in ("mkt", "price"))
    error = assert_read_error(path, f"key='{label}' or key=False", option="key")
    assert_split_by_market(path, frame, key=error.choices[0], value=value)
    assert read_ticks(path, key=False, value=value)["value"].to_pylist() == list(frame.price)


def test_error_suggests_keys_with_and_without_the_column(write_file):
    frame = simulate_table(["XNYS", "BATS"], has_sizes=True).assign(symbol="X")
    path = write_file(frame.to_csv(index=False))
    error = assert_read_error(path, "key=['symbol', 'mkt'] or key='symbol'", option="key")
    assert error.with_flags().endswith("pass --key symbol --key mkt or --key symbol")
    assert_split_by_market(path, frame, "X:{}", key=error.choices[0])


@pytest.mark.parametrize(
    "labels", [[0, 1], [101, 102, 103], ["", "dark"], [f"unit {i}" for i in range(300)]]
)
def test_splits_series_at_different_levels(write_file, labels):
    frame = simulate_table(labels)
    frame["price"] = (frame.price + frame.mkt.map(labels.index)).round(3)
    ticks = read_ticks(write_file(frame.assign(symbol="X").to_csv(index=False))).to_pandas()
    assert list(ticks.key) == [f"X:{label}" for label in frame.mkt]


@pytest.mark.parametrize("has_header", [True, False])
def test_finds_label_that_changes_in_a_late_chunk(write_file, small_blocks, has_header):
    frame = pd.concat([simulate_table(["A1"])] * 4 + [simulate_table(["B2"])])
    frame = frame.assign(currency="USD")
    path = write_file(frame.to_csv(index=False, header=has_header))
    assert File(path).find_keys() == ["A1", "B2"]


def test_name_that_many_rows_lack_is_an_optional_label(write_file):
    frame = simulate_table(["home", "login", ""])
    assert_split_by_market(write_file(frame.to_csv(index=False).replace("mkt", "name")), frame)


def test_splits_short_table(write_file):
    frame = simulate_table(["A1", "B2"], order="rotating")[:3]
    assert_split_by_market(write_file(frame.to_csv(index=False)), frame)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("side", ["A", "B"]),
        ("strona", ["Buy", "Sell"]),
        ("sign", [-1, 1]),
        ("m", [True, False]),
        ("is_buyer_maker", ["Y", "N"]),
        ("Trade_Through_Exempt_Indicator", [0, 1]),
        ("isOddLot", [True, False]),
        ("liquidity", ["maker", "taker"]),
        ("sale_cond", ["F", "T1"]),
        ("warunek", ["@", "@F", "@ TI"]),
        ("condition", ["", "", "odd lot"]),
        ("ex", list("DKNPQZ")),
        ("interval", ["0.0-10.0", "0.0-10.1"]),
    ],
)
def test_trade_attribute_does_not_split(write_file, name, cells):
    frame = simulate_table(cells, has_sizes=True).rename(columns={"mkt": name})
    assert File(write_file(frame.to_csv(index=False))).keys == ["prices"]


@pytest.mark.parametrize("codes", [("B", "S"), (0, 1), ("kupno", "sprzedaż")])
def test_side_is_recognized_by_its_price_impact(data, codes):
    trades = pd.read_parquet(data / "markets" / "btc_venues" / "kraken.parquet")[:2000]
    trades["src"] = np.where(trades.pop("side") == "buy", *codes)
    assert File(trades).keys == ["price"]


@pytest.mark.parametrize("codes", [("B", "S"), (0, 1)])
def test_recorded_venues_are_not_merged(data, codes):
    directory = data / "markets" / "btc_venues"
    frames = [pd.read_parquet(directory / f"{n}.parquet")[:2000] for n in ("kraken", "bitstamp")]
    trades = pd.concat(frame.assign(src=code) for frame, code in zip(frames, codes, strict=True))
    assert_read_error(trades.sort_values("time"), "key='src' or key=False", option="key")


@pytest.mark.parametrize("name", ["src", "m", "exchange"])
def test_venue_with_offset_is_not_mistaken_for_bid_ask_bounce(name):
    frame = simulate_table(["B", "S"], has_sizes=True)
    frame["price"] += 0.5 * (frame.mkt == "B")
    assert_read_error(frame.rename(columns={"mkt": name}), f"key='{name}'", option="key")


@pytest.mark.parametrize(
    ("labels", "spacing", "order"),
    [
        ([0, 1], "regular", "runs"),
        (["true", "false"], "regular", "rotating"),
        ([97.5, 102.5], "irregular", "random"),
        (["2024-03-15", "2024-06-21"], "irregular", "random"),
        (list(range(20)), "irregular", "random"),
    ],
)
def test_attribute_that_separates_levels_requires_key(write_file, labels, spacing, order):
    frame = simulate_table(labels, spacing, order)
    frame["price"] = (frame.price + 5 * frame.mkt.map(labels.index)).round(3)
    path = write_file(frame.to_csv(index=False))
    assert_read_error(path, "key='mkt'", option="key")
    assert_split_by_market(path, frame, key="mkt")


@pytest.mark.parametrize("name", ["securities_code", "mkt"])
def test_numeric_code_among_many_numbers_is_not_merged(name):
    frame = simulate_table(["0050", "9958"], "regular", "runs", has_sizes=True)
    frame["price"] += 50 * (frame.mkt == "9958")
    frame[list("abcdef")] = np.random.default_rng(0).normal(size=(ROW_COUNT, 6))
    frame = frame.rename(columns={"mkt": name})
    if name == "mkt":
        assert_read_error(frame, "key='mkt'", option="key")
    assert File(frame, key="mkt" if name == "mkt" else None).find_keys() == ["0050", "9958"]


def test_footer_and_bad_print_do_not_affect_inference(write_file):
    frame = simulate_table(["buy", "sell"], has_sizes=True)
    frame["price"] += 0.5 * (frame.mkt == "buy")
    frame.loc[100, "price"] *= 100
    assert File(write_file(frame.to_csv(index=False) + "Total,,40000,\n")).keys == ["prices"]


@pytest.mark.parametrize("name", ["humidity", "Feuchte (%)", "visitors"])
def test_integer_measurement_is_no_label(write_file, name):
    frame = simulate_table([3, 4, 5], "regular").set_axis(["time", name, "temp"], axis=1)
    path = write_file(frame.to_csv(index=False))
    if name == "visitors":  # nothing distinguishes it from the numbers of three sensors
        assert_read_error(path, "key='visitors' or key=False", option="key")
    assert File(path, key=False if name == "visitors" else None).keys == [name, "temp"]


@pytest.mark.parametrize("order", ["random", "bursts", "runs"])
@pytest.mark.parametrize("spacing", ["irregular", "regular"])
@pytest.mark.parametrize(
    "labels", [[0.5, 1.5], [-1, 0, 1], list(range(20)), ["Y", "N"], list("ABCDE")]
)
def test_codes_beside_a_constant_price_are_not_merged(labels, spacing, order):
    frame = simulate_table(labels, spacing, order, has_sizes=True).assign(price=100.0)
    assert_read_error(frame, "key='mkt' or key=False", option="key")


def test_calendar_fields_and_smooth_measurements_are_no_labels():
    frame = simulate_table([0], "daily").drop(columns="mkt")
    steps = np.random.default_rng(1).integers(-1, 2, ROW_COUNT)
    extras = {"mnth": frame.time.dt.month, "dow": frame.time.dt.day_of_week, "x": steps.cumsum()}
    assert File(frame.assign(**extras)).keys == ["price"]
    hours = frame.assign(time=pd.date_range("2024", periods=ROW_COUNT, freq="4h"))
    assert File(hours.assign(ms=hours.time.dt.hour * 3_600_000)).keys == ["price"]


@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_integer_codes_are_not_merged(is_sorted):
    frame = simulate_table(range(150))
    frame["mkt"] = np.sort(frame.mkt) if is_sorted else frame.mkt
    assert_read_error(frame, "key='mkt' or key=False", option="key")


def test_expiry_that_changes_after_the_sample_is_not_merged():
    first, second = (simulate_table([expiry]) for expiry in ("2024-03-15", "2024-06-21"))
    frame = pd.concat([first] * 3 + [second.assign(time=second.time + pd.Timedelta("1D"))])
    assert_read_error(frame, "key='mkt' or key=False", option="key")


def test_only_the_letters_of_a_consolidated_tape_are_merged():
    tape, venues = (
        simulate_table(list(codes), has_sizes=True).rename(columns={"mkt": "exchange"})
        for codes in ("DNPQ", "ABCD")
    )
    assert "consolidated tape" in File(tape).chosen
    assert sorted(File(tape, key="exchange").find_keys()) == list("DNPQ")
    assert_read_error(venues, "key='exchange' or key=False", option="key")


def test_corporate_actions_and_stepwise_rates_are_no_labels():
    bars = simulate_table([0] * 60 + [0.24], "daily", "rotating")
    assert File(bars.rename(columns={"mkt": "Dividends"})).keys == ["price"]
    rates = simulate_table([0.25, 0.5, 0.75], "daily", "runs").set_axis(["time", "a", "b"], axis=1)
    assert File(rates.assign(b=rates.a + 0.25)).keys == ["a", "b"]
    assert File(rates.assign(a=1.95 + rates.a / 100)).keys == ["a", "b"]  # a pegged currency
