"""A layout's paths as a prefix tree, in the arrays that the JSON scanner reads."""

import itertools
from collections.abc import Collection

import numpy as np

from streamts.kernels.arrays import Bytes, IntMatrix
from streamts.kernels.record import WORD_BYTES, Record

type Segments = tuple[str, ...]

# The nodes that every tree has. OFF_PATH stands for every value that no path leads to, and ABSENT
# is never found.
OFF_PATH, ABSENT, ROOT = range(3)
# Column indices of `nodes`. A node's children are consecutive rows. A member of an object has
# a name, and an item of an array has an INDEX, which may be WILDCARD. NAME_PREFIX is the first
# word of the name, padded with zeros.
TYPE, FIRST_CHILD, END_CHILD, NAME_START, NAME_SIZE, NAME_PREFIX, INDEX, IS_PER_ITEM = range(8)
SCALAR, FORBIDDEN, OBJECT, ARRAY = 0, 1, ord("{"), ord("[")  # the values of TYPE
WILDCARD = -1


class PathTree(Record):
    nodes: IntMatrix
    names: Bytes


def build_path_tree(paths: Collection[Segments]) -> tuple[PathTree, dict[Segments, int]]:
    """Return the tree of `paths` and the node of each. Raise `ValueError` if there is none."""
    if len({path[: path.index("*")] for path in paths if "*" in path}) > 1:
        raise ValueError("ticks must be the items of a single array")
    children: dict[Segments, dict[str, None]] = {}
    forbidden = set()
    for path in paths:
        for depth, segment in enumerate(path):
            children.setdefault(path[:depth], {})[segment] = None
        # A path also matches a name that contains dots, such as "PM2.5". That is rare.
        for start, last in itertools.combinations(range(len(path)), 2):
            forbidden.add((*path[:start], ".".join(path[start : last + 1])))
    if children.keys() & paths:
        raise ValueError("one path is a prefix of another")

    nodes, names = np.zeros((ROOT + len(children) + len(paths) + len(forbidden), 8), np.int64), b""
    order: list[Segments] = [()]
    for node, path in enumerate(order, ROOT):  # breadth first: `order` grows
        row, segments = nodes[node], [*children.get(path, ())]
        name = path[-1] if path else ""
        row[TYPE] = FORBIDDEN if path in forbidden else _get_node_type(segments)
        row[NAME_START], row[NAME_SIZE] = len(names), len(name.encode())
        row[NAME_PREFIX] = int.from_bytes(name.encode()[:WORD_BYTES], "little", signed=True)
        row[INDEX], row[IS_PER_ITEM] = int(name) if _is_index(name) else WILDCARD, "*" in path
        names += name.encode()
        row[FIRST_CHILD] = ROOT + len(order)
        order += [(*path, segment) for segment in segments]
        if row[TYPE] == OBJECT:
            order += sorted(other for other in forbidden if other[:-1] == path)
        row[END_CHILD] = ROOT + len(order)
    tree = PathTree(nodes=nodes[: ROOT + len(order)], names=np.frombuffer(names, np.uint8))
    return tree, {path: node for node, path in enumerate(order, ROOT)}


def _get_node_type(segments: list[str]) -> int:
    """Return the type of the node whose children are `segments`."""
    if not segments:
        return SCALAR
    if segments == ["*"] or all(map(_is_index, segments)):
        return ARRAY
    if any(segment == "*" or segment.isdecimal() for segment in segments):
        raise ValueError("paths mix indices, wildcards or names on one array")
    return OBJECT


def _is_index(segment: str) -> bool:
    return segment.isdecimal() and len(segment) < 10 and segment == str(int(segment))
