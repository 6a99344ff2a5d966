"""The alerts of a finished run, as a table."""

from typing import Any

import pyarrow as pa

from streamts.errors import ArgumentError
from streamts.graph.arrow.schema import TIME_TYPE, has_key_column
from streamts.runtime.alerts.detector import AlertDetector
from streamts.runtime.alerts.event import AlertEvent

EPISODE_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "name": pa.string(),
        "key": pa.string(),
        "start": TIME_TYPE,
        "end": TIME_TYPE,
        "severity": pa.string(),
        "message": pa.string(),
        "values": pa.map_(pa.string(), pa.float64()),
    }
)


def extract_alerts(table: Any) -> pa.Table:
    """Return the alerts in a graph's rows, as episodes with a start and an end.

    They have the IDs and the messages that a live run would have given them.

    Parameters
    ----------
    table : pyarrow.Table, RecordBatch or DataFrame
        The result of `Graph.run`, or a file of a sink that pyarrow has read. Each key's rows must
        be in order. Without Arrow's field metadata, each boolean column `name_fired` is an alert
        with the generic message.

    Returns
    -------
    pyarrow.Table
        A row for each alert, in order of `start`, with `id`, `name`, `key`, `start`, `end`,
        `severity`, `message` and the map `values`. `end` is null if the alert was still active in
        the last row, and equals `start` if it is instantaneous.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> graph.output(hot=st.Threshold(above=90)(graph.input("oven")))
    >>> ticks = {"time": [0, 10**9, 3 * 10**9], "key": ["oven"] * 3, "value": [80, 95, 85]}
    >>> [episode] = st.extract_alerts(graph.run(ticks)).to_pylist()
    >>> episode["message"], (episode["end"] - episode["start"]).total_seconds()
    ('oven is 95, above 90', 2.0)
    """
    table = _convert_table(table)
    detector = AlertDetector(table.schema)
    if has_key_column(table.schema):  # the table may begin in the middle of an episode
        keys = table["key"].unique().to_pylist()
        for column in detector.columns:
            column.mark_unverified(keys)
    episodes: dict[str, dict[str, Any]] = {}
    for batch in filter(len, table.to_batches()):
        for _, alert in detector.find_alerts(batch):
            if alert.state == "firing":
                episodes[alert.id] = _convert_to_episode(alert)
            else:
                episodes[alert.id]["end"] = alert.end
    return pa.Table.from_pylist(list(episodes.values()), EPISODE_SCHEMA).sort_by("start")


def _convert_table(data: Any) -> pa.Table:
    if not (isinstance(data, dict) or hasattr(data, "__arrow_c_stream__")):
        raise TypeError(f"table must be a table of a graph's rows, got {type(data).__name__}")
    table = pa.table(data)
    index = table.schema.get_field_index("time")
    if index < 0 or not pa.types.is_timestamp(table["time"].type):
        expected = "a graph's rows, with the timestamp column 'time'"
        raise ArgumentError("table", expected, table.schema.names)
    if has_key_column(table.schema):
        keys = table["key"].cast(pa.string())
        table = table.set_column(table.schema.get_field_index("key"), "key", keys)
    return table.set_column(index, "time", table["time"].cast(TIME_TYPE))


def _convert_to_episode(alert: AlertEvent) -> dict[str, Any]:
    values = {
        name: None if value is None else float(value)
        for name, value in alert.values.items()
        if isinstance(value, int | float | None)
    }
    return {name: getattr(alert, name) for name in EPISODE_SCHEMA.names} | {"values": values}
