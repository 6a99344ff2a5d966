"""Discovery of the operator classes to check."""

import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any

from streamts.operators.base import Operator
from streamts.operators.ticks import TickOperator


def create_example_operators() -> list[Operator]:
    """Create an operator from each entry in the `examples` of every operator class.

    Returns
    -------
    list of Operator
        Instances of the built-in classes and of any subclass defined so far, by class name.

    Examples
    --------
    >>> import streamts as st
    >>> [op for op in create_example_operators() if type(op) is st.Hold]
    [Hold(limit=2), Hold(limit='30s')]
    """
    for package in map(importlib.import_module, ("streamts.operators", "streamts.warp")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    classes = sorted(set(_find_example_classes(Operator)), key=lambda cls: cls.__name__)
    # `check_ticks` runs each tick operator through the operator that a graph converts to it.
    classes = [cls for cls in classes if not issubclass(cls, TickOperator)]
    return [cls(**arguments) for cls in classes for arguments in cls.examples]


def _find_example_classes(base: Any) -> Iterator[type[Operator]]:
    """Yield each descendant of `base`, unless one of its subclasses inherits its `examples`."""
    for subclass in base.__subclasses__():
        if not any(child.examples is subclass.examples for child in subclass.__subclasses__()):
            yield subclass
        yield from _find_example_classes(subclass)
