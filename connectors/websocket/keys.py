"""The mapping from a feed's symbols to the user's keys and their integer indices."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamts.connectors.fields import parse_key
from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_integer

type Symbols = str | Iterable[str] | Mapping[str, str]
"""One symbol, several, or a mapping from the user's key to the feed's symbol."""
IGNORED_KEY = -1  # the index of a symbol that the user did not select


def normalize_symbols(name: str, symbols: Symbols) -> dict[str, str]:
    """Validate the argument `name`, and return `symbols` as a mapping from key to symbol."""
    keys = [symbols] if isinstance(symbols, str) else list(symbols)
    mapping = dict(symbols) if isinstance(symbols, Mapping) else {key: key for key in keys}
    strings = [*mapping, *mapping.values()]
    if not mapping or not all(isinstance(string, str) and string for string in strings):
        raise ArgumentError(name, "one or more non-empty strings", symbols)
    if len({*mapping.values()}) < len(keys):
        raise ArgumentError(name, "unique", symbols)
    return mapping


class SymbolTable(dict[Any, int]):
    """Maps each symbol to a key index.

    With `symbols_by_key` the table is fixed. Otherwise a lookup adds its symbol, up to `max_keys`.
    A symbol has one key for each of `suffixes`, at consecutive indices, and maps to the first.
    """

    def __init__(
        self,
        symbols_by_key: Mapping[str, str] | None,
        max_keys: int,
        suffixes: Sequence[str] = ("",),
    ) -> None:
        self._suffixes = suffixes
        self.key_names: list[str] = []
        self.is_fixed, self._max_keys = False, validate_integer("max_keys", max_keys)
        self._key_indices: dict[str, int] = {}
        for key, symbol in (symbols_by_key or {}).items():
            self._add_symbol(key, symbol)
        self.is_fixed = symbols_by_key is not None

    def __missing__(self, symbol: str) -> int:
        return IGNORED_KEY if self.is_fixed else self._add_symbol(parse_key(symbol), symbol)

    def get_key_index(self, symbol: Any) -> int:
        """Return the index for `symbol`, a JSON value. Raise `ValueError` if it is invalid."""
        return self[symbol if type(symbol) is str else parse_key(symbol)]

    def select_symbols(self, symbols_by_key: Mapping[str, str]) -> None:
        """Replace the symbols of a fixed table. A key keeps its index, even while it is absent."""
        self.clear()
        for key, symbol in symbols_by_key.items():
            index = self._key_indices.get(key)
            self[symbol] = self._add_symbol(key, symbol) if index is None else index

    def require_capacity(self, keys: Iterable[str]) -> None:
        """Raise `ValueError` if adding `keys` would exceed `max_keys`."""
        if len(self._key_indices.keys() | keys) > self._max_keys:
            raise ValueError(f"there are more keys than max_keys={self._max_keys:,}")

    def resolve_key(self, key: str) -> int | None:
        """Return the index of `key`, adding it if necessary, or None if it is not selected."""
        if self.is_fixed:
            return self._key_indices.get(key)
        suffixes = [suffix for suffix in self._suffixes if key.endswith(suffix)]
        if (suffix := max(suffixes, key=len, default=None)) is None:
            return None
        return self[key.removesuffix(suffix)] + self._suffixes.index(suffix)

    def _add_symbol(self, key: str, symbol: str) -> int:
        if (index := len(self.key_names)) + len(self._suffixes) > self._max_keys:
            raise ValueError(f"there are more keys than max_keys={self._max_keys:,}")
        for suffix in self._suffixes:
            name = (key + suffix).encode().decode()  # raises for a lone surrogate
            self._key_indices.setdefault(name, len(self.key_names))
            self.key_names.append(name)
        self[symbol] = index
        return index
