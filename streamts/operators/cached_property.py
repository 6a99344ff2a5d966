"""Like `functools.cached_property`, with a faster lookup of the cached value.

CPython specializes the lookup of an instance attribute only if the class attribute that it shadows
has an immutable type, and after `prepare_instance_dict`. The generic lookup would add half to the
cost of `Operator.update`.
"""

import ctypes
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:  # noqa: N801 (a decorator)
        def __init__(self, function):
            self.func, self.__doc__ = function, function.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.func.__name__, self.func(instance))

    ctypes.pythonapi.PyType_Freeze(ctypes.py_object(cached_property))


def prepare_instance_dict(instance: object, name: str) -> None:
    """Add `name` to the keys that a class's instances share, and give `instance` its own keys.

    This replaces the dict, so call it before other code can hold that.
    """
    attributes = vars(instance)
    attributes[name] = None
    del attributes[name]
    object.__setattr__(instance, "__dict__", dict(attributes.items()))
