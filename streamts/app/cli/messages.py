"""Status lines, log records and errors on stderr."""

import contextlib
import errno
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence

import typer

from streamts.errors import ArgumentError
lazy from streamts.connectors.files import ReadError
lazy from streamts.connectors.redact import redact_path_or_url

logger = logging.getLogger("streamts")

# The flag that supplies each library parameter.
FLAGS_BY_PARAMETER = {
    "band": "--band",
    "calendar": "--calendar",
    "clock": "--clock",
    "every": "--every",
    "false_alarm_every": "--false-alarm-every",
    "history": "--history",
    "idle_after": "--idle-after",
    "last": "--last",
    "lateness": "--lateness",
    "market": "--market",
    "max_lag": "--max-lag",
    "offset": "--offset",
    "record_max_age": "--record-max-age",
    "record_max_size": "--record-max-size",
    "rest_url": "--rest-url",
    "speed": "--speed",
    "time_unit": "--unit",
    "tz": "--tz",
    "unit": "--unit",
    "wait": "--wait",
    "warm_up_timeout": "--warm-up-timeout",
    "window": "--window",
}
# A scheme, credentials, a port or a query distinguishes an address from a symbol such as BRK.B/USD.
ADDRESS_MARKER = re.compile(r"://|:.*@|:\d+/|\?.*=")
EXPECTED_ERRORS = ValueError, OSError, RuntimeError, ImportError


def escape_control_characters(value: object) -> str:
    r"""Return `str(value)` with non-printable characters replaced by backslash escapes.

    >>> print(escape_control_characters("a\x1b[2J\nb"))
    a\x1b[2J\nb
    """
    if (text := str(value)).isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_stderr(text: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        print(escape_control_characters(text), file=sys.stderr, flush=True)


def format_error(error: Exception) -> str:
    """Return a one-line message for `error` that names flags instead of library parameters."""
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, typer.Abort):  # typer converts EOFError to Abort
        return f"the input is truncated: {error.__cause__}"
    if isinstance(error, ArgumentError):
        return error.format_message(FLAGS_BY_PARAMETER.get(error.parameter, error.parameter))
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror.lower()}"
    if isinstance(error, ReadError):
        return error.with_flags()
    if isinstance(error, EXPECTED_ERRORS):
        return str(error)
    return f"{type(error).__name__}: {error} (set STREAMTS_DEBUG=1 for the traceback)"


def redact_arguments(message: str, arguments: Sequence[str], is_path: bool = False) -> str:
    """Redact each address in `arguments` where `message` quotes it, as passed or as a path.

    If `message` is about a path, it quotes no symbol, so an address needs no `ADDRESS_MARKER`.

    >>> redact_arguments("cannot read wss:/a.com/ws?key=1", ["--history=x=wss://a.com/ws?key=1"])
    'cannot read wss://a.com'
    """
    for argument in arguments:
        value = re.sub(r"^(-o|--[\w-]+=)?([\w.-]+=)?", "", argument)
        has_missing_parent = is_path and not os.path.exists(os.path.dirname(value) or ".")
        if has_missing_parent or (ADDRESS_MARKER.search(value) and not os.path.exists(value)):
            forms = "|".join(map(re.escape, (value, os.path.normpath(value))))
            message = redact_path_or_url(value).join(re.split(forms, message))
    return message


@contextlib.contextmanager
def translate_bind_error(flag: str, port: int) -> Iterator[None]:
    """Re-raise an OSError from binding `port` with a message that names its `flag`."""
    try:
        yield
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be bound ({error})"
        message = f"port {port} {reason}; pass {flag} with another port, or 0 for a free one"
        raise OSError(message) from error


class StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "event", None) == "run_failed":
            return  # the exception is also raised, and `main` prints it
        text = record.getMessage()
        print_stderr(f"warning: {text}" if record.levelno >= logging.WARNING else text)


@contextlib.contextmanager
def log_to_stderr() -> Iterator[None]:
    handler, previous_level = StderrHandler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


@contextlib.contextmanager
def override_sparse_input_advice(advice: str) -> Iterator[None]:
    """Log the "sparse_inputs" warning as its diagnosis followed by `advice`."""

    def replace_advice(record: logging.LogRecord) -> bool:
        if getattr(record, "event", None) == "sparse_inputs":
            diagnosis = vars(record)["diagnosis"].removesuffix(".")
            record.msg, record.args = "%s. %s", (diagnosis, advice)
        return True

    logger.addFilter(replace_advice)
    try:
        yield
    finally:
        logger.removeFilter(replace_advice)
