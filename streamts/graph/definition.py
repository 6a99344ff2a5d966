"""A graph's definition as text, and which nodes of a stored definition a graph still has."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from streamts.graph.builder import GraphBuilder
from streamts.graph.node import Node
from streamts.graph.streams import Stream
from streamts.operators.fingerprint import is_same_code
from streamts.operators.python_node import PythonNode

HEADER_LINES = 2  # the bars and the inputs
NODE_REFERENCE = re.compile(r"\bnode (\d+)\.")


def describe_graph(builder: GraphBuilder, nodes: list[Node]) -> list[str]:
    """Return a line for the bars, the inputs and each node. The text is a stored format."""
    numbers = {node: number for number, node in enumerate(nodes, 1)}
    return [
        builder.schedule.describe(),
        f"the inputs {list(builder.inputs)}",
        *(f"node {number}, {_describe_node(node, numbers)}" for node, number in numbers.items()),
    ]


def match_nodes(
    definition: Sequence[str],
    fingerprints: Sequence[str | None],
    nodes: list[Node],
    successors: Mapping[Node, int] | None = None,
) -> list[int | None]:
    """Return each node's index in a stored `definition`, or None if it or an input has changed.

    `fingerprints` has an entry for each stored node, which is None unless it runs Python code.
    `successors` has the index of each node that takes over the state of another.
    """
    # Equal nodes share a number, so that either may be the input of a later one.
    stored_numbers: list[int] = []
    first_numbers: dict[tuple[str, str | None], int] = {}
    candidates = defaultdict[str, list[int]](list)

    def renumber(reference: re.Match[str]) -> str:
        index = int(reference[1]) - 1
        return f"node {stored_numbers[index]}." if index < len(stored_numbers) else reference[0]

    lines = zip(definition[HEADER_LINES:], fingerprints, strict=True)
    for index, (line, fingerprint) in enumerate(lines):
        text = NODE_REFERENCE.sub(renumber, line.partition(", ")[2])
        stored_numbers.append(first_numbers.setdefault((text, fingerprint), index + 1))
        candidates[text].append(index)

    numbers: dict[Node, int] = {}
    matches: list[int | None] = []
    for node in nodes:
        if successors and node in successors:
            matches.append(successors[node])
            numbers[node] = stored_numbers[successors[node]]
            continue
        options = candidates[_describe_node(node, numbers)]
        match = next((index for index in options if _has_code(node, fingerprints[index])), None)
        matches.append(match)
        if match is not None:
            numbers[node] = stored_numbers[match]
            options.remove(match)  # equal nodes are paired in their order
            options.append(match)
    return matches


def _has_code(node: Node, fingerprint: str | None) -> bool:
    """Version 1 stored no fingerprints."""
    if fingerprint is None or not isinstance(node.operator, PythonNode):
        return True
    return is_same_code(fingerprint, node.operator.fingerprint)


def _describe_node(node: Node, numbers: Mapping[Node, int]) -> str:
    inputs = (_describe_stream(stream, numbers) for stream in node.inputs)
    return f"{node.operator!r} of {' and '.join(inputs)}"


def _describe_stream(stream: Stream, numbers: Mapping[Node, int]) -> str:
    source = stream.source
    if isinstance(source, Stream):
        text = _describe_stream(source, numbers)
        return f"a view of {text}" if stream.element is None else f"{text}[{stream.element}]"
    if isinstance(source, Node):
        return f"node {numbers.get(source)}.{stream.field.name}"
    return "the time" if source is None else repr(source)
