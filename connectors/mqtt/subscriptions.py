"""The subscriptions of a persistent session, kept such that each message is delivered once."""

import asyncio
import itertools
from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Never

from streamts.connectors.mqtt.errors import ConnectionLostError
from streamts.connectors.mqtt.filters import TopicMatcher, iterate_matching_filters, merge_filters
from streamts.connectors.subscription_set import SubscriptionSet

if TYPE_CHECKING:
    from streamts.connectors.mqtt.connection import BrokerConnection

MAX_CHANGE_ATTEMPTS = 2
MAX_TOPICS = 1 << 18  # entries in each per-topic cache
NO_HASH = -1  # `hash` never returns it
MAX_TOPICS_PER_CLEANUP = 16  # one stale filter usually explains many topics
MAX_FILTERS_PER_TOPIC = 1_024  # this includes every filter of a topic with up to 8 levels


class MessageKind(Enum):
    ACCEPTED = auto()
    UNMATCHED = auto()
    COPY = auto()


class Subscriptions:
    """Subscribes to disjoint filters that cover `topics`, and removes the session's other filters.

    MQTT cannot list a session's filters. Unless a checkpoint has stored them, a stale filter is
    inferred from a topic that does not match `topics`, or whose first message arrives twice.
    """

    def __init__(
        self,
        topic_set: SubscriptionSet,
        qos: int,
        log_warning: Callable[[str], None],
        *,
        has_timestamps: bool,
    ) -> None:
        self._set, self.qos, self._log_warning = topic_set, qos, log_warning
        self._topics = topics = topic_set.get_confirmed()
        self._has_changed = self._needs_update = self._is_subscribed = False
        self._change_attempt_count = 0
        self._has_timestamps = has_timestamps
        self._filters, self._matcher = merge_filters(topics), TopicMatcher(topics)
        self._is_widened = not set(self._filters) <= set(topics)
        self._disconnect_count = 0
        self.session_filters: list[str] | None = None
        """The filters of the broker's session, if they are known."""
        self.is_exact = False
        """Whether every queued message was delivered by the current filters."""
        self.accepted_topics: set[str] = set()
        """The topics whose messages need no `classify_message`."""
        self._payload_hashes: dict[str, int] = {}  # of the latest message of each unverified topic
        self._unverified_topics: set[str] = set()
        self._suspect_topics: set[str] = set()  # those for which a stale filter is inferred
        self._cleaned_topics: set[str] = set()
        self._has_work = asyncio.Event()

    @property
    def is_updating(self) -> bool:
        """Whether an open connection has yet to receive a change of the topics."""
        return self._is_subscribed and self._needs_update

    def matches_topic(self, topic: str) -> bool:
        return self._matcher.matches_topic(topic)

    def notify_change(self) -> None:
        """Accept only the messages of the set's topics, and schedule an update of the session."""
        self._matcher = TopicMatcher(self._set.symbols)
        self.accepted_topics.clear()
        self._payload_hashes.clear()
        self._has_changed = self._needs_update = True
        self._has_work.set()

    def restore_topics(self, position: Any) -> None:
        """Apply the stored changes of the topics, before the session's filters are set."""
        self._set.restore_position(position, is_confirmed=True)
        self._select_topics(self._set.get_confirmed())

    def set_session_filters(self, filters: list[str] | None) -> None:
        """Record the filters of the session: none if it is new, and None if they are unknown."""
        self.session_filters = filters
        self.is_exact = filters is not None and set(filters) <= set(self._filters)

    async def update_session(self, connection: BrokerConnection) -> None:
        """Subscribe, and then remove the filters that are known to be stale."""
        if self._has_changed:
            self._select_topics(self._set.get_confirmed())
        if rejected := await self._subscribe_to_topics(connection, ()):
            raise connection.build_rejection_error(f"the subscription to {rejected[0]!r}")
        # Version 1 subscribed to `topics` as they were given.
        previous = self._topics if self.session_filters is None else self.session_filters
        await self._remove_filters(connection, previous)

    def _select_topics(self, topics: list[str]) -> None:
        filters = merge_filters(topics)
        # A replaced filter overlaps its replacement, so the broker may send copies meanwhile.
        self.is_exact &= {*filters} <= {*self._filters} or {*self._filters} <= {*filters}
        self._topics, self._filters = topics, filters
        self._is_widened = not {*filters} <= {*topics}

    async def _subscribe_to_topics(
        self, connection: BrokerConnection, present: Collection[str]
    ) -> list[str]:
        """Subscribe to the filters that are not `present`, and return the rejected ones."""
        if self._is_widened and not await self._try_widened_filters(connection, present):
            self._log_warning(
                "the broker rejects a filter that covers the overlapping topics, so each is "
                "subscribed separately: ticks can be duplicated"
            )
            self._filters, self._is_widened, self.is_exact = self._topics, False, False
        return [] if self._is_widened else await self._subscribe(connection, present)

    async def _remove_filters(self, connection: BrokerConnection, previous: list[str]) -> None:
        filters = self._filters
        await connection.unsubscribe_from_filters(sorted({*previous} - {*filters}))
        if self.session_filters is not None:
            self.session_filters = filters

    async def _apply_change(self, connection: BrokerConnection) -> None:
        """Make the session equal to the set, from which rejected topics are removed."""
        previous, pending = self._filters, self._set.get_pending()
        self._change_attempt_count += 1
        rejected = pending  # some brokers reject by disconnecting
        if self._change_attempt_count <= MAX_CHANGE_ATTEMPTS or not pending:
            self._select_topics([*self._set.symbols])
            rejected = await self._subscribe_to_topics(connection, previous)
            self._filters = [item for item in self._filters if item not in rejected]
        self._change_attempt_count = 0
        for topic in rejected:
            self._log_warning(reason := f"the broker rejected the subscription to {topic!r}")
            self._set.reject_symbols([topic], reason)
        if rejected:  # the next update restores the filters that a rejected one was to replace
            self._filters = [*dict.fromkeys(previous + self._filters)]
            return
        await self._remove_filters(connection, previous)
        self._set.confirm_symbols(pending)
        self._needs_update = self._topics != self._set.get_confirmed() or bool(self._set.pending)

    def classify_message(self, topic: str, payload: bytes, is_backlog: bool) -> MessageKind:
        """Return whether a message is new, is on a topic that is not in `topics`, or is a copy."""
        if self.is_exact:
            if (self._is_widened or self._has_changed) and not self._matcher.matches_topic(topic):
                return MessageKind.UNMATCHED
            _add_bounded(self.accepted_topics, topic)
            return MessageKind.ACCEPTED
        previous_hash = self._payload_hashes.get(topic)
        if previous_hash is None and not self._matcher.matches_topic(topic):
            if topic not in self._cleaned_topics:
                self._schedule_topic(self._suspect_topics, topic)
            return MessageKind.UNMATCHED
        # In a backlog, equal readings without timestamps are indistinguishable from copies.
        payload_hash = NO_HASH if is_backlog and not self._has_timestamps else hash(payload)
        if previous_hash == payload_hash != NO_HASH:
            self._schedule_topic(self._suspect_topics, topic)
            return MessageKind.COPY
        if len(self._payload_hashes) >= MAX_TOPICS:
            self._payload_hashes.clear()
        self._payload_hashes[topic] = payload_hash
        if not is_backlog:
            self._schedule_topic(self._unverified_topics, topic)
        return MessageKind.ACCEPTED

    async def maintain_filters(self, connection: BrokerConnection) -> Never:
        """Apply changes, verify topics and remove inferred filters, until the connection raises."""
        self._has_work = asyncio.Event()  # an event is bound to one event loop
        self._is_subscribed = True
        try:
            while True:
                if self._needs_update:
                    await self._apply_change(connection)
                elif self._unverified_topics or self._suspect_topics:
                    await self._verify_topics(connection)
                else:
                    self._has_work.clear()
                    await connection.gather_while_connected(self._has_work.wait())
        finally:
            self._is_subscribed = False

    async def _verify_topics(self, connection: BrokerConnection) -> None:
        topics = self._unverified_topics.copy()
        await connection.wait_until_drained()  # any copies of their messages have now arrived
        self._unverified_topics -= topics
        for topic in topics - self._suspect_topics:
            if self._matcher.matches_topic(topic):
                self._accept_topic(topic)
        if self._suspect_topics:
            await self._clean_suspect_topics(connection)

    async def _clean_suspect_topics(self, connection: BrokerConnection) -> None:
        topics = list(itertools.islice(self._suspect_topics, MAX_TOPICS_PER_CLEANUP))
        candidates = {
            candidate
            for topic in topics
            for candidate in itertools.islice(
                iterate_matching_filters(topic), MAX_FILTERS_PER_TOPIC
            )
        }
        await connection.unsubscribe_from_filters(sorted(candidates - {*self._filters}))
        await connection.wait_until_drained()
        for topic in topics:
            _add_bounded(self._cleaned_topics, topic)
            if self._matcher.matches_topic(topic):
                self._accept_topic(topic)
        while self._suspect_topics:  # the next message of each shows whether a filter remains
            topic = self._suspect_topics.pop()
            self._payload_hashes.pop(topic, None)
            self._unverified_topics.discard(topic)

    async def _try_widened_filters(
        self, connection: BrokerConnection, present: Collection[str]
    ) -> bool:
        """Return whether the broker grants them. Some brokers reject by disconnecting."""
        if self._disconnect_count >= 2:
            return False
        try:
            rejected = await self._subscribe(connection, present)
        except ConnectionLostError:
            self._disconnect_count += 1
            raise
        self._disconnect_count = 0
        return not rejected

    async def _subscribe(self, connection: BrokerConnection, present: Collection[str]) -> list[str]:
        filters = [item for item in self._filters if item not in present]
        if self.session_filters is not None:
            self.session_filters = [*dict.fromkeys(self.session_filters + self._filters)]
        granted = await connection.subscribe_to_filters(filters, self.qos)
        if downgraded := [item for item, qos in granted.items() if qos == 0 < self.qos]:
            self._log_warning(
                f"the broker grants only QoS 0 for {downgraded[0]!r}: ticks can be lost"
            )
        return [item for item, qos in granted.items() if qos is None]

    def _schedule_topic(self, topics: set[str], topic: str) -> None:
        _add_bounded(topics, topic)
        self._has_work.set()

    def _accept_topic(self, topic: str) -> None:
        self._payload_hashes.pop(topic, None)
        _add_bounded(self.accepted_topics, topic)


def _add_bounded(topics: set[str], topic: str) -> None:
    if len(topics) >= MAX_TOPICS:
        topics.clear()
    topics.add(topic)
