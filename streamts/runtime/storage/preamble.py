"""A preamble: the entries that let a replay begin in the middle of a recording."""

from collections.abc import Iterable

import msgspec

from streamts.runtime.routing.log_entries import End, LogEntry, MembershipChange, Start

PREAMBLE_TYPES = Start, End, MembershipChange


def build_preamble(entries: Iterable[LogEntry]) -> list[LogEntry]:
    """Reduce `entries` to the current sources, those that have ended, and the changed members."""
    sources: list[LogEntry] = []
    is_member: dict[tuple[str, ...], bool] = {}
    for entry in entries:
        match entry:
            case Start():
                sources = [msgspec.structs.replace(entry, cold=False)]
                is_member = {} if entry.cold else is_member
            case End() if sources:
                sources.append(entry)
            case MembershipChange():
                is_member |= dict.fromkeys(entry.added, True) | dict.fromkeys(entry.removed, False)
    added = [keys for keys in is_member if is_member[keys]]
    removed = [keys for keys in is_member if not is_member[keys]]
    changes: list[LogEntry] = [MembershipChange(added, removed)] if is_member else []
    return [*sources[:1], *changes, *sources[1:]]  # the last `End` closes the graph
