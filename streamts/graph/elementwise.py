"""Element-wise functions of streams and constants that have no Python operator."""

import math
import numbers

from streamts.errors import ArgumentError
from streamts.graph.streams import Stream
from streamts.operators.transforms.arithmetic import Arithmetic, Transform
from streamts.operators.transforms.where import Where

type Operand = Stream | float


def where(condition: Operand, if_true: Operand | None, if_false: Operand | None = None) -> Stream:
    """Select `if_true` on the rows where `condition` holds, and `if_false` on the others.

    Parameters
    ----------
    condition : Stream or float
        A comparison, or any number: nonzero is true. Where it is missing, so is the result.
    if_true, if_false : Stream, float or None
        The two branches. The one that is not selected may be missing. None is always missing.

    Returns
    -------
    Stream
        The selected value.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph()
    >>> x = graph.input("a")
    >>> graph.output(rise=st.where(x.diff() > 0, x, 0))
    >>> graph.run({"time": [1, 2, 3], "key": ["a"] * 3, "value": [3, 5, 4]})["rise"].to_pylist()
    [None, 5.0, 0.0]
    """
    _require_stream("where", condition, if_true, if_false)
    return Where()(condition, *(math.nan if x is None else x for x in (if_true, if_false)))


def minimum(a: Operand, b: Operand) -> Stream:
    """Return the smaller of two values on each row.

    Parameters
    ----------
    a, b : Stream or float
        The operands, of which at least one is a stream.

    Returns
    -------
    Stream
        The minimum, which is missing where either operand is.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph()
    >>> graph.output(capped=st.minimum(graph.input("a"), 4))
    >>> graph.run({"time": [1, 2], "key": ["a", "a"], "value": [3, 5]})["capped"].to_pylist()
    [3.0, 4.0]
    """
    return _add_extremum("minimum", math.inf, a, b)


def maximum(a: Operand, b: Operand) -> Stream:
    """Return the larger of two values on each row.

    Parameters
    ----------
    a, b : Stream or float
        The operands, of which at least one is a stream.

    Returns
    -------
    Stream
        The maximum, which is missing where either operand is.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph()
    >>> graph.output(gain=st.maximum(graph.input("a"), 0))
    >>> graph.run({"time": [1, 2], "key": ["a", "a"], "value": [-3, 5]})["gain"].to_pylist()
    [0.0, 5.0]
    """
    return _add_extremum("maximum", -math.inf, a, b)


def clip(x: Operand, lower: Operand | None = None, upper: Operand | None = None) -> Stream:
    """Limit `x` to the range from `lower` to `upper`.

    Parameters
    ----------
    x : Stream or float
        The values.
    lower, upper : Stream or float, optional
        The bounds. On a row where streams give `lower` > `upper`, the result is `upper`.

    Returns
    -------
    Stream
        The clipped value, which is missing where `x` or a bound is.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph()
    >>> graph.output(z=st.clip(graph.input("a"), -3, 3))
    >>> graph.run({"time": [1, 2, 3], "key": ["a"] * 3, "value": [-7, 1, 4]})["z"].to_pylist()
    [-3.0, 1.0, 3.0]
    """
    _require_stream("clip", x, lower, upper)
    lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
    if isinstance(lower, numbers.Real) and isinstance(x, numbers.Real):
        return minimum(max(float(x), float(lower)), upper)
    if isinstance(lower, numbers.Real) and isinstance(upper, numbers.Real) and not lower <= upper:
        raise ArgumentError("upper", f"at least lower, {lower!r}", upper)
    return minimum(maximum(x, lower), upper)


def sign(x: Stream) -> Stream:
    """Return -1 where `x` is negative, 0 where it is zero, and 1 where it is positive.

    Parameters
    ----------
    x : Stream
        The values.

    Returns
    -------
    Stream
        The sign, which is missing where `x` is.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph()
    >>> graph.output(side=st.sign(graph.input("a")))
    >>> graph.run({"time": [1, 2, 3], "key": ["a"] * 3, "value": [-7, 0, 4]})["side"].to_pylist()
    [-1.0, 0.0, 1.0]
    """
    _require_stream("sign", x)
    return Transform("sign")(x)


def _add_extremum(formula: str, identity: float, a: Operand, b: Operand) -> Stream:
    """Add the node, unless an operand is `identity`: a kernel would see an infinity as missing."""
    _require_stream(formula, a, b)
    for stream, other in (a, b), (b, a):
        if isinstance(stream, Stream) and isinstance(other, numbers.Real) and other == identity:
            return stream
    return Arithmetic(formula)(a, b)


def _require_stream(function_name: str, *operands: object) -> None:
    if not any(hasattr(operand, "builder") for operand in operands):
        type_names = ", ".join(type(operand).__name__ for operand in operands)
        raise TypeError(
            f"{function_name} takes at least one stream, such as graph.input(key), got "
            f"{type_names}; for numbers and arrays use numpy.{function_name}"
        )
