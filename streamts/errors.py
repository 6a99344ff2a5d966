"""The exception hierarchy. Each class also derives from the matching built-in exception."""


class StreamtsError(Exception):
    """Base class of every exception class that streamts defines.

    Examples
    --------
    >>> import streamts as st
    >>> try:
    ...     st.RollingMean(window=0)
    ... except st.StreamtsError as error:
    ...     print(error)
    window must be an integer from 1 to 10,000,000, got 0
    """


class ArgumentError(StreamtsError, ValueError):
    """An argument has an invalid value.

    Parameters
    ----------
    parameter : str
        The name of the parameter.
    expected : str
        A description of its valid values.
    value : object
        The value that was passed.

    Examples
    --------
    >>> error = ArgumentError("max_lag", "positive", -1)
    >>> str(error), error.format_message("--max-lag")
    ('max_lag must be positive, got -1', '--max-lag must be positive, got -1')
    """

    def __init__(self, parameter: str, expected: str, value: object) -> None:
        super().__init__(parameter, expected, value)
        self.parameter, self.expected, self.value = parameter, expected, value

    def __str__(self) -> str:
        return self.format_message(self.parameter)

    def format_message(self, name: str) -> str:
        """Return the message with `name`, such as a command-line flag, for the parameter."""
        return f"{name} must be {self.expected}, got {self.value!r}"


class ClockRequiredError(ArgumentError):
    """An operator has a duration argument, but no bar length that converts it to rows."""


class SnapshotError(StreamtsError, ValueError):
    """Stored state is corrupt, has a newer format, or belongs to another operator or graph.

    Examples
    --------
    >>> import streamts as st
    >>> st.RollingMean(window=5).restore(b"text")
    Traceback (most recent call last):
    streamts.errors.SnapshotError: the data is not a streamts snapshot
    """


class GraphStateError(StreamtsError, RuntimeError):
    """A call is not valid in the current state of the graph, as `push` is after `close`.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph()
    >>> graph.output(a=graph.input("a"))
    >>> _ = graph.close()
    >>> graph.push("a", 0, 1.0)
    Traceback (most recent call last):
    streamts.errors.GraphStateError: the graph is closed: build another, or restore a snapshot
    """
