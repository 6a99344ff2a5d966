"""The definition of a keyed graph: its settings, and the keys or pairs that are its members."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from streamts.durations import DAY, MAX_DURATION, Duration, parse_duration
from streamts.graph.builder import GraphBuilder
from streamts.graph.engine.open_bars import MAX_OPEN_BARS, get_default_limit
from streamts.graph.memory_limit import require_memory
from streamts.operators.arguments import validate_integer

Member = str | Sequence[str]  # a key, or a pair of keys
Members = dict[str, tuple[str, ...]]  # the keys of each member, by its label
PAIR_SEPARATOR = "|"
PARTITION_INPUTS = ("first", "second")
MAX_THREADS = 64
DEFAULT_EVICT_AFTER = 30 * DAY  # longer than any market closure


class KeyedDefinition:
    """The parameters are those of `KeyedGraph`. It can be pickled, for Spark's executors."""

    def __init__(
        self,
        define: Callable[..., Mapping[str, Any]],
        settings: tuple[Any, ...],  # the arguments of `GraphBuilder`
        keys: Iterable[str] | None,
        pairs: Iterable[Sequence[str]] | None,
        threads: int,
        evict_after: Duration | None,
        max_keys: int,
        max_open_bars: int | None,
    ) -> None:
        if keys is not None and pairs is not None:
            raise ValueError("pass keys or pairs, not both")
        if isinstance(keys, str) or isinstance(pairs, str):
            raise TypeError(f"expected a list of keys or of pairs, got {keys or pairs!r}")
        self._define, self._settings = define, settings
        self.input_count = 1 if pairs is None else 2
        self.threads = validate_integer("threads", threads, 1, MAX_THREADS)
        every = GraphBuilder(*settings).every or 0
        self.evict_after = min(max(DEFAULT_EVICT_AFTER, 1000 * every), MAX_DURATION)
        if evict_after is not None:
            self.evict_after = parse_duration("evict_after", evict_after)
        self.max_keys = validate_integer("max_keys", max_keys)
        self.max_open_bars = get_default_limit(self.input_count)
        if max_open_bars is not None:
            self.max_open_bars = validate_integer("max_open_bars", max_open_bars, 8, MAX_OPEN_BARS)
        self.admits_keys = keys is None and pairs is None
        members = [*(() if keys is None else keys), *(() if pairs is None else pairs)]
        self.initial_members = self.parse_members(members)

    def create_builder(self) -> GraphBuilder:
        """Return the plain graph of one partition, whose inputs are `PARTITION_INPUTS`."""
        builder = GraphBuilder(*self._settings)
        outputs = self._define(*map(builder.add_input, PARTITION_INPUTS[: self.input_count]))
        if not isinstance(outputs, Mapping) or not outputs:
            raise TypeError(f"define must return a dict of outputs by name, got {outputs!r}")
        builder.add_outputs(outputs)
        if "key" in builder.columns:
            raise ValueError("define may return no output 'key', as that is a column already")
        return builder

    def parse_members(self, members: Iterable[Member]) -> Members:
        parsed: Members = {}
        for member in members:
            keys = (member,) if isinstance(member, str) else tuple(member)
            if not (
                len(set(keys)) == len(keys) == self.input_count
                and all(isinstance(key, str) for key in keys)
            ):
                expected = "a key" if self.input_count == 1 else "a pair of different keys"
                raise ValueError(f"expected {expected}, got {member!r}")
            if parsed.setdefault(label := PAIR_SEPARATOR.join(keys), keys) != keys:
                raise ValueError(f"two pairs would both be named {label!r}")
        return parsed

    def require_capacity(self, count: int, partition_bytes: int) -> None:
        """Raise `ValueError` if `count` partitions exceed `max_keys` or the machine's memory."""
        if count > self.max_keys:
            raise ValueError(f"that makes {count:,} keys or pairs; max_keys is {self.max_keys:,}")
        require_memory(f"{count:,} keys or pairs", count * partition_bytes)
