"""The location of tick fields in a feed's JSON messages."""

import copy
import itertools
import math
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Self

from streamts.connectors.fields import FieldPath, WildcardMatches
from streamts.connectors.tick_fields import is_quote_feed, parse_field, validate_fields
from streamts.errors import ArgumentError
from streamts.graph.arrow.ticks import SIDES

type RawTick = dict[str, Any]
"""The unparsed values of one tick, by column name."""

SKIP_FIELD = "label"


class QuotePaths(NamedTuple):
    """The paths of a bid and an ask, whose mid is the value. They are fields as well."""

    bid: str
    ask: str


class SidePath(NamedTuple):
    """The path of a trade's side, and its labels for a buying and a selling aggressor."""

    path: str
    buy: Any
    sell: Any


class ValueRule(Enum):
    REQUIRED = auto()
    OPTIONAL = auto()  # a tick needs a value or any other field
    MID_IF_ABSENT = auto()  # as OPTIONAL, but the fields `bid` and `ask` replace a missing value


class SideTable(dict[Any, float]):
    """Maps each label of a side to a number. Without `side`, it accepts what any field does."""

    def __init__(self, side: SidePath | None) -> None:
        self._side = side
        if side is None:
            cases = str.lower, str.upper, str.title
            self.update({case(label): SIDES[label] for label in SIDES for case in cases})
        else:
            self.update({side.buy: 1.0, side.sell: -1.0})
        self[None] = math.nan

    def __missing__(self, label: Any) -> float:
        if self._side is None:
            return parse_field("side", label)
        expected = f"{self._side.buy!r} or {self._side.sell!r}"
        raise ValueError(f"the field 'side' must be {expected}, got {reprlib.repr(label)}")

    def parse(self, label: Any) -> float:
        return self.__missing__(label) if isinstance(label, dict | list) else self[label]


def require_field(tick: RawTick, name: str) -> Any:
    if tick[name] is None:
        raise ValueError(f"a tick has no {name}")
    return tick[name]


def select_value_paths(
    value: Any, bid: str | None, ask: str | None, fields: Mapping[str, str] | None
) -> dict[str, Any]:
    """Return `value`, `fields` and `value_rule` for `MessageLayout`, given those of `WebSocket`."""
    fields, value = validate_fields(fields, value)
    rule = ValueRule.OPTIONAL if fields else ValueRule.REQUIRED
    if bid is not None or ask is not None:
        if value not in (None, "value"):
            raise ArgumentError("value", "omitted when bid and ask are set", value)
        if bid is None or ask is None:
            name, other_name = ("bid", "ask") if bid is None else ("ask", "bid")
            raise ArgumentError(name, f"a path when {other_name} is set", None)
        if fields.keys() & QuotePaths._fields:
            raise ArgumentError("fields", "without bid and ask when those are set", fields)
        value, rule = QuotePaths(bid, ask), ValueRule.REQUIRED
    elif value is None:
        value, rule = "value", ValueRule.MID_IF_ABSENT if is_quote_feed(fields) else rule
    elif not isinstance(value, str):
        rule = ValueRule.REQUIRED
    return {"value": value, "fields": fields, "value_rule": rule}


