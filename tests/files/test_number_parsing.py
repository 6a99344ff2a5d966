"""Parsing of numbers in each supported format."""

import pytest

from streamts.connectors.files import File, read_ticks
from tests.files.helpers import assert_read_error


def build_price_csv(*cells, separator=";"):
    rows = [f'{1_700_000_000 + i}{separator}"{cell}"\n' for i, cell in enumerate(cells)]
    return f"time{separator}price\n" + "".join(rows)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1\u00a0234,5", "1'234,5"], [1234.5, 1234.5]),
        (["$1.50", "-$2", "(3.5)", "\u22124", "5 €", "+6%"], [1.5, -2, -3.5, -4, 5, 6]),
        (["1e-3", ".5", "2."], [0.001, 0.5, 2]),
        (["", "NaN", "null", "#N/A", "-", ".", "///", "inf", "7"], [7]),
    ],
)
def test_parses_number_formats(write_file, cells, expected):
    assert read_ticks(write_file(build_price_csv(*cells)))["value"].to_pylist() == expected


def test_rejects_ambiguous_decimal_separator(write_file):
    path = write_file(build_price_csv("980", "1.234"))
    error = assert_read_error(path, "line 3", "'1.234'", option="decimal")
    assert error.with_flags().endswith("--decimal . or --decimal ,")
    assert read_ticks(path, decimal=",")["value"].to_pylist() == [980, 1234]
    assert_read_error(
        write_file(build_price_csv("1,234", separator=",")), "'1,234'", option="decimal"
    )
    assert read_ticks(write_file(build_price_csv("1.234", separator=",")))["value"].to_pylist() == [
        1.234
    ]


@pytest.mark.parametrize("separator", ",;")
def test_infers_decimal_separator_from_later_block(write_file, small_blocks, separator):
    for last_cell, expected in ("2,5", 1234), ("2.5", 1.234):
        ticks = read_ticks(
            write_file(
                build_price_csv(*["7"] * 100, *["1.234"] * 300, last_cell, separator=separator)
            )
        )
        assert ticks["value"].to_pylist() == [7] * 100 + [expected] * 300 + [2.5]
    path = write_file(build_price_csv(*["1.5"] * 300, "2,5", separator=separator))
    assert_read_error(path, "line 302", "'2,5'", option="decimal")


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 5", "29.6K", "1.2.3", "12,34.5", "5-"])
def test_rejects_or_skips_invalid_number(write_file, small_blocks, caplog, cell):
    path = write_file(
        "A title\n\n" + build_price_csv(*["1.5"] * 200, cell, "2.5").replace("\n", "\n\n", 3)
    )
    assert_read_error(path, "line 207, column 'price'", repr(cell), option="skip_bad")
    file = File(path, skip_bad=True)
    assert file.read()["value"].to_pylist() == [1.5] * 200 + [2.5]
    assert file.stats.errors == 1
    assert "skipped: 1" in caplog.text


def test_strips_the_unit_of_each_column(write_file, small_blocks):
    rows = [f"{1_700_000_000 + i};{i},5 kW;{-i}°C\n" for i in range(100)]
    ticks = read_ticks(write_file("time;a;b\n" + "".join(rows))).to_pandas()
    assert list(ticks.value[ticks.key == "a"]) == [i + 0.5 for i in range(100)]
    assert list(ticks.value[ticks.key == "b"]) == [-i for i in range(100)]


@pytest.mark.parametrize("cells", [("800 W", "1.2 kW"), ("5.43M", "1.2B")])
def test_rejects_mixed_units_and_magnitudes(write_file, cells):
    assert_read_error(write_file(build_price_csv(*cells)), "is not a number", option="skip_bad")
