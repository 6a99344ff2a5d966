"""What an operator's class declares: its parameters, kernel and state, and their layout."""

import abc
import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

from streamts.durations import Span, is_duration, parse_duration
from streamts.errors import ClockRequiredError
from streamts.kernels.arrays import Matrix
from streamts.operators.arguments import MAX_ROWS, convert_to_rows
from streamts.operators.cached_property import prepare_instance_dict
from streamts.operators.driver import State
from streamts.operators.fields import Field, get_signature
from streamts.operators.formatting import format_operator
from streamts.operators.guard import Guard


class TickRows(enum.Enum):
    """The rows that an operator receives from a tick stream."""

    COMPLETE = enum.auto()  # the ticks at which every input has a value
    ALL = enum.auto()  # every tick of the key
    WITH_BAR_ENDS = (
        enum.auto()
    )  # also a row at the end of each bar, on which all inputs are missing


@dataclass_transform(eq_default=False)
class OperatorDefinition(abc.ABC):
    """The base class of `Operator`, which adds the methods that run the kernel."""

    kernel: ClassVar[Callable[..., int]]

    examples: ClassVar[tuple[dict[str, Any], ...]] = ()
    """The arguments with which `streamts.checks` tests this operator."""
    example_rows: ClassVar[int] = 400
    """The minimum number of rows that the checks use."""
    level_free: ClassVar[tuple[str, ...]] = ()
    """The fields that are invariant to adding a constant to the inputs."""
    scale_free: ClassVar[tuple[str, ...]] = ()
    """The fields that are invariant to scaling the inputs."""
    clock_inputs: ClassVar[int] = 0
    """The number of leading inputs that a graph supplies: see `streamts.operators.ticks`."""
    merges_keys: ClassVar[bool] = False
    """Whether its inputs may be ticks of different keys, each missing on the others' rows."""
    fills_missing: ClassVar[bool] = False
    """Whether it has a value on rows where its input has none, such as filtered ticks."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(cls, eq=False, repr=False)

    def __post_init__(self, every: int | None = None) -> None:
        prepare_instance_dict(self, "update")
        self.every = every
        """The length of a row in nanoseconds, in a graph with bars."""
        try:
            self.state  # noqa: B018 (building it validates the arguments)
        except ClockRequiredError as error:
            if every is not None:
                raise
            self._clock_error_args = error.args
        self._guard = Guard(type(self).__name__)

    if not TYPE_CHECKING:  # type checkers would accept the assignment of any attribute

        def __setattr__(self, name: str, value: Any) -> None:
            self._require_mutable(name)
            super().__setattr__(name, value)

        def __delattr__(self, name: str) -> None:
            self._require_mutable(name)
            super().__delattr__(name)

    # Declared by subclasses

    @abc.abstractmethod
    def new_state(self) -> State:
        """Validate the arguments, and return the initial state."""

    def recent(self) -> Matrix | None:
        """Return the inputs, as [input, row], whose replay rebuilds the fields not `Saved`."""
        return None

    def width(self, field: str) -> int:
        """Return the vector length of a `Numbers` field."""
        raise TypeError(f"{type(self).__name__} must define width() for its field {field!r}")

    @property
    def extra_inputs(self) -> int:
        """The number of columns in the kernel's `Matrix` input."""
        raise TypeError(f"{type(self).__name__} must define extra_inputs for its Matrix input")

    @property
    def counts_rows(self) -> bool:
        """Whether the kernel receives missing rows, with NaN for each missing value."""
        return False

    @property
    def memory(self) -> int:
        """With `counts_rows`: how many consecutive missing rows can change more than `state.rows`.

        A pending event must fire on the first of them.
        """
        return 1

    @property
    def reach(self) -> int:
        """The number of consecutive missing rows on which the result may still be defined."""
        return 0

    @property
    def lookback(self) -> int | None:
        """The number of latest rows that a result depends on, or None if it is unbounded."""
        return None

    @property
    def tick_rows(self) -> TickRows:
        """The rows that it receives from a tick stream."""
        return TickRows.COMPLETE

    def for_ticks(self, every: int | None) -> Any:
        """Return the operator that runs on tick streams, in bars of `every` nanoseconds.

        By default it is this one, whose windows then count ticks and can't be durations.
        """
        return self

    def example_inputs(self, prices: Matrix) -> Matrix:
        """Return inputs for the checks, made from simulated `prices` as [input, row]."""
        return prices

    def rows_in(self, name: str, span: Span, minimum: int = 1, maximum: int = MAX_ROWS) -> int:
        """Convert the argument `name`, a row count or a duration, to a row count."""
        if self.every is None and is_duration(span):
            parse_duration(name, span, minimum=0)  # an invalid duration has its own error
            expected = "a number of rows, because a duration needs a Graph(every=...)"
            raise ClockRequiredError(name, expected, span)
        return convert_to_rows(name, span, self.every or 1, minimum, maximum)

    # Derived from the declarations

    @functools.cached_property
    def state(self) -> Any:
        if "_clock_error_args" in vars(self):
            raise ClockRequiredError(*self._clock_error_args)
        return self.new_state()

    @functools.cached_property
    def result_type(self) -> Any:
        """The named tuple of fields, or None if the result is a single field."""
        return get_signature(type(self).kernel).result_type

    @functools.cached_property
    def fields(self) -> list[Field]:
        return [
            Field(name, kind, self.width(name) if kind == "numbers" else 1)
            for name, kind in get_signature(type(self).kernel).fields.items()
        ]

    @functools.cached_property
    def input_widths(self) -> list[int]:
        inputs = get_signature(type(self).kernel).inputs
        return [1 if array.ndim == 1 else self.extra_inputs for array in inputs]

    @functools.cached_property
    def arity(self) -> int:
        return sum(self.input_widths)

    @property
    def has_events(self) -> bool:
        return any(field.is_event for field in self.fields)

    def get_arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    def require_inputs(self, count: int) -> None:
        if count != self.arity:
            raise TypeError(f"{self!r} takes {self.arity} input(s), got {count}")

    def __repr__(self) -> str:
        return format_operator(self)

    def _require_mutable(self, name: str) -> None:
        if "_guard" in vars(self) and name in ("every", "state", *self.get_arguments()):
            raise dataclasses.FrozenInstanceError(
                f"{name} can't change after construction: create another {type(self).__name__}"
            )
