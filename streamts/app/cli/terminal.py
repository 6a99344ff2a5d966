"""The rich console, tables and progress bar, configured never to parse user text as markup."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from streamts.app.cli.messages import escape_control_characters


def create_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    # The terminal's encoding may lack the block and arrow characters of the charts.
    stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def build_text(content: object, style: str = "") -> Text:
    return Text(escape_control_characters(content), style, no_wrap=True, overflow="ellipsis")


def build_table(
    headings: Iterable[str], rows: Iterable[Iterable[Any]], left_aligned_count: int = 1
) -> Table:
    """Build a table in which all but the first `left_aligned_count` columns are right-aligned."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, heading in enumerate(headings):
        table.add_column(
            build_text(heading), justify="left" if index < left_aligned_count else "right"
        )
    for cells in rows:
        table.add_row(*(cell if isinstance(cell, Text) else build_text(cell) for cell in cells))
    return table


@contextlib.contextmanager
def show_progress(label: str, is_enabled: bool = True) -> Iterator[Callable[[float], None]]:
    """Show a progress bar if stderr is a terminal. Yield a callback for the completed fraction."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=create_console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not (is_enabled and sys.stderr.isatty()),
    ) as progress:
        task = progress.add_task(escape_control_characters(label), total=1)
        yield lambda fraction: progress.update(task, completed=fraction)
