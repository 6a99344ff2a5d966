"""Turns counts of lost ticks into faults, which stand until none is lost for `idle_after`."""

from dataclasses import dataclass

from streamts.runtime.alerts.feed_alert import FeedState
from streamts.runtime.live.idle_monitor import MAX_KEY_ALERTS, Fault, Feed

# The count at which each kind of loss is a fault, and its description. Later kinds take precedence.
LOSS_KINDS: dict[FeedState, tuple[int, str]] = {
    "gap": (1, "has {count:,} gap(s) in which ticks were lost"),
    "dropped": (1, "has dropped {count:,} tick(s), because its queue was full"),
    "overlap": (10, "keeps overlapping the history: {count:,} ticks were dropped"),
    "late": (10, "keeps arriving late: {count:,} ticks entered no bar"),
    "wild": (1, "has {count:,} timestamp(s) far ahead of the rest, which entered no bar"),
    "clock_step": (1, "has changed its clock by {note}, and the analysis continues as after a gap"),
}


@dataclass(slots=True)
class Episode:
    count: int = 0
    note: str = ""
    age: int = 0
    quiet_time: int = 0  # since the last loss


class LossMonitor:
    def __init__(self, idle_after: int) -> None:
        self._idle_after = idle_after
        self._episodes: dict[FeedState, dict[Feed, Episode]] = {kind: {} for kind in LOSS_KINDS}
        self._totals: dict[tuple[FeedState, Feed], int] = {}

    def record_loss(self, kind: FeedState, feed: Feed, count: int = 1, note: str = "") -> None:
        episodes = self._episodes[kind]
        if feed not in episodes and len(episodes) >= MAX_KEY_ALERTS:
            feed = feed[0], None
        episode = episodes.get(feed) or episodes.setdefault(feed, Episode())
        episode.count, episode.note, episode.quiet_time = episode.count + count, note, 0

    def record_total(self, kind: FeedState, feed: Feed, total: int) -> None:
        """Record the increase of a counter. Its first value is the baseline."""
        if (increase := total - self._totals.get((kind, feed), total)) > 0:
            self.record_loss(kind, feed, increase)
        self._totals[kind, feed] = total

    def check_feeds(self, elapsed: int) -> dict[Feed, Fault]:
        faults = {}
        for kind, (min_count, description) in LOSS_KINDS.items():
            for feed, episode in list(self._episodes[kind].items()):
                if episode.quiet_time >= self._idle_after:
                    del self._episodes[kind][feed]
                    continue
                # A short overlap is normal, as the sources connect while the history is read.
                is_brief = (
                    kind == "overlap" and episode.age - episode.quiet_time < self._idle_after // 3
                )
                if episode.count >= min_count and not is_brief:
                    detail = description.format(count=episode.count, note=episode.note)
                    faults[feed] = Fault(kind, detail=detail)
                episode.age, episode.quiet_time = (
                    episode.age + elapsed,
                    episode.quiet_time + elapsed,
                )
        return faults
