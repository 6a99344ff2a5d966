"""Optional dependencies."""

import importlib
from types import ModuleType


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an error that names `extra`, which installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"{error.name} is not installed; run: pip install 'streamts[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from error
