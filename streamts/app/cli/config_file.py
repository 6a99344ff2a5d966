"""The `--config` option: a TOML file whose keys are the defaults of a command's flags."""

import typing
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, NoReturn
lazy import difflib
lazy import tomllib

import typer

from streamts.app.cli.options import general_option

# The options whose values are `NAME=VALUE`, and which may therefore be tables.
MAPPING_OPTIONS = "url", "rest_url", "history"
# A span such as `window = 2000` is text on the command line, so an integer is valid for a string.
TOML_TYPES: dict[type, tuple[str, tuple[type, ...]]] = {
    bool: ("true or false", (bool,)),
    int: ("an integer", (int,)),
    str: ("a string", (str, int)),
    Path: ("a string", (str,)),
}


class UsageError(typer.TyperException):
    exit_code = 2


def load_config(context: typer.Context, path: Path | None) -> None:
    """Make the keys in the file `path` the defaults of the command's parameters."""
    if path is None:
        return
    try:
        with path.open("rb") as file:
            document = tomllib.load(file)
    except ValueError as error:
        _reject(path, f"invalid TOML: {error}")
    annotations = context.command.callback.__wrapped__.__annotations__  # type: ignore[union-attr]
    parameters = {p.name: p for p in context.command.params if p.name and p.name != "config"}
    defaults: dict[str, Any] = {}
    for key, value in document.items():
        if (name := key.replace("-", "_")) not in parameters:
            _reject(path, _describe_unknown_key(key, parameters))
        if name in defaults:
            _reject(path, f"the key {key!r} is specified more than once")
        if isinstance(value, dict) and name in MAPPING_OPTIONS:
            value = [*_flatten_table(path, key, value)]
        defaults[name] = _convert_value(path, key, value, annotations[name])
        # `main` redacts the addresses among these, as it does in the command line.
        context.ensure_object(list).extend(map(str, value if isinstance(value, list) else [value]))
    context.default_map = defaults


def _flatten_table(path: Path, key: str, table: dict[str, Any]) -> Iterator[str]:
    for name, value in table.items():
        yield f"{name}={_convert_item(path, f'{key}.{name}', value, Path)}"


def _convert_value(path: Path, key: str, value: Any, annotation: Any) -> Any:
    """Check `value` against `annotation`, which is `Annotated[T | None, ...]` or has no None."""
    kind = typing.get_args(annotation)[0]
    kind = typing.get_args(kind)[0] if isinstance(kind, typing.Union) else kind  # type: ignore[arg-type]
    if typing.get_origin(kind) is not list:
        return _convert_item(path, key, value, kind)
    items = value if isinstance(value, list) else [value]
    return [_convert_item(path, key, item, typing.get_args(kind)[0]) for item in items]


def _convert_item(path: Path, key: str, value: Any, kind: type) -> Any:
    description, accepted_types = TOML_TYPES[kind]
    if type(value) not in accepted_types:  # the value may be a secret, so it is not quoted
        _reject(path, f"the key {key!r} must be {description}, got {type(value).__name__}")
    return str(value) if kind is str else value


def _describe_unknown_key(key: str, names: Collection[str]) -> str:
    keys = [name.replace("_", "-") for name in names]
    if matches := difflib.get_close_matches(key.replace("_", "-"), keys, 1):
        return f"unknown key {key!r}; did you mean {matches[0]!r}?"
    return f"unknown key {key!r}; the keys are the long flags in --help"


def _reject(path: Path, message: str) -> NoReturn:
    raise UsageError(f"{path}: {message}")


ConfigPath = Annotated[
    Path | None,
    general_option(
        "FILE",
        "Read options from a TOML file. Flags override it.",
        "--config",
        callback=load_config,
        is_eager=True,
    ),
]
