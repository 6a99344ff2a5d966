"""The rates at which streams have rows. They form two trees, in which a child selects rows.

- The graph's bars, and below them each slower clock of `resample`.
- The ticks of all keys, with a row at the end of each bar. Below them are each key's ticks, and
  below those the rows that an operator receives, and the ends of bars.

So one mechanism, a gather or a scatter by a list of rows, joins any two rates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from streamts.durations import Duration

if TYPE_CHECKING:
    from streamts.graph.streams import Stream
    from streamts.operators.base import Operator

# Empty bars are rows, not skipped, for this long where their zeros feed a node that has a window.
MAX_ZERO_FILLED_ROWS = 1_000_000


class TickColumn(NamedTuple):
    """The source of a stream that is a field of a key's ticks, or a column of all ticks."""

    key: str | None
    name: str
    is_required: bool = True  # whether a source that can't have the field is an error

    def __repr__(self) -> str:
        if self.key is None:
            return f"the ticks' {self.name}"
        return f"ticks({self.key!r})" + f"[{self.name!r}]" * (self.name != "value")


class BarEnds(NamedTuple):
    """The source of a stream that is 1 on each bar that ends a slower bar, and else missing."""

    every: Duration
    label: str

    def __repr__(self) -> str:
        return f"the end of each {self.label}"


@dataclass(eq=False)
class Rate:
    is_ticks: bool
    parent: Rate | None = None
    selector: Stream | None = None  # it has the parent's rows at which this has a value
    key: str | None = None  # or else the ticks of this key, and the ends of bars
    every: int | None = None  # the length of its bars
    bars_per_row: int = 1  # the most bars of the graph that one of its rows spans
    _children: list[Rate] = field(default_factory=list)

    def select(self, selector: Stream) -> Rate:
        """Return the rate of the rows at which `selector` has a value."""
        for child in self._children:
            if child.selector is selector:
                return child
        self._children.append(Rate(self.is_ticks, self, selector))
        return self._children[-1]

    def is_below(self, other: Rate) -> bool:
        return self.parent is not None and (self.parent is other or self.parent.is_below(other))


class NodeRates(NamedTuple):
    kernel: Rate  # the rows that its kernel receives
    result: Rate  # that of its streams
    selection: Rate | None = None  # the kernel's rows that have a result, if not all do


def compute_reach(operator: Operator, inputs: Sequence[Stream], rates: NodeRates) -> int:
    """Return the number of consecutive empty bars on which a node may still have a result."""
    reach = max((stream.node.reach for stream in inputs if stream.node), default=0)
    if not rates.result.is_ticks:
        closing_rows = rates.selection is rates.result  # a slower bar's result is on its last row
        reach += (operator.reach + closing_rows) * rates.result.bars_per_row
    is_zero_filled = any(stream.is_zero_filled for stream in inputs)
    if is_zero_filled and operator.lookback != 1 and not rates.selection:
        return max(reach, MAX_ZERO_FILLED_ROWS)
    return reach
