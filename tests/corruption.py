"""Corrupt snapshots with valid checksums, which exercise the validation after the checksum."""

import zlib

import numpy as np

from streamts.errors import SnapshotError
from streamts.serialization import HEADER, MAGIC, VERSION


def add_header(body):
    return HEADER.pack(MAGIC, VERSION, zlib.crc32(body)) + body


def generate_mutations(snapshot, count):
    """Yield `count` copies of `snapshot`, each with one to three bytes of its body overwritten."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        body = np.frombuffer(snapshot[HEADER.size :], np.uint8).copy()
        body[rng.integers(body.size, size=rng.integers(1, 4))] = rng.integers(256)
        yield add_header(body.tobytes())


def count_rejected_mutations(graph, later_ticks, count):
    """Restore `count` corrupt snapshots into `graph`, and return how many it rejects.

    A rejection must leave the state unchanged, and the graph must always process `later_ticks`.
    """
    original, rejected_count = graph.snapshot(), 0
    for data in generate_mutations(original, count):
        graph.restore(original)
        try:
            graph.restore(data)
        except SnapshotError:
            rejected_count += 1
            assert graph.snapshot() == original
        graph.push_many(later_ticks)
        graph.close().validate(full=True)
    return rejected_count
