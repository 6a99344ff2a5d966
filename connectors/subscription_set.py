"""The symbols or topics that a source subscribes to, and their changes since its construction."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import msgspec

from streamts.connectors.polling import wait_until

CONFIRMATION_TIMEOUT = 10.0  # seconds for which `subscribe` and `unsubscribe` wait for the server


class _StoredChanges(msgspec.Struct):
    added: dict[str, str]
    removed: list[str]
    pending: list[str]


class SubscriptionSet:
    """A mapping from key to symbol. It calls `listener` after each change.

    An added symbol is pending until the server confirms it. Pending symbols are requested
    separately, so that an invalid one is removed without affecting the others.
    """

    def __init__(self, symbols: Mapping[str, str], listener: Callable[[], None]) -> None:
        self._initial, self._listener = dict(symbols), listener
        self.symbols = dict(symbols)
        self.pending: set[str] = set()
        self.position: dict[str, Any] | None = None
        """The differences from the initial symbols as plain data, or None if there are none."""
        self._changed_keys: set[str] = set()  # they take precedence over a restored position
        self._rejection_maps: list[dict[str, str]] = []  # one for each waiting caller

    def get_confirmed(self) -> list[str]:
        return [symbol for symbol in self.symbols.values() if symbol not in self.pending]

    def get_pending(self) -> list[str]:
        return [symbol for symbol in self.symbols.values() if symbol in self.pending]

    def add_symbols(self, symbols: Mapping[str, str]) -> None:
        self._changed_keys |= symbols.keys()
        if new := {key: symbol for key, symbol in symbols.items() if key not in self.symbols}:
            self.pending.update(new.values())
            self.symbols = self.symbols | new  # replaced, because other threads read it
            self._publish_change()

    def remove_keys(self, keys: Collection[str]) -> None:
        self._changed_keys.update(keys)
        self._discard_symbols({self.symbols[key] for key in keys if key in self.symbols})

    def confirm_symbols(self, symbols: Iterable[str]) -> None:
        if confirmed := self.pending.intersection(symbols):
            self.pending -= confirmed
            self._publish_change()

    def reject_symbols(self, symbols: Collection[str], reason: str) -> None:
        for rejections in self._rejection_maps:
            rejections |= dict.fromkeys(symbols, reason)
        self._discard_symbols({*symbols})

    async def wait_for_response(
        self, symbols: Collection[str], is_running: Callable[[], bool]
    ) -> dict[str, str]:
        """Wait while any of `symbols` is pending. Return the reason for each rejected one."""
        self._rejection_maps.append(rejections := dict[str, str]())
        try:
            await wait_until(
                lambda: self.pending.isdisjoint(symbols) or not is_running(), CONFIRMATION_TIMEOUT
            )
        finally:
            self._rejection_maps = [item for item in self._rejection_maps if item is not rejections]
        return {symbol: rejections[symbol] for symbol in symbols if symbol in rejections}

    def restore_position(self, position: Any, *, is_confirmed: bool) -> None:
        """Apply stored changes. Unless `is_confirmed`, every added symbol is pending again."""
        saved = msgspec.convert(position, _StoredChanges)
        removed = {*saved.removed} - self._changed_keys
        symbols = {key: symbol for key, symbol in self.symbols.items() if key not in removed}
        excluded_keys, present = self._changed_keys | symbols.keys(), {*symbols.values()}
        added = {
            key: symbol
            for key, symbol in saved.added.items()
            if key not in excluded_keys and symbol not in present
        }
        self.symbols = symbols | added
        self.pending.update(added.values())
        if is_confirmed:
            self.pending -= {*saved.added.values()} - {*saved.pending}
        self._publish_change()

    def _discard_symbols(self, symbols: set[str]) -> None:
        if symbols:
            self.symbols = {key: item for key, item in self.symbols.items() if item not in symbols}
            self.pending -= symbols
            self._publish_change()

    def _publish_change(self) -> None:
        initial, symbols = self._initial, self.symbols
        added = {key: symbol for key, symbol in symbols.items() if initial.get(key) != symbol}
        removed = [key for key, symbol in initial.items() if symbols.get(key) != symbol]
        changes = _StoredChanges(added, removed, self.get_pending())
        self.position = msgspec.to_builtins(changes) if added or removed else None
        self._listener()
