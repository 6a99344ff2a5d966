"""Timing within a budget: a slow operator gets fewer rows, so that no cell stalls a sweep."""

from benchmarks.timing import measure_time

MAX_GROWTH = 8  # per step, because an operator is often faster until its window is full
RUN_COUNT = 2


def measure_row_time(prepare_call, max_rows, time_budget):
    """Return the minimum seconds per row, on as many rows as fit in `time_budget` seconds a run.

    `prepare_call(row_count)` does the set-up, which is not timed, and returns the call to time.
    """
    row_count, times = max(max_rows // MAX_GROWTH**2, 1), []
    while len(times) < RUN_COUNT:
        times.append(measure_time(prepare_call(row_count)))
        growth = min(time_budget / min(times), MAX_GROWTH)
        if growth >= 2 and row_count * 2 <= max_rows:
            row_count, times = min(int(row_count * growth), max_rows), []
    return min(times) / row_count


def measure_call_time(prepare_call, row_count):
    """Return the minimum seconds of a call on exactly `row_count` rows."""
    return min(measure_time(prepare_call(row_count)) for _ in range(RUN_COUNT))
