"""The entry point of the `streamts` command."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

import typer

from streamts.app.cli.commands import app
from streamts.app.cli.messages import format_error, log_to_stderr, print_stderr, redact_arguments
from streamts.app.cli.process import (
    EXIT_INTERRUPTED,
    discard_stdout,
    exit_immediately,
    handle_signals,
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments` and return its exit status. Print errors as one line."""
    if arguments is None:
        arguments = sys.argv[1:]
        _configure_gc(runs_user_code=arguments[:1] == ["run"])
    command = typer.main.get_command(app)
    # Importing rich would triple the run time of `streamts --help`, which has no option panels.
    command.rich_markup_mode = None  # type: ignore[attr-defined]
    values = [*arguments]  # --config appends those in its file
    try:
        with log_to_stderr(), handle_signals(lambda: exit_immediately(EXIT_INTERRUPTED)):
            arguments = arguments or ["--help"]
            return command.main(arguments, "streamts", standalone_mode=False, obj=values) or 0
    except SystemExit as error:
        if not isinstance(error.__context__, BrokenPipeError):  # typer exits on a broken pipe
            raise
        discard_stdout()
        return 0
    except Exception as error:
        if os.environ.get("STREAMTS_DEBUG"):
            raise
        is_path = isinstance(error, FileNotFoundError)
        print_stderr(f"error: {redact_arguments(format_error(error), values, is_path)}")
        return getattr(error, "exit_code", 1)


def _configure_gc(runs_user_code: bool) -> None:
    """Reduce garbage collection during imports and at exit, a quarter of a short command's time.

    The final collection is kept if `runs_user_code`, because that code may need it to close files.
    """
    gc.set_threshold(50_000)
    if not runs_user_code:
        atexit.register(gc.freeze)
