"""The part of the MQTT source that changes its topics while it runs."""

from collections.abc import Sequence

from streamts.connectors.mqtt.broker import is_mqtt_string
from streamts.connectors.mqtt.filters import validate_filters
from streamts.connectors.mqtt.messages import DecodedMessage
from streamts.connectors.mqtt.subscriptions import Subscriptions
from streamts.connectors.polling import wait_until
from streamts.connectors.subscription_set import CONFIRMATION_TIMEOUT, SubscriptionSet
from streamts.connectors.tick_queue import TickQueue
from streamts.runtime.subscribable_source import SubscribableSource


class TopicSource(SubscribableSource):
    _subscriptions: Subscriptions
    _queue: TickQueue[DecodedMessage]
    _is_iterating: bool

    def __init__(self, name: str, topics: str | Sequence[str], has_topic_keys: bool) -> None:
        """`has_topic_keys` is whether the key of each tick is its topic."""
        super().__init__(name)
        self._topics = SubscriptionSet(_map_filters(topics), self._apply_change)
        self.has_unknown_keys = not has_topic_keys

    @property
    def topics(self) -> list[str]:
        """The subscribed topic filters."""
        return [*self._topics.symbols]

    async def subscribe(self, topics: str | Sequence[str]) -> None:
        """Add topic filters, unless they are present, and wait up to 10 s for the confirmation.

        Parameters
        ----------
        topics : str or sequence of str
            As for the constructor.

        Raises
        ------
        PermissionError
            If the broker rejects a filter. The others stay subscribed.
        """
        self._topics.add_symbols(added := _map_filters(topics))
        if rejections := await self._topics.wait_for_response(added, lambda: self._is_iterating):
            raise PermissionError(f"{self.name}: {'; '.join(rejections.values())}")

    async def unsubscribe(self, topics: str | Sequence[str]) -> None:
        """Remove topic filters, if they are present.

        Parameters
        ----------
        topics : str or sequence of str
            Filters as they were subscribed. A topic that another filter matches continues.
        """
        self._topics.remove_keys(validate_filters(topics))
        await wait_until(lambda: not self._subscriptions.is_updating, CONFIRMATION_TIMEOUT)

    def has_subscription(self, key: str) -> bool:
        return self.can_subscribe(key) and self._subscriptions.matches_topic(key)

    def can_subscribe(self, key: str) -> bool:
        return not self.has_unknown_keys and is_mqtt_string(key) and not {"+", "#"} & {*key}

    def _apply_change(self) -> None:
        self._subscriptions.notify_change()
        for message in () if self.has_unknown_keys else self._queue.iterate_chunks():
            message.ticks[:] = [tick for tick in message.ticks if self.has_subscription(tick[1])]
        self._notify_change()


def _map_filters(topics: str | Sequence[str]) -> dict[str, str]:
    return {topic: topic for topic in validate_filters(topics)}
