"""The interface of a source whose subscriptions can change during a run."""

import abc
from collections.abc import Callable
from typing import Any

from streamts.runtime.protocols import Source


class SubscribableSource(Source):
    """A source that follows `KeyedGraph.add` and `remove`. Its `position` holds its changes."""

    change_listener: Callable[[], None] | None = None
    """Set by a run. The source calls it in the event loop when its subscriptions have changed."""
    has_unknown_keys = False
    """Whether it may yield keys for which `has_subscription` is False."""

    @abc.abstractmethod
    async def subscribe(self, symbols: Any, /) -> None:
        """Add `symbols`, unless they are present. Raise `OSError` if the server rejects any."""

    @abc.abstractmethod
    async def unsubscribe(self, symbols: Any, /) -> None:
        """Remove `symbols`, if they are present."""

    @abc.abstractmethod
    def has_subscription(self, key: str) -> bool:
        """Return whether a current subscription yields the ticks of `key`.

        Parameters
        ----------
        key : str
            The key of a member of the graph.
        """

    @abc.abstractmethod
    def can_subscribe(self, key: str) -> bool:
        """Return whether `subscribe([key])` may yield the ticks of `key`.

        Parameters
        ----------
        key : str
            The key of a member of the graph.
        """

    def _notify_change(self) -> None:
        if self.change_listener is not None:
            self.change_listener()
