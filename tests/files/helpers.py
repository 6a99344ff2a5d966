"""Conversions and assertions for the file readers' tests."""

import pandas as pd
import pytest

from streamts.connectors.files import ReadError, read_ticks


def parse_utc(*times):
    return [pd.Timestamp(time, tz="UTC").value for time in times]


def get_timestamps(ticks):
    return ticks["time"].cast("int64").to_pylist()


def get_tick_tuples(ticks):
    columns = get_timestamps(ticks), ticks["key"].to_pylist(), ticks["value"].to_pylist()
    return list(zip(*columns, strict=True))


def assert_read_error(source, *fragments, option, **options):
    """Assert that reading `source` raises a one-line `ReadError` with `fragments` and `option`."""
    with pytest.raises(ReadError) as error_info:
        read_ticks(source, **options)
    message = str(error_info.value)
    assert error_info.value.option == option, message
    assert "\n" not in message
    assert all(fragment in message for fragment in fragments), message
    return error_info.value
