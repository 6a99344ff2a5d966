"""Derives, from a graph's definition, the rule that turns each event column into alerts."""

from typing import TYPE_CHECKING, Any

from streamts.graph.arrow.schema import AlertRule
from streamts.graph.node import Node
from streamts.graph.rates import TickColumn
from streamts.graph.streams import Stream
from streamts.operators.alerts.alert import DEFAULT_SEVERITY, Alert, validate_alert_text
from streamts.operators.alerts.threshold import Threshold
from streamts.operators.python_node import PythonNode

if TYPE_CHECKING:
    from streamts.graph.builder import GraphBuilder

# The kind of sentence, by class name, so that no operator has to be imported.
SENTENCE_KINDS = {
    "Threshold": "threshold",
    "LeadLagDrift": "lead_drift",
    "TickLeadLagDrift": "lead_drift",
    "CorrelationDrift": "correlation_drift",
    "VolatilityDrift": "volatility_drift",
    "SubsequenceDTW": "match",
    "MultiQueryDTW": "match",
    "SPRING": "match",
    "OutlierFilter": "outlier",
    "TickOutlierFilter": "outlier",
}
# The columns of `pair_outputs` that explain its output "drift".
MONITOR_CONTEXT = (
    "lead_seconds",
    "lead_significant",
    "latency_a_seconds",
    "latency_b_seconds",
    "latency_moved",
)


def build_alert_rules(builder: GraphBuilder) -> dict[str, AlertRule]:
    """Return the rule of each event column."""
    return {
        column: _build_rule(builder, column.removesuffix("_fired"), node)
        for column, stream in builder.columns.items()
        if stream.field.is_event and (node := stream.origin.node)
    }


def _build_rule(builder: GraphBuilder, name: str, node: Node) -> AlertRule:
    operator = node.operator
    class_names = [cls.__name__ for cls in type(operator).__mro__]
    kind = next((SENTENCE_KINDS[n] for n in class_names if n in SENTENCE_KINDS), "generic")
    columns = {field: f"{name}_{field}" for field in node.streams | node.context}
    if kind == "lead_drift" and name.endswith("drift"):
        columns |= {column: name.removesuffix("drift") + column for column in MONITOR_CONTEXT}
    del columns["fired"]
    inputs = node.inputs[operator.clock_inputs :]
    message, severity = _get_texts(operator, "info" if kind == "outlier" else DEFAULT_SEVERITY)
    parameters: dict[str, Any] = {"every": builder.every} if kind == "lead_drift" else {}
    if isinstance(operator, Threshold):
        side = "above" if operator.below is None else "below"
        quantity = _name_quantity(builder, inputs[0])
        parameters = {"side": side, "level": float(getattr(operator, side)), "quantity": quantity}
    return AlertRule(
        name,
        kind,
        severity,
        message,
        columns={field: column for field, column in columns.items() if column in builder.columns},
        inputs=[_find_keys(stream) for stream in inputs],
        graph_inputs=list(builder.inputs) if len(builder.inputs) <= 2 else [],
        parameters=parameters,
    )


def _get_texts(operator: Any, default_severity: str) -> tuple[str | None, str]:
    """Return the message and the severity."""
    if isinstance(operator, Alert):
        return operator.message, operator.severity
    owner = operator.target if isinstance(operator, PythonNode) else operator
    message = getattr(owner, "alert_message", None)
    severity = getattr(owner, "alert_severity", default_severity)
    validate_alert_text(message, severity)
    return message, severity


def _name_quantity(builder: GraphBuilder, stream: Stream) -> str:
    """Return its output's name, or else its field's or its operator's. An input has none."""
    if isinstance(source := stream.source, str):
        return ""
    if isinstance(source, TickColumn):
        return "" if source.name == "value" else source.name
    if column := next((name for name, s in builder.columns.items() if s.origin is stream), None):
        return column
    if isinstance(source, Stream):
        return _name_quantity(builder, source)
    if isinstance(source, Node) and stream.field.name != "value":
        return stream.field.name
    if isinstance(source, Node) and not hasattr(source.operator, "formula"):
        return type(source.operator).__name__.removeprefix("Tick")
    return "The watched value"


def _find_keys(stream: Stream) -> list[str]:
    """Return the keys from which `stream` is computed, in the order of its nodes' inputs."""
    keys: dict[str, None] = {}
    visited: set[Node] = set()
    stack = [stream.source]
    while stack:
        match source := stack.pop():
            case str(key) | TickColumn(key=str(key)):
                keys[key] = None
            case Stream():
                stack.append(source.source)
            case Node() if source not in visited:
                visited.add(source)
                stack += [upstream.source for upstream in reversed(source.inputs)]
    return list(keys)
