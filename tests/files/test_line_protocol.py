"""InfluxDB's line protocol."""

from streamts.connectors.files import File, read_ticks
from tests.files.helpers import assert_read_error, get_tick_tuples

START = 1_704_067_200_000_000_000
EXPORT = (
    "# DDL\nCREATE DATABASE home WITH NAME autogen\n# DML\n"
    f'room,name=living\\ room temp=20.5,note="a=1, b=\\"2\\"",open=true,count=3i {START}\n'
    f"room,name=hall temp=-1.5e1 {START}\n\n"
    f"power value=7u {START + 1}\n"
)
TICKS = [
    (START, "room,name=living\\ room:temp", 20.5),
    (START, "room,name=living\\ room:count", 3),
    (START, "room,name=hall:temp", -15),
    (START + 1, "power:value", 7),
]


def test_each_numeric_field_of_each_tag_set_is_a_series(write_file):
    assert get_tick_tuples(read_ticks(write_file(EXPORT))) == TICKS


def test_order_of_tags_is_irrelevant(write_file):
    path = write_file(f"cpu,b=1,a=2 load=1 {START}\ncpu,a=2,b=1 load=2 {START + 1}\n")
    assert File(path).find_keys() == ["cpu,a=2,b=1:load"]


def test_rejects_file_without_numbers(write_file):
    assert_read_error(write_file(f"door open=true {START}\n"), "no data rows", option=None)


def test_invalid_line_is_located_or_skipped(write_file, small_blocks):
    path = write_file(EXPORT * 20 + "power value=8\n")
    assert_read_error(path, "line 141: 'power value=8'", option="skip_bad")
    file = File(path, skip_bad=True)
    assert (len(file.read()), file.stats.errors) == (80, 1)


def test_invalid_number_is_located(write_file):
    path = write_file(EXPORT + f"power value=1e {START}\n")
    assert_read_error(path, "line 8, column 'value'", option="skip_bad")
