"""Ticks that are far from the current timeline, and the evidence for moving to theirs."""

from typing import NamedTuple

import msgspec

FeedKey = tuple[int, int]  # a source, and an input index if it has a clock per key, or else -1


class Tick(NamedTuple):
    time: int
    input_index: int
    source: int
    value: float
    fields: tuple[float, ...] = ()


class Candidate(msgspec.Struct):
    """A possible new timeline for one feed. Snapshots store it."""

    feed: FeedKey
    ticks: list[Tick] = []  # pending, in order of arrival
    arrival_times: list[int] = []  # for each, the first reading of the local clock after it
    # The evidence: the ticks in one direction since the last contradiction.
    position: int = 0
    count: int = 0
    earliest: int = 0
    inputs: set[int] = set()
    # Ticks that have advanced this feed on the current timeline, and their inputs.
    contradictions: int = 0
    contradicting_inputs: set[int] = set()
    # The first and last timestamp of each other feed that has stayed on the current timeline.
    other_feeds: dict[FeedKey, tuple[int, int]] = {}

    def append(self, tick: Tick, position: int) -> None:
        if not self.count or position != self.position:
            self.position, self.count, self.earliest, self.inputs = position, 0, tick.time, set()
        self.ticks.append(tick)
        self.inputs.add(tick.input_index)
        self.count, self.earliest = self.count + 1, min(self.earliest, tick.time)

    def record_contradiction(self, tick: Tick) -> None:
        self.count, self.contradictions = 0, self.contradictions + 1
        self.contradicting_inputs.add(tick.input_index)

    def record_other_feed(self, feed: FeedKey, time: int) -> None:
        first_time, _ = self.other_feeds.get(feed, (time, time))
        self.other_feeds[feed] = first_time, time

    def record_local_time(self, time: int) -> None:
        self.arrival_times += [time] * (len(self.ticks) - len(self.arrival_times))

    def pop_ticks(self, count: int) -> list[Tick]:
        """Remove the oldest `count` pending ticks, and keep the evidence."""
        ticks = self.ticks[:count]
        del self.ticks[:count], self.arrival_times[:count]
        return ticks

    @property
    def supporting_ticks(self) -> list[Tick]:
        """The pending ticks that are part of the evidence, sorted by time."""
        return sorted(self.ticks[-self.count :])