class MessageLayout:
    """The paths of a tick's fields, and the filter `where` that a message with ticks must match.

    A sequence of `value` paths gives a series for each. `count` is the number of consecutive IDs
    that a tick aggregates, ending at its `id`. Fields named in `optional` may be absent. `skip` is
    a path, and the labels at it that mark a record which consumes an ID but is no tick.
    `fields` has the paths of further numbers, each of which may be absent.

    >>> layout = MessageLayout("t", "pair", "data.*.p", where={"type": ["trade", "fill"]})
    >>> message = {"type": "trade", "t": 1, "pair": "AB", "data": [{"p": 2}, {"p": 3}]}
    >>> list(layout.extract_ticks(message))
    [{'time': 1, 'key': 'AB', 'value': 2}, {'time': 1, 'key': 'AB', 'value': 3}]
    """

    def __init__(
        self,
        time: str | None,
        key: str | None,
        value: str | QuotePaths | Sequence[str],
        id: str | None = None,
        count: str | None = None,
        where: Mapping[str, Any] | None = None,
        optional: Sequence[str] = (),
        skip: tuple[str, Sequence[Any]] | None = None,
        fields: Mapping[str, str | SidePath] | None = None,
        value_rule: ValueRule = ValueRule.REQUIRED,
    ) -> None:
        values: dict[str, Any] = {"value": value}
        self.key_suffixes = [""]
        """What each series of a tick appends to its key."""
        self.field_columns: dict[str, str] = {}
        """For each field, the name of its item in `paths` and in a `RawTick`."""
        if isinstance(value, QuotePaths):
            values = value._asdict()
            self.field_columns = {name: name for name in values}
        elif isinstance(value, tuple | list) and value:
            values = {f"value {path!r}": path for path in value}
            self.key_suffixes = [f"/{path}" for path in values.values()]
        self.value_names, self.value_rule = [*values], value_rule
        self.skip_labels: Sequence[Any] = skip[1] if skip else ()
        paths: dict[str, Any] = {"time": time, "key": key, **values, "id": id, "count": count}
        paths[SKIP_FIELD] = skip[0] if skip else None
        self.paths = {
            name: FieldPath(name.split()[0], path)
            for name, path in paths.items()
            if path is not None or name in values
        }
        self.label_tables: dict[str, SideTable] = {}
        for name, path in (fields or {}).items():
            self.field_columns[name] = column = f"field {name!r}"
            side, dotted_path = (path, path.path) if isinstance(path, SidePath) else (None, path)
            self.paths[column] = FieldPath(f"fields[{name!r}]", dotted_path)
            if name == "side":
                self.label_tables[column] = SideTable(side)
        self.filters = [
            (FieldPath("where", path), [*choice] if isinstance(choice, list | tuple) else [choice])
            for path, choice in (where or {}).items()
        ]
        self.optional_names = optional
        self.requires_time = time is not None and "time" not in optional
        # If a filter identifies ticks, a missing value is an error. Otherwise it means "no tick".
        self._has_discriminator = any(None not in choices for _, choices in self.filters)

    def __str__(self) -> str:
        field_columns = self.field_columns.values()
        fields = [
            f"{name.split()[0]} at {path.path!r}"
            for name, path in self.paths.items()
            if name != SKIP_FIELD and (name in self.value_names or name not in field_columns)
        ]
        return ", ".join(fields + [f"{path.path} in {choices}" for path, choices in self.filters])

    def select_fields(self, names: Collection[str]) -> Self:
        """Return a copy that reads only the fields in `names`."""
        layout = copy.copy(self)
        layout.field_columns = {n: column for n, column in self.field_columns.items() if n in names}
        unused = {*self.field_columns.values()} - {
            *layout.field_columns.values(),
            *self.value_names,
        }
        layout.paths = {name: path for name, path in self.paths.items() if name not in unused}
        return layout

    def has_numbers(self, tick: RawTick) -> bool:
        """Return whether `tick` has a value or, if the value is optional, any other field."""
        names = self.value_names
        if self.value_rule is not ValueRule.REQUIRED:
            names = [*names, *self.field_columns.values()]
        return any(tick[name] is not None for name in names)

    def extract_ticks(self, message: Any) -> Iterator[RawTick]:
        labels = [path.get_matches(message) for path, _ in self.filters]
        if not self._is_match(labels):
            return
        columns = [path.get_matches(message) for path in self.paths.values()] + labels
        lengths = {len(column) for column in columns if type(column) is WildcardMatches}
        if len(lengths) > 1:
            raise ValueError(f"a message's arrays must have equal lengths, got {sorted(lengths)}")
        rows: Any = [columns]
        if lengths:
            broadcast_columns = (
                column if type(column) is WildcardMatches else itertools.repeat(column)
                for column in columns
            )
            rows = zip(*broadcast_columns, strict=False)
        for row in rows:
            tick = dict(zip(self.paths, row, strict=False))
            is_tick = self._has_discriminator or self.has_numbers(tick)
            if is_tick and self._is_match(row[len(tick) :]):
                yield {
                    name: value
                    for name, value in tick.items()
                    if value is not None or name not in self.optional_names
                }

    def _is_match(self, labels: Sequence[Any]) -> bool:
        """Return whether `labels` pass the filters. Per-item labels are tested later, per tick."""
        return all(
            type(label) is WildcardMatches or label in choices
            for label, (_, choices) in zip(labels, self.filters, strict=True)
        )
