"""Tells a run's sources which fields its graph reads, and refuses one that none of them has."""

from collections.abc import Collection, Sequence
from typing import Any

from streamts.graph.arrow.layouts import get_column_names
from streamts.graph.arrow.ticks import RECEIVED, TICK_SCHEMA
from streamts.graph.lifecycle import Executor
from streamts.runtime.protocols import Source


def select_fields(executor: Executor, source: Any, is_recorded: bool) -> Collection[str] | None:
    """Return the fields that a source or table can have, or None if they are unknown."""
    if isinstance(source, Source):
        source.assume_zone(executor.builder.tz)
        names = source.select_fields(executor.builder.fields, is_recorded)
    else:
        names = get_column_names(source)
    if names is None:
        return None
    return {"delay" if name == RECEIVED else name for name in names} - {*TICK_SCHEMA.names}


def require_fields(executor: Executor, sources: Sequence[Any], is_recorded: bool = False) -> None:
    """Call `select_fields` on each source. Raise `ValueError` if a required field can't arrive."""
    offers = [select_fields(executor, source, is_recorded) for source in sources]
    for key, name, is_required in executor.builder.tick_columns:
        if name == "value" or not is_required:
            continue
        pairs = zip(sources, offers, strict=True)
        suppliers = [names for source, names in pairs if _can_supply(executor, source, key)]
        if suppliers and not any(names is None or name in names for names in suppliers):
            available = sorted({field for names in suppliers for field in names or ()})
            subject = "each key" if executor.input_keys is None else repr(key)
            raise ValueError(
                f"the graph reads the field {name!r} of {subject}, but its source has "
                + (f"only the fields {', '.join(available)}" if available else "no fields")
            )


def _can_supply(executor: Executor, source: Any, key: str | None) -> bool:
    keys = source.keys if isinstance(source, Source) else None
    return not keys or executor.input_keys is None or key in keys
