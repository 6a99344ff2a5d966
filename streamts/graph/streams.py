"""A stream: the handle on a series of values, with which users define a graph."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from streamts.durations import Duration, Span
from streamts.graph.notation import format_stream
from streamts.graph.rates import Rate
from streamts.operators.arguments import validate_integer
from streamts.operators.fields import Field
from streamts.operators.transforms.arithmetic import Arithmetic, Comparison, Transform
from streamts.operators.transforms.diff import Diff
from streamts.operators.transforms.hold import Hold
from streamts.operators.transforms.lag import Lag
from streamts.operators.transforms.log_return import LogReturn
from streamts.operators.transforms.where import Where

if TYPE_CHECKING:
    from streamts.graph.builder import GraphBuilder
    from streamts.graph.node import Node


def _define_aggregate(name: str, summary: str) -> Callable[[Stream], Stream]:
    def method(self: Stream) -> Stream:
        return self.builder.wiring.aggregate(self.ticks, name)

    method.__name__, method.__doc__ = name, f"Return {summary}, as a bar stream."
    return method


def _define_binary(
    operator_class: type[Arithmetic | Comparison], symbol: str, is_reflected: bool = False
) -> Callable[[Stream, Stream | float], Stream]:
    def method(self: Stream, other: Stream | float) -> Stream:
        operator = operator_class(symbol)
        return operator(other, self) if is_reflected else operator(self, other)

    return method


class Stream:
    """A value on each bar or tick, from `Graph.input`, `Graph.input_ticks` or an operator.

    Arithmetic, comparisons, ``&``, ``|`` and ``~`` return further streams. On a tick stream,
    ``ticks["size"]`` is another field of the same ticks.

    Attributes
    ----------
    operator : Operator
        The running operator that computes this stream, with its `status` and counters.

    Notes
    -----
    As an output, a tick stream gives its last value in each bar. If several events fire in one bar,
    the last is reported. On ticks, a window given as a duration is (t - window, t].

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph()
    >>> graph.output(is_rising=graph.input("a").diff() > 0)
    >>> graph.run({"time": [1, 2], "key": ["a", "a"], "value": [3, 5]})["is_rising"].to_pylist()
    [None, True]
    """

    __array_ufunc__ = None  # so that `numpy_scalar * stream` calls `__rmul__`

    def __init__(self, builder: GraphBuilder, field: Field, source: Any, rate: Rate) -> None:
        self.builder, self.field, self.rate = builder, field, rate
        self.source = source
        """A node, an input's key, a `TickColumn`, `BarEnds`, a constant, None for the clock, or
        the stream of which this is a view or an element."""
        self.node: Node | None = None
        """The node that computes this stream, if there is one."""
        self.element: int | None = None
        self.origin = self
        """The tick stream that this samples, or else itself."""
        self.filters: tuple[Stream, ...] = ()
        self.is_zero_filled = False

    @property
    def ticks(self) -> Stream:
        """The tick stream of this input, as in the `define` of a `KeyedGraph`."""
        if isinstance(self.source, str):
            return self.builder.wiring.get_ticks(self.source)
        if not self.rate.is_ticks:
            raise TypeError(
                f"{self!r} has one value per bar, and this needs a tick stream: start from "
                "graph.input_ticks(key), or use resample(every, aggregate) for slower bars"
            )
        return self

    def filter(self, condition: Stream) -> Stream:
        """Return the ticks, or the bars, at which `condition` is true.

        Parameters
        ----------
        condition : Stream
            A comparison on the same ticks. Where it is missing, the tick is left out.
        """
        filtered: Stream = Where()(condition, self, math.nan)
        filtered.filters = (*self.filters, condition)
        return filtered

    first = _define_aggregate("first", "the first value in each bar")
    last = _define_aggregate("last", "the last value in each bar")
    min = _define_aggregate("min", "the lowest value in each bar")
    max = _define_aggregate("max", "the highest value in each bar")
    sum = _define_aggregate("sum", "the sum of the values in each bar, which is 0 if it has none")
    mean = _define_aggregate("mean", "the mean of the values in each bar")
    count = _define_aggregate("count", "the number of ticks with a value in each bar")

    def resample(self, every: Duration, aggregate: str = "last") -> Stream:
        """Return a stream on a slower clock, whose bars the lags and windows after it count.

        As an output, its value is on the row that closes its bar, and null on the others.

        Parameters
        ----------
        every : duration
            The length of its bars: a multiple of the graph's.
        aggregate : {"last", "first", "min", "max", "sum", "mean", "count"}, default "last"
            How the values in each of its bars are combined.
        """
        return self.builder.wiring.resample(self.builder.convert_input(self), every, aggregate)

    def log(self) -> Stream:
        """Return the natural logarithm."""
        return Transform("log")(self)

    def exp(self) -> Stream:
        """Return the exponential."""
        return Transform("exp")(self)

    def sqrt(self) -> Stream:
        """Return the square root."""
        return Transform("sqrt")(self)

    def log_return(self, lag: Span = 1) -> Stream:
        """Return log(x[t] / x[t - lag]).

        Parameters
        ----------
        lag : int or duration, default 1
            The distance in rows.
        """
        return LogReturn(lag)(self)

    def diff(self, lag: Span = 1) -> Stream:
        """Return x[t] - x[t - lag].

        Parameters
        ----------
        lag : int or duration, default 1
            The distance in rows. The length of a season gives the seasonal difference.
        """
        return Diff(lag)(self)

    def lag(self, lag: Span = 1) -> Stream:
        """Return x[t - lag].

        Parameters
        ----------
        lag : int or duration, default 1
            The distance in rows.
        """
        return Lag(lag)(self)

    def hold(self, limit: Span | None = None) -> Stream:
        """Return the last value, forward-filled over empty bars, or over ticks that lack it.

        After `resample`, it carries the value over the graph's own bars.

        Parameters
        ----------
        limit : int or duration, optional
            The maximum number of rows to fill. By default there is none.
        """
        bars = self.builder.wiring.bars
        return Hold(limit)(self.create_view(self.field, bars) if self.rate.parent is bars else self)

    def __abs__(self) -> Stream:
        return Transform("abs")(self)

    def __neg__(self) -> Stream:
        return self * -1

    def __invert__(self) -> Stream:
        return Comparison("==")(self, 0)

    __add__, __radd__ = _define_binary(Arithmetic, "+"), _define_binary(Arithmetic, "+", True)
    __sub__, __rsub__ = _define_binary(Arithmetic, "-"), _define_binary(Arithmetic, "-", True)
    __mul__, __rmul__ = _define_binary(Arithmetic, "*"), _define_binary(Arithmetic, "*", True)
    __pow__, __rpow__ = _define_binary(Arithmetic, "**"), _define_binary(Arithmetic, "**", True)
    __truediv__ = _define_binary(Arithmetic, "/")
    __rtruediv__ = _define_binary(Arithmetic, "/", True)
    __lt__, __le__ = _define_binary(Comparison, "<"), _define_binary(Comparison, "<=")
    __gt__, __ge__ = _define_binary(Comparison, ">"), _define_binary(Comparison, ">=")
    __eq__ = _define_binary(Comparison, "==")  # type: ignore[assignment]
    __ne__ = _define_binary(Comparison, "!=")  # type: ignore[assignment]
    __and__, __or__ = _define_binary(Comparison, "&"), _define_binary(Comparison, "|")
    __hash__ = object.__hash__

    def __getitem__(self, index: int | str) -> Stream:
        """Return a field of the same ticks, or an element of a vector, such as `node.acf[1]`."""
        if isinstance(index, str):
            return self.get_field(index, is_required=True)
        width = self.field.width
        if self.field.kind != "numbers":
            raise TypeError(f"{self!r} has one number per row, so it can't be indexed or unpacked")
        element = self.create_view(Field("value"), self.rate)
        element.element = validate_integer("index", index, -width, width - 1) % width
        return element

    def __iter__(self) -> Iterator[Stream]:
        return (self[i] for i in range(self.field.width))

    def __bool__(self) -> bool:
        raise TypeError("a stream has no truth value: combine comparisons with &, | and ~")

    def __repr__(self) -> str:
        return f"<stream {format_stream(self)}>"

    def get_field(self, name: str, is_required: bool) -> Stream:
        """Return another field of the same ticks.

        Parameters
        ----------
        name : str
            The field, such as "size".
        is_required : bool
            Whether it is an error if the source can't have it. If not, it is then missing.
        """
        if (key := self.ticks.rate.key) is None:
            raise TypeError(f"{self!r} has the ticks of several keys, so it has no field {name!r}")
        stream = self.builder.wiring.get_ticks(key, name, is_required)
        return functools.reduce(Stream.filter, self.ticks.filters, stream)

    def create_view(self, field: Field, rate: Rate) -> Stream:
        """Return the same values as another `field`, or at the parent `rate`. It is internal."""
        view = Stream(self.builder, field, self, rate)
        view.node, view.filters, view.is_zero_filled = self.node, self.filters, self.is_zero_filled
        return view

    @property
    def operator(self) -> Any:
        return self.source.operator

    @property
    def root_source(self) -> Any:
        """Its `source` or, if it is a view or an element, that of the underlying stream."""
        return self.source.root_source if isinstance(self.source, Stream) else self.source
