"""The `run` command: run a graph that is defined in a user's Python file."""

import contextlib
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streamts.app.cli import sources
from streamts.app.cli.compile_listener import announce_compilation
from streamts.app.cli.files import open_paths
from streamts.app.cli.options import FeedOptions, ReadFlags, ServiceOptions
from streamts.app.cli.session import CommandSession
from streamts.app.cli.symbol_timeout import SymbolTimeout
from streamts.app.cli.views.view import TerminalView
from streamts.connectors.files import ReadError
from streamts.graph.base import get_executor
from streamts.runtime.merged_source import is_finite
from streamts.runtime.runnable_graph import RunnableGraph
from streamts.runtime.sources import as_list

MODULE_NAME = "__streamts_app__"


@announce_compilation()
def run_app(
    path: Path,
    arguments: Sequence[str],
    feed_options: FeedOptions,
    read_options: ReadFlags,
    service_options: ServiceOptions,
) -> None:
    path.stat()  # raises FileNotFoundError if `path` does not exist
    is_live = bool(arguments) and sources.is_live(arguments[0])
    if not is_live:
        description = "files" if arguments else f"the sources in {path}"
        sources.validate_feed_options(feed_options, (), description)
    namespace = _execute_module(path)
    graph: Any = _find_graph(path, namespace)
    symbols = _get_input_keys(graph)
    inputs: list[Any]
    if is_live:
        keys = sources.get_symbols(arguments) or symbols
        inputs = sources.create_live_sources(
            arguments[0], keys, feed_options, read_options, service_options.history
        )
    elif arguments:
        sources.require_path(arguments[0])
        inputs = open_paths([Path(argument) for argument in arguments], read_options)
    elif not (inputs := as_list(namespace.get("sources", namespace.get("source")))):
        raise ValueError(f"{path} defines no `sources`; define them, or pass a SOURCE argument")
    history = sources.open_history(service_options.history, symbols, read_options, is_live)
    input_paths = [_get_source_path(source) for source in [*inputs, *history]]
    session = CommandSession(service_options, [path, *filter(None, input_paths)])
    session.sinks += as_list(namespace.get("sinks"))
    timeout = None if all(map(is_finite, inputs)) else 0
    symbol_timeout = SymbolTimeout(symbols, timeout, min_active_count=1)
    session.run_graph(graph, inputs, TerminalView(path.name, graph.every, symbol_timeout), history)


def _execute_module(path: Path) -> dict[str, Any]:
    """Execute `path` as a script, but with `__name__` set to `MODULE_NAME`. Return its globals."""
    loader = importlib.machinery.SourceFileLoader(MODULE_NAME, str(path))
    spec = importlib.machinery.ModuleSpec(MODULE_NAME, loader, origin=str(path.absolute()))
    spec.has_location = True  # sets the module's __file__
    module = sys.modules[MODULE_NAME] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return vars(module)


def _find_graph(path: Path, namespace: dict[str, Any]) -> RunnableGraph:
    graphs = {name: value for name, value in namespace.items() if isinstance(value, RunnableGraph)}
    if "graph" not in graphs and len(graphs) != 1:
        raise ValueError(f"{path} must define `graph`, a streamts.Graph or KeyedGraph")
    return graphs.get("graph") or next(iter(graphs.values()))


def _get_input_keys(graph: Any) -> list[str]:
    """Return the input keys of `graph`, or an empty list if it accepts any key."""
    executor = get_executor(graph)
    member_keys = (key for keys in executor.initial_members.values() for key in keys)
    return list(executor.input_keys or dict.fromkeys(member_keys))


def _get_source_path(source: Any) -> Path | None:
    return Path(source) if isinstance(source, str | Path) else getattr(source, "path", None)


@contextlib.contextmanager
def add_line_to_errors(path: Path) -> Iterator[None]:
    """Prefix an error that the code in `path` raises with its line number."""
    try:
        yield
    except Exception as error:
        if (line := _find_error_line(path, error)) is None or isinstance(error, ReadError):
            raise
        message = error.msg if isinstance(error, SyntaxError) else error
        raise RuntimeError(f"{path}, line {line}: {type(error).__name__}: {message}") from error


def _find_error_line(path: Path, error: BaseException) -> int | None:
    """Return the line number of the innermost frame of `error` in `path`, if there is one."""
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return error.lineno
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno for frame in reversed(frames) if frame.filename == str(path)), None)
