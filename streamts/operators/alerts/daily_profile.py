"""The mean of a level by time of day, over earlier days. The current day never affects it."""

import math
from typing import Self

from streamts.durations import DAY
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved

MIN_SLOTS, MAX_SLOTS = 6, 48  # per day; longer bars have no profile
MEMORY_DAYS = 7


class DailyProfile(Record):
    slots_per_row: float  # 0 if there is no profile
    # These are indexed by the slot within the day.
    means: Saved[Vector]
    day_counts: Saved[Vector]  # of the days in `means`, up to MEMORY_DAYS
    pending_sums: Saved[Vector]  # of the latest day's levels, which `means` does not include yet
    pending_counts: Saved[Vector]
    pending_slots: Saved[Vector]  # the slot of those levels, counted from the first row

    @classmethod
    def create(cls, every: int | None, min_slot_rows: int) -> Self:
        """Return an empty profile for rows of `every` nanoseconds."""
        slot_count = min(DAY // (every * min_slot_rows), MAX_SLOTS) if every else 0
        size = max(slot_count, 1)
        return cls(
            slots_per_row=slot_count * every / DAY if every and slot_count >= MIN_SLOTS else 0.0,
            means=size,
            day_counts=size,
            pending_sums=size,
            pending_counts=size,
            pending_slots=size,
        )


@inline
def find_usual_range(profile: DailyProfile, row: int) -> tuple[float, float, float]:
    """Return the lowest and highest mean in the slots around `row`, and their number of days."""
    low, high, day_count = math.inf, -math.inf, 0.0
    current_slot, slot_count = int(row * profile.slots_per_row), profile.means.size
    for slot in range(current_slot - 1, current_slot + 2):
        i = slot % slot_count
        if profile.pending_counts[i] and profile.pending_slots[i] < current_slot - slot_count // 2:
            profile.day_counts[i] = min(profile.day_counts[i] + 1, MEMORY_DAYS)
            pending_mean = profile.pending_sums[i] / profile.pending_counts[i]
            profile.means[i] += (pending_mean - profile.means[i]) / profile.day_counts[i]
            profile.pending_sums[i] = profile.pending_counts[i] = 0.0
        if profile.day_counts[i]:
            low, high = min(low, profile.means[i]), max(high, profile.means[i])
            day_count = max(day_count, profile.day_counts[i])
    return low, high, day_count


@inline
def record_level(profile: DailyProfile, row: int, level: float) -> None:
    """Add `level` to the slot of `row`. `find_usual_range` must be called for that row first."""
    slot = int(row * profile.slots_per_row)
    i = slot % profile.means.size
    profile.pending_sums[i] += level
    profile.pending_counts[i] += 1
    profile.pending_slots[i] = slot


@inline
def clear_profile(profile: DailyProfile) -> None:
    for i in range(profile.means.size):
        profile.day_counts[i] = profile.pending_sums[i] = profile.pending_counts[i] = 0.0
