"""The Arrow schema of a graph's rows, in which an undefined value is null."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamts.operators.fields import Field

TIME_TYPE = pa.timestamp("ns", "UTC")
FLOAT_TYPE, COUNT_TYPE, FLAG_TYPE, TEXT_TYPE = pa.float64(), pa.int64(), pa.bool_(), pa.string()
KEY_FIELD = pa.field("key", pa.string(), nullable=False)  # the second column of a keyed graph
EVENT_METADATA_KEY = b"streamts.event"
"""Marks, in a field's metadata, the columns in which true is an event. It holds an `AlertRule`."""


class AlertRule(msgspec.Struct, frozen=True, omit_defaults=True):
    """How an event column becomes alerts. Its JSON is a stored format: output files contain it."""

    name: str
    kind: str = "generic"  # selects the sentence
    severity: str = "warning"
    message: str | None = None  # the user's, in place of that sentence
    columns: dict[str, str] = {}  # of its other fields and its context, by their names
    inputs: list[list[str]] = []  # the keys from which each of the node's inputs is computed
    graph_inputs: list[str] = []  # if there are one or two: in a keyed graph, they are aliases
    parameters: dict[str, Any] = {}  # of the sentence


def build_schema(columns: Mapping[str, Field], rules: Mapping[str, AlertRule]) -> pa.Schema:
    fields = [pa.field("time", TIME_TYPE, nullable=False)]
    for name, field in columns.items():
        metadata = {EVENT_METADATA_KEY: msgspec.json.encode(rules[name])} if name in rules else None
        fields.append(pa.field(name, _get_arrow_type(field), metadata=metadata))
    return pa.schema(fields)


def get_event_columns(schema: pa.Schema) -> list[str]:
    """Return the names of the columns in `schema` that flag an operator's events."""
    return [field.name for field in schema if EVENT_METADATA_KEY in (field.metadata or {})]


def has_key_column(schema: pa.Schema) -> bool:
    """Return whether the rows are a keyed graph's. A plain graph may have an output named "key"."""
    is_text = pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view
    return "key" in schema.names and any(test(schema.field("key").type) for test in is_text)


def read_alert_rules(schema: pa.Schema) -> dict[str, AlertRule]:
    """Return each event column's rule. Without one, the columns' names give a generic rule."""
    flags = [field.name for field in schema if field.type == FLAG_TYPE]
    events = get_event_columns(schema) or [name for name in flags if name.endswith("_fired")]
    rules = {}
    for column in filter(flags.__contains__, events):
        if data := (schema.field(column).metadata or {}).get(EVENT_METADATA_KEY):
            rules[column] = msgspec.json.decode(data, type=AlertRule)
        else:
            prefix = f"{column.removesuffix('_fired')}_"
            names = [
                name for name in schema.names if name.startswith(prefix) and name not in events
            ]
            rules[column] = AlertRule(
                prefix[:-1], columns={n.removeprefix(prefix): n for n in names}
            )
    return rules


def wrap_array(arrow_type: pa.DataType, size: int, values: Any, is_valid: Any = None) -> pa.Array:
    """Return an Arrow array that shares numpy's memory. `pyarrow.array` would import pandas."""
    bitmap = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    return pa.Array.from_buffers(arrow_type, size, [bitmap, pa.py_buffer(values)])


def _get_arrow_type(field: Field) -> pa.DataType:
    scalars = {"number": FLOAT_TYPE, "count": COUNT_TYPE, "flag": FLAG_TYPE}
    return scalars.get(field.kind) or pa.list_(FLOAT_TYPE, field.width)
