"""Errors of the file readers. Each message is one line, and names the option that resolves it."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from streamts.errors import StreamtsError

MAX_CELL_LENGTH = 60  # characters of a cell that a message shows
MAX_LISTED_NAMES = 12


class ReadError(StreamtsError, ValueError):
    """A file or frame is ambiguous or malformed, or a read option is invalid.

    Parameters
    ----------
    problem : str
        A description of the error.
    option : str or None, default None
        The keyword argument of `File` that resolves the error, if there is one.
    choices : sequence, default ()
        Suggested values for `option`.

    Attributes
    ----------
    problem, option, choices
        The arguments, with `choices` as a tuple.
    source : str
        The path of the input, "the frame", or "" if the error concerns no particular input.

    Examples
    --------
    >>> error = ReadError("the date is ambiguous", "date_order", ["dmy", "mdy"])
    >>> print(error)
    the date is ambiguous; pass date_order='dmy' or date_order='mdy'
    >>> print(error.with_flags())
    the date is ambiguous; pass --date-order dmy or --date-order mdy
    """

    def __init__(
        self, problem: str, option: str | None = None, choices: Sequence[object] = ()
    ) -> None:
        super().__init__(problem, option, choices)
        self.problem, self.option, self.choices = problem, option, tuple(choices)
        self.source = ""

    def __str__(self) -> str:
        return self._format_message(lambda value: f"{self.option}={value!r}", f"{self.option}=")

    def with_flags(self) -> str:
        """Format the message for a command line.

        Returns
        -------
        str
            The message, with flags such as `--date-order dmy` in place of `date_order="dmy"`.
        """
        flag = (self.option or "").replace("_", "-")

        def format_choice(value: object) -> str:
            if isinstance(value, bool):
                return f"--{flag}" if value else f"--no-{flag}"
            items = value if isinstance(value, list) else [value]
            return " ".join(f"--{flag} {shlex.quote(str(item))}" for item in items)

        return self._format_message(format_choice, f"--{flag}")

    def _format_message(self, format_choice: Callable[[object], str], option_label: str) -> str:
        suggestion = " or ".join(map(format_choice, self.choices)) or option_label
        prefix = f"{self.source}: " if self.source else ""
        message = prefix + self.problem + (f"; pass {suggestion}" if self.option else "")
        return "".join(char if char.isprintable() else " " for char in message)


class NoRowsError(ReadError):
    """A file is empty, or has only a header."""


class CellError(StreamtsError):
    """A parser rejected the cell at index `row` of a block.

    The caller, which knows the line number and the column name, converts it to a `ReadError`.
    """

    def __init__(self, row: int, problem: str, option: str | None, *choices: object) -> None:
        self.row, self.problem, self.option, self.choices = row, problem, option, choices


@contextmanager
def label_errors(source: str) -> Iterator[None]:
    """Prepend `source` to the source of any `ReadError` that is raised in the context."""
    try:
        yield
    except ReadError as error:
        error.source = ": ".join(filter(None, [source, error.source]))
        raise


def quote_cell(cell: object) -> str:
    """Quote `cell` for a message, truncated to `MAX_CELL_LENGTH` characters."""
    text = "" if cell is None else str(cell)
    return repr(text if len(text) <= MAX_CELL_LENGTH else text[:MAX_CELL_LENGTH] + "...")


def format_names(names: Sequence[str]) -> str:
    """Format the first `MAX_LISTED_NAMES` of `names` for a message, and count the rest."""
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(quote_cell, names[:MAX_LISTED_NAMES])) + suffix
