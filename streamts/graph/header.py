"""The entries of a graph's snapshot that all its partitions share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamts.graph.arrow.integer_times import IntegerTimes
from streamts.graph.guards import Lifecycle
from streamts.graph.lifecycle import Executor
from streamts.graph.migration import Migration
from streamts.graph.snapshot import VERSION, validate_version


def save_header(executor: Executor) -> dict[str, Any]:
    if executor.lifecycle is Lifecycle.FAILED:
        executor.require_open()
    runner = executor.runners[0]
    return {
        "version": VERSION,
        "definition": executor.definition_lines,
        "tick_keys": executor.builder.tick_keys,
        "fields": executor.builder.fields,
        "sources": runner.settings.save(),
        "local_time": runner.local_time,
        "integer_times": executor.tick_converter.integer_times,
        **({"sessions": executor.session_clock.save()} if executor.session_clock else {}),
    }


def prepare_header_load(
    executor: Executor, saved: dict[str, Any]
) -> tuple[Migration, Callable[[], None]]:
    validate_version(saved)
    migration = Migration(
        saved, executor.builder, executor.definition_lines, executor.runners[0].nodes
    )
    settings = executor.runners[0].settings.save()
    # Version 1 has no such entry. No source has the mask 0, so `set_sources` will follow.
    settings = {name: int(np.int64(saved.get("sources", {}).get(name, 0))) for name in settings}
    local_time = None if saved.get("local_time") is None else int(saved["local_time"])
    integer_times = IntegerTimes(saved.get("integer_times", IntegerTimes.UNDECIDED))

    clock = executor.session_clock and executor.session_clock.create_restored(saved["sessions"])

    def commit() -> None:
        executor.session_clock = clock
        executor.tick_converter.integer_times = integer_times
        executor.load_source_settings(settings)
        for runner in executor.runners:
            runner.local_time = local_time
            runner.discard_partial_work()
        executor.lifecycle, executor.change = Lifecycle.OPEN, migration.get_change()
        migration.log_change()

    return migration, commit
