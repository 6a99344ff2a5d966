"""How `watch` continues from a checkpoint, which may have been saved with other symbols."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamts.errors import SnapshotError
from streamts.graph.base import get_executor
from streamts.graph.definition import HEADER_LINES
from streamts.graph.keyed.definition import PAIR_SEPARATOR, PARTITION_INPUTS
from streamts.graph.migration import parse_input_keys
from streamts.operators.transforms.levels import Levels
from streamts.runtime.graphs import Graph, KeyedGraph
from streamts.serialization import decode_snapshot, encode_snapshot

type Content = dict[str, Any]


class PairGraph(Graph):
    def restore(self, data: bytes) -> None:
        """Accept a snapshot of one pair or of several, if this pair is among them."""
        keys = list(get_executor(self).builder.inputs)
        with decode_snapshot(None, data) as saved:
            [pair] = _select_pairs(_list_pairs(saved), [PAIR_SEPARATOR.join(keys)])
            if "units" in saved:
                content = _rename_inputs(saved, PARTITION_INPUTS, keys) | pair
                del content["units"]
                data = encode_snapshot("graph", content | {"kind": "graph"})
        super().restore(data)


class AllPairsGraph(KeyedGraph):
    def restore(self, data: bytes) -> None:
        """Also accept a snapshot of one pair, and omit the pairs that are no longer watched."""
        labels = get_executor(self).initial_members
        with decode_snapshot(None, data) as saved:
            content = saved if "units" in saved else self._convert_single_pair(saved)
            pairs = _select_pairs(content["units"], list(labels))
            if content is not saved or len(pairs) < len(saved["units"]):
                data = encode_snapshot("keyed graph", content | {"units": pairs})
        super().restore(data)

    def _convert_single_pair(self, saved: Content) -> Content:
        [pair] = _list_pairs(saved)
        with decode_snapshot("keyed graph", self.snapshot()) as initial:
            counters = (saved.get("state") or saved["clock"])["counters"]
            totals = {name: int(counters[name]) for name in ("ticks", "unknown")}
            trackers = {name: value for name, value in initial.items() if "track" in name}
            return (
                _rename_inputs(saved, pair["keys"], PARTITION_INPUTS)
                | trackers
                | {"kind": initial["kind"], "counters": initial["counters"] | totals}
                | {"units": [pair]}
            )


def _list_pairs(saved: Content) -> list[Content]:
    """Return the partitions of either kind of snapshot, as a keyed graph stores them."""
    if "units" in saved:
        return saved["units"]
    keys = parse_input_keys(saved["definition"][1])
    return [saved | {"label": PAIR_SEPARATOR.join(keys), "keys": keys, "automatic": False}]


def _select_pairs(saved_pairs: list[Content], labels: Sequence[str]) -> list[Content]:
    if not (pairs := [pair for pair in saved_pairs if pair["label"] in labels]):
        raise SnapshotError(
            "the snapshot has different symbols or a different order: "
            f"it has {saved_pairs[0]['label']!r}"
        )
    return pairs


def _rename_inputs(saved: Content, old_keys: Sequence[str], new_keys: Sequence[str]) -> Content:
    """Return `saved` with other keys in its definition."""
    renames = dict(zip(old_keys, new_keys, strict=True))
    literals = {repr(old): repr(new) for old, new in renames.items()}
    pattern = re.compile("|".join(map(re.escape, literals)))
    lines = [saved["definition"][0], f"the inputs {list(new_keys)}"]
    for line in saved["definition"][HEADER_LINES:]:
        operator, separator, inputs = line.rpartition(") of ")
        lines.append(operator + separator + pattern.sub(lambda match: literals[match[0]], inputs))
    return saved | {
        "definition": lines,
        "tick_keys": [renames[key] for key in saved.get("tick_keys", ())],
    }


def read_log_setting(directory: Path | None, default: bool | None) -> bool | None:
    """Return the `log` argument of the monitor in the checkpoint `directory`, or else `default`."""
    if directory is None:
        return default
    # The run reports an invalid checkpoint when it restores it.
    with (
        contextlib.suppress(OSError, SnapshotError),
        decode_snapshot("checkpoint", (directory / "state").read_bytes()) as checkpoint,
        decode_snapshot(None, checkpoint["graph"]) as graph,
    ):
        definition = "\n".join(graph["definition"])
        if repr(Levels(differences=True)) in definition:
            return False
        return None if repr(Levels()) in definition else True
    return default
