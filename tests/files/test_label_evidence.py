"""Evidence of separate series counts wherever it is in a simulated table, and outranks names."""

import itertools

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import File, ReadError
from tests.files.helpers import assert_read_error

ROW_COUNT = 1200  # per series, so that the first exceeds the initial sample
NAMES = ["mkt", "status", "side", "load", "power (kW)"]
CODES = [(1, 2), (0.5, 1.5), ("north", "south"), (True, False)]


def simulate_series(seed, level=100, is_regular=True):
    random = np.random.default_rng(seed)
    seconds = 60 * np.arange(ROW_COUNT) + (0 if is_regular else random.integers(60, size=ROW_COUNT))
    prices = level + random.normal(0, 0.05, ROW_COUNT).cumsum()
    return pd.DataFrame(
        {"time": pd.to_datetime(1_704_067_200 + seconds, unit="s"), "price": prices}
    )


def assert_not_merged(source, series_count):
    """Assert that `source` has `series_count` series, by default or with the suggested key."""
    try:
        file = File(source)
    except ReadError as error:
        file = File(source, key=error.choices[0])
    assert len(file.find_keys()) == series_count


@pytest.mark.parametrize("evidence", ["shared times", "listed in turn", "levels"])
@pytest.mark.parametrize(("name", "codes"), list(itertools.product(NAMES, CODES)))
def test_second_symbol_has_two_series(name, codes, evidence):
    is_regular = evidence == "shared times"
    first = simulate_series(0, 7).assign(symbol="A", **{name: codes[0]})
    second = pd.concat(
        simulate_series(1, 100, is_regular).assign(symbol="B", **{name: code}) for code in codes
    )
    if not is_regular:
        second["time"] += pd.to_timedelta(np.arange(2).repeat(ROW_COUNT) * 500, "ms")
    if evidence == "levels":
        second["price"] += np.arange(2).repeat(ROW_COUNT) * 20
    if evidence != "listed in turn":
        second = second.sort_values("time", kind="stable")
    assert_not_merged(pd.concat([first, second], ignore_index=True), 3)


@pytest.mark.parametrize("codes", [(3, 1, 2), ("lit", None, "dark")])
def test_code_changes_within_a_symbol_after_the_sample(write_file, small_blocks, codes):
    parts = zip("ABB", codes, strict=True)
    a, b, c = (simulate_series(i).assign(symbol=s, mkt=code) for i, (s, code) in enumerate(parts))
    frame = pd.concat([pd.concat([a, b]).sort_values("time"), c])
    assert_not_merged(write_file(frame.to_csv(index=False)), 3)


def test_measurement_that_is_constant_per_label_only_in_the_sample(write_file, small_blocks):
    a, b = (simulate_series(i).assign(station=s, latitude=50 + i) for i, s in enumerate("ab"))
    frame = pd.concat([a, b]).sort_values("time").rename(columns={"price": "level"})
    frame["rate"] = frame.latitude + (np.arange(len(frame)) >= 2000)
    keys = File(write_file(frame.to_csv(index=False))).find_keys()
    assert sorted(keys) == ["a:level", "a:rate", "b:level", "b:rate"]


@pytest.mark.parametrize("store_count", [700, 990, 1500])
def test_numeric_labels_fill_the_first_rows_at_few_times(store_count):
    stores, days = np.meshgrid(np.arange(store_count) + 10, np.arange(5))
    sales = np.random.default_rng(0).lognormal(size=stores.size)
    frame = {"date": days.ravel().astype("M8[D]"), "store": stores.ravel(), "sales": sales}
    assert len(File(frame).find_keys()) == store_count


def test_each_row_of_a_cross_section_is_a_series():
    values, codes = np.random.default_rng(0).lognormal(size=50), np.arange(9000, 9050)[::-1]
    frame = {"Fund Code": codes, "Fund Name": [f"fund {c}" for c in codes], "NAV": values}
    ticks = File(frame | {"Date": ["2024-01-31"] * 50}).read()
    assert ticks["key"].to_pylist() == frame["Fund Name"]
    assert ticks["value"].to_pylist() == list(values)


def test_labels_that_resemble_quantities_are_not_merged():
    frame = simulate_series(0, is_regular=False).rename(columns={"price": "level"})
    frame["term"] = np.random.default_rng(0).choice(["2 Year", "10 Year"], ROW_COUNT)
    assert_not_merged(frame, 2)


def test_code_that_equals_its_column_number_is_no_header(write_file):
    frame = pd.concat(simulate_series(code).assign(code=code) for code in (1, 2))
    path = write_file(frame[["time", "code", "price"]].to_csv(index=False, header=False))
    assert_not_merged(path, 2)


def test_repeated_header_is_no_change_of_a_constant(write_file):
    text = simulate_series(0).assign(currency="USD").to_csv(index=False)
    assert File(write_file(text + text)).keys == ["prices"]


