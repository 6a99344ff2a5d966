"""What the data shows about splitting series further by the values of a column."""

import numpy as np

from streamts.connectors.files import aliases
from streamts.connectors.files.inference.sample import (
    Column,
    Sample,
    compute_mean_distance,
    count_distinct_rows,
    drop_columns,
    find_best_matches,
    find_consecutive_rows,
)
from streamts.durations import HOUR
from streamts.kernels.arrays import Vector

MIN_SWITCHES = 10  # fewer show no pattern
MAX_STEP_RATIO = 0.7  # splitting one series never shrinks its steps by more
MIN_JUMP_RATIO = 10  # of a step between two series to the mean step within them
MIN_UNAFFECTED_COLUMNS, MAX_COMPARED_COLUMNS = 10, 15
MIN_SIZE_CHANGE = 0.2  # the usual log ratio of consecutive trade sizes exceeds it
MAX_BOUNCE = 0.01  # the usual step between a bid and an ask, relative to the price
# The excess of upticks in buy runs and of downticks in sell runs: a z-score, and a fraction.
MIN_IMPACT_SCORE, MIN_IMPACT_FRACTION = 3, 0.3


class Split:
    """The effect of splitting the series of `labels` into groups, by the values of `column`.

    A switch is a pair of consecutive rows of a series in which `column` differs. `values` are the
    value columns that an option selects, and `numeric` are those and all other numeric columns.
    """

    def __init__(
        self, labels: Sample, numeric: Sample, values: Sample, times: Vector, column: Column
    ) -> None:
        self.column, self.numeric, self.times, self.labels = column, numeric, times, labels
        self._pairs = previous, current = find_consecutive_rows(times, labels)
        self._group_pairs = find_consecutive_rows(times, [*labels, column])
        self._switches = column.codes[previous] != column.codes[current]
        self.switch_count = int(self._switches.sum())
        self.has_recurring_codes = column.is_closed_set and self.switch_count >= MIN_SWITCHES
        self.steps = (column.numbers[current] - column.numbers[previous])[self._switches]
        self.alternates = self.switch_count > 0.3 * previous.size
        self._intervals = intervals = np.nan_to_num(times[current] - times[previous])
        self.interval = np.median(intervals) if intervals.size else 0
        is_usual = np.isclose(intervals, self.interval, rtol=0.11)
        self.is_regular = self.interval > 0 and is_usual.mean() > 0.7
        self._others = drop_columns(numeric, [*labels, column])
        prices = [c for c in self._others if not c.has_word(aliases.SIZES, aliases.CODES)]
        prices.sort(
            key=lambda c: (c.is_counter, self._may_be_size(c), c.is_closed_set, c.has_repeats)
        )
        self.value = (values or find_best_matches(prices, aliases.PRICES) or prices or [column])[0]
        self._moves = self.value.numbers[current] - self.value.numbers[previous]

    def _may_be_size(self, column: Column) -> bool:
        """Return whether `column` has no name, and mostly changes by a large factor."""
        if not column.name.isdecimal():
            return False
        is_large = abs(column.compute_log_changes(self._pairs)) > MIN_SIZE_CHANGE
        return bool(is_large.sum() > is_large.size / 2)

    def is_redundant(self) -> bool:
        """Return whether the column is constant in each series, except in rows without numbers."""
        has_numbers = np.any([np.isfinite(c.numbers) for c in (self.value, *self._others)], axis=0)
        group_count = count_distinct_rows([*self.labels, self.column], has_numbers)
        return not self.switch_count or group_count == count_distinct_rows(self.labels, has_numbers)

    def has_fixed_cycle(self) -> bool:
        """Return whether the values follow a fixed cycle, as when devices are polled in turn."""
        previous, current = (self.column.codes[rows[self._switches]] for rows in self._pairs)
        _, counts = np.unique([previous, current], axis=1, return_counts=True)
        cycle_count = np.sort(counts)[-self.column.distinct_count :].sum()
        return bool(cycle_count > 0.95 * self._switches.size)

    def separates_times(self) -> bool:
        """Return whether the groups cover the same period in parallel, as separate series do.

        Then they have rows at the same times, or the table lists one group after another.
        """
        tie_count = int(np.sum(self._intervals == 0))
        group_tie_count = int(np.equal(*(self.times[rows] for rows in self._group_pairs)).sum())
        has_shared_times = tie_count > max(0.3 * self.switch_count, 20 * group_tie_count)
        previous, current = find_consecutive_rows(np.zeros(self.times.size), self.labels)
        row_order_switches = self.column.codes[previous] != self.column.codes[current]
        is_grouped = self.switch_count > 3 * np.count_nonzero(row_order_switches)
        return self.has_recurring_codes and bool(has_shared_times or is_grouped)

    def separates_levels(self) -> bool:
        """Return whether the groups are smoother than the series, or the value jumps between.

        That also holds if it is true of most of several measurements.
        """
        column = self.column
        recurs = self.switch_count > 1.5 * (self.times.size - self._group_pairs[0].size)
        # Such a column advances with time, like the number of an order or of a day.
        is_sequence = not recurs and (column.is_date or not column.is_closed_set)
        if is_sequence or self.value is column:
            return False
        others = self._others[:MAX_COMPARED_COLUMNS] if len(self._others) > 3 else []
        return (
            self._separates_column(self.value)
            or sum(map(self._separates_column, others)) > len(others) / 2
        )

    def affects_no_measurement(self) -> bool:
        """Return whether there are many measurements, and the groups differ in none of them."""
        is_many = len(self._others) >= MIN_UNAFFECTED_COLUMNS
        return is_many and not any(map(self._separates_column, self._others[:MAX_COMPARED_COLUMNS]))

    def _separates_column(self, value: Column) -> bool:
        moves = value.numbers[self._pairs[1]] - value.numbers[self._pairs[0]]
        step = compute_mean_distance(*(value.numbers[rows] for rows in self._group_pairs))
        is_jump = abs(moves[self._switches]) > MIN_JUMP_RATIO * step
        is_smoother = step < MAX_STEP_RATIO * compute_mean_distance(moves, 0)
        return bool(is_smoother or is_jump.sum() > 0.75 * is_jump.size)

    def is_cross_section(self) -> bool:
        """Return whether a series has many unrelated values at each date or whole hour."""
        has_ties = np.sum(self._intervals == 0) > max(0.8 * self._intervals.size, MIN_SWITCHES)
        level = compute_mean_distance(self.value.numbers, 0)
        is_erratic = compute_mean_distance(self._moves, 0) > 0.1 * level
        return bool(has_ties and is_erratic and not (self._intervals % HOUR).any())

    def may_be_bounce(self) -> bool:
        """Return whether the levels of the groups may be those of trades at the bid and the ask."""
        is_large = abs(self._moves) > MAX_BOUNCE * abs(self.value.numbers[self._pairs[0]])
        is_small = is_large[self._switches].sum() <= self.switch_count / 2
        return bool(is_small and len(self._others) > 1 and self.column.distinct_count <= 3)

    def has_price_impact(self) -> bool:
        """Return whether prices rise during the runs of one value and fall during another's.

        That identifies the side of trades, however it is coded. A venue has no such effect.
        """
        signs = np.sign(np.nan_to_num(self._moves)) * ~self._switches
        codes = self.column.codes[self._pairs[1]]
        sums, counts = np.bincount(codes, signs), np.bincount(codes, abs(signs))
        limits = np.maximum(MIN_IMPACT_SCORE * np.sqrt(counts), MIN_IMPACT_FRACTION * counts)
        has_impact = (sums > limits).any() and (sums < -limits).any()
        return bool(has_impact and self.switch_count >= MIN_SWITCHES)
