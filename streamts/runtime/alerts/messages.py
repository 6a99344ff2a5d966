"""The sentence of each kind of alert, and the values that go with it."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from streamts.durations import SECOND
from streamts.graph.arrow.schema import AlertRule
from streamts.graph.keyed.definition import PAIR_SEPARATOR
from streamts.runtime.alerts.lead_sentences import LeadChange, describe_shift, describe_transition

MAX_NAMED_SYMBOLS = 6
PLACEHOLDER = re.compile(r"\{(\w+)(?::(\+?,?(?:\.\d{1,2})?[efg%]))?\}")
# The fields that are left out of an alert's values, because they say little about it.
OMITTED_FIELDS = {
    "lead_drift": {"moved", "reversed", "lost", "lag", "evidence", "seconds", "exact"}
    | {"lead_significant"},
    "correlation_drift": {"evidence"},
    "volatility_drift": {"evidence"},
    "outlier": {"value"},
}


class Occurrence(NamedTuple):
    """A row on which a rule fires. `fields` has a value or None for each of the rule's columns."""

    rule: AlertRule
    key: str | None
    time: int
    fields: Mapping[str, Any]

    def get_number(self, field: str) -> Any:
        return math.nan if (value := self.fields.get(field)) is None else value

    def get_symbols(self) -> list[list[str]]:
        """Return the keys behind each input. In a keyed graph, they are the member's."""
        if self.key is None:
            return self.rule.inputs
        keys = self.key.split(PAIR_SEPARATOR, max(len(self.rule.graph_inputs) - 1, 0))
        names = dict(zip(self.rule.graph_inputs, keys, strict=False))
        inputs = [[names.get(name, name) for name in group] for group in self.rule.inputs]
        return inputs or [keys]

    def format_symbols(self) -> str:
        names = list(dict.fromkeys(name for group in self.get_symbols() for name in group))
        if len(names) > MAX_NAMED_SYMBOLS:
            names[MAX_NAMED_SYMBOLS - 1 :] = [f"{len(names) - MAX_NAMED_SYMBOLS + 1} more"]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def select_values(rule: AlertRule, fields: Mapping[str, Any]) -> dict[str, Any]:
    omitted = OMITTED_FIELDS.get(rule.kind, ())
    return {name: value for name, value in fields.items() if name not in omitted}


def describe_alert(occurrence: Occurrence) -> str:
    """An output of `fired` alone lacks the other fields, so it gets the generic sentence."""
    if occurrence.rule.message is not None:
        return _fill_placeholders(occurrence.rule.message, occurrence)
    field, describe = SENTENCES.get(occurrence.rule.kind, ("", _describe_event))
    return (_describe_event if occurrence.fields.get(field) is None else describe)(occurrence)


def format_value(value: Any) -> str:
    """Format a value with up to six significant digits, but keep a large number's integer part.

    >>> [format_value(value) for value in (2 / 3, 1234567.8, 3, True, None)]
    ['0.666667', '1234568', '3', 'true', 'n/a']
    """
    if isinstance(value, float):
        return format(value, ".0f" if 1e5 <= abs(value) < 1e15 else "z.6g")
    return "n/a" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _fill_placeholders(template: str, occurrence: Occurrence) -> str:
    """Anything that is not a known name in braces stays as it is."""
    symbols = occurrence.format_symbols()
    names = {"name": occurrence.rule.name, "symbols": symbols, "key": occurrence.key or symbols}
    values = {**names, **occurrence.fields}

    def replace(match: re.Match[str]) -> str:
        value, number_format = values.get(match[1], match[0]), match[2]
        is_number = isinstance(value, int | float)
        return format(value, number_format) if number_format and is_number else format_value(value)

    return PLACEHOLDER.sub(replace, template)


def _describe_event(occurrence: Occurrence) -> str:
    details = ", ".join(
        f"{name} {format_value(value)}"
        for name, value in select_values(occurrence.rule, occurrence.fields).items()
        if value is not None and not isinstance(value, list)
    )
    symbols = occurrence.format_symbols()
    return (
        f"{occurrence.rule.name} fired{symbols and f' for {symbols}'}{details and f': {details}'}"
    )


def _describe_threshold(occurrence: Occurrence) -> str:
    parameters, value = occurrence.rule.parameters, format_value(occurrence.fields["value"])
    subject = " of ".join(filter(None, [parameters["quantity"], occurrence.format_symbols()]))
    return f"{subject} is {value}, {parameters['side']} {format_value(parameters['level'])}"


def _describe_match(occurrence: Occurrence) -> str:
    fields = occurrence.fields
    pattern = occurrence.rule.name
    if "query" in fields:
        pattern = f"{fields['query']} of {pattern}"
    length = occurrence.get_number("end") - occurrence.get_number("start") + 1
    return (
        f"{occurrence.format_symbols()} matched the pattern {pattern} over {length} values, "
        f"at a cost of {fields['cost']:.3g}"
    )


def _describe_outlier(occurrence: Occurrence) -> str:
    count = occurrence.fields["rejected"]
    return f"A value of {occurrence.format_symbols()} was rejected as an outlier ({count:,} so far)"


def _describe_correlation_drift(occurrence: Occurrence) -> str:
    old, new = occurrence.get_number("old_value"), occurrence.get_number("new_value")
    return f"The correlation of {occurrence.format_symbols()} is now {new:z.2f}, was {old:z.2f}"


def _describe_volatility_drift(occurrence: Occurrence) -> str:
    old, new = occurrence.get_number("old_value"), occurrence.get_number("new_value")
    return f"The volatility of {occurrence.format_symbols()} is now {new:.3g}, was {old:.3g}"


def _describe_lead_drift(occurrence: Occurrence) -> str:
    fields, get_number = occurrence.fields, occurrence.get_number
    a, b = _name_pair(*occurrence.get_symbols())
    old, new = fields["old_seconds"], get_number("new_seconds")
    if fields.get("exact") and fields.get("lead_significant") and not math.isnan(new):
        # The detector follows the fastest reaction. Apply its shift to the monitor's lead.
        old, new = round(fields["lead_seconds"] - (new - old), 9), fields["lead_seconds"]
    bar_length, start_time = occurrence.rule.parameters["every"], None
    if fields.get("since_seconds") is not None:
        start_time = (
            occurrence.time - int(fields["since_seconds"] * SECOND // bar_length) * bar_length
        )
    latencies = get_number("latency_a_seconds"), get_number("latency_b_seconds")
    has_moved = fields.get("latency_moved")
    change = LeadChange(occurrence.time, start_time, old, new, latencies, has_moved)
    sentences = [describe_transition(a, b, old, new)]
    if "since_seconds" in fields:  # only the operator on ticks has it
        sentences.append(describe_shift(a, b, change, bar_length))
    return ". ".join(filter(None, sentences))


def _name_pair(first: list[str], second: list[str]) -> tuple[str, str]:
    if first != second:
        return "/".join(first), "/".join(second)
    if len(first) == 2:  # both come from one node that takes the pair, such as `Levels`
        return first[0], first[1]
    return f"{'/'.join(first)} (first input)", f"{'/'.join(second)} (second input)"


# By kind: a field that the sentence needs, and the function that writes it.
SENTENCES: dict[str, tuple[str, Callable[[Occurrence], str]]] = {
    "threshold": ("value", _describe_threshold),
    "match": ("cost", _describe_match),
    "outlier": ("rejected", _describe_outlier),
    "correlation_drift": ("new_value", _describe_correlation_drift),
    "volatility_drift": ("new_value", _describe_volatility_drift),
    "lead_drift": ("old_seconds", _describe_lead_drift),
}