def test_unnamed_flag_is_a_side_only_beside_trade_ids(write_file):
    random = np.random.default_rng(0)
    frame = simulate_series(0, is_regular=False).assign(size=random.lognormal(size=ROW_COUNT))
    frame["flag"] = random.random(ROW_COUNT) < 0.5
    path = write_file(frame.to_csv(index=False, header=False))
    assert_read_error(path, "key='4' or key=False", option="key")
    frame["id"] = 5000 + np.arange(ROW_COUNT)
    assert File(write_file(frame.to_csv(index=False, header=False))).keys == ["prices"]


@pytest.mark.parametrize("names", ["abc", "abcde"])
def test_column_with_few_values_among_many_measurements_is_a_series(names):
    random, frame = np.random.default_rng(0), simulate_series(0).drop(columns="price")
    frame[list(names)] = random.normal(size=(ROW_COUNT, len(names)))
    frame["f"] = random.choice([6, 12, 18, 24], ROW_COUNT)
    assert File(frame).keys == [*names, "f"]
    assert_not_merged(frame.assign(f=np.arange(ROW_COUNT) % 3), 3 * len(names))


@pytest.mark.parametrize("name", ["mkt", "load"])
def test_smoothly_changing_codes_that_separate_levels_are_not_merged(name):
    codes = abs(np.random.default_rng(0).integers(-1, 2, ROW_COUNT).cumsum() % 22 - 11)
    frame = simulate_series(0).rename(columns={"price": "reading"}).assign(**{name: codes})
    assert_not_merged(frame.assign(reading=frame.reading + 50 * codes), 12)


def test_keys_omit_measurements_that_a_sensor_lacks():
    a, b = (simulate_series(i).rename(columns={"price": "temp"}) for i in range(2))
    frame = pd.concat(
        [a.assign(sensor="a", channel=2, wind=b.temp), b.assign(sensor="b", channel=3)]
    )
    frame = pd.concat([frame, a.assign(sensor="c")]).sort_values("time", kind="stable")
    assert File(frame).find_keys() == ["a:temp", "a:wind", "b:temp", "c:temp"]


def test_text_is_an_attribute_of_a_symbol_with_one_row_per_period():
    trends = np.random.default_rng(0).choice(["rising", "falling"], ROW_COUNT)
    frame = simulate_series(0).assign(symbol="A", trend=trends)
    assert File(frame).find_keys() == ["A"]
    assert_not_merged(frame.assign(price=frame.price.where(trends == "rising", 50)), 2)


@pytest.mark.parametrize("is_cyclic", [True, False])
def test_polled_devices_with_many_measurements_are_not_merged(is_cyclic):
    random, frame = np.random.default_rng(0), simulate_series(0).drop(columns="price")
    rooms = np.arange(ROW_COUNT) % 3 if is_cyclic else random.integers(3, size=ROW_COUNT)
    offsets = np.outer(rooms, [0, *[0 if is_cyclic else 20] * 5])
    frame[list("abcdef")] = random.normal(size=(ROW_COUNT, 6)) + offsets
    assert_not_merged(frame.assign(room=np.array(["hall", "attic", "garage"])[rooms]), 18)


def test_unit_that_is_absent_without_a_value_is_no_label():
    a, b = (simulate_series(i, is_regular=False) for i in range(2))
    frame = pd.concat([a.assign(metric="a", unit="%"), b.assign(metric="b", unit="points")])
    frame.loc[frame.index % 7 == 0, ["price", "unit"]] = None
    assert File(frame).find_keys() == ["a", "b"]


def test_column_that_affects_none_of_many_measurements_is_a_series():
    random, frame = np.random.default_rng(0), simulate_series(0, is_regular=False)[["time"]]
    frame[list("abcdefghijk")] = random.normal(size=(ROW_COUNT, 11))
    frame["x"] = random.integers(3, size=ROW_COUNT)
    assert File(frame).keys == list("abcdefghijkx")
    assert_not_merged(frame.assign(k=frame.k + 20 * frame.x), 33)


def test_source_of_one_measurement_is_no_label():
    frame = simulate_series(0)[["time"]]
    frame[[*"abcde", "solar_mean"]] = np.random.default_rng(0).normal(size=(ROW_COUNT, 6))
    sources = np.repeat(["grid", "model"], ROW_COUNT // 2)
    assert len(File(frame.assign(solar_source=sources)).find_keys()) == 6
    assert len(File(frame.assign(data_source=sources)).find_keys()) == 12


def test_station_with_one_row_is_a_series():
    frame = simulate_series(0)[:50].assign(station_id=[f"K{i}X" for i in range(50)])
    assert File(frame).find_keys() == list(frame.station_id)


def test_stepwise_column_in_an_irregular_log_is_a_series():
    frame = simulate_series(0, is_regular=False).drop(columns="price")
    frame[list("abcde")] = np.random.default_rng(0).normal(size=(ROW_COUNT, 5))
    frame["f"] = 950 + np.arange(ROW_COUNT) // 100 % 5
    assert File(frame).keys == list("abcdef")
