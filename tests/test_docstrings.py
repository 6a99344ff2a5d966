"""Every public class and function documents its parameters and result fields, with an example."""

import inspect
import re
import typing

import pytest

import streamts as st
from streamts.operators.fields import get_signature


def find_public_objects():
    for module in st, st.connectors, st.simulate, st.plot, st.checks:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value) or inspect.isclass(value):
                yield pytest.param(value, id=f"{module.__name__}.{name}")


PUBLIC_OBJECTS = list(find_public_objects())
CREATED_BY_THE_LIBRARY = (st.Node, st.Stream, st.Run)


def get_documented_names(value, *sections):
    """Return the names of the entries in these numpydoc sections of the docstring of `value`."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value), flags=re.MULTILINE)
    bodies = [
        body for title, body in zip(parts[::2], parts[1::2], strict=True) if title in sections
    ]
    entries = re.findall(r"^([\w*][\w*, ]*?)(?: :.*)?$", "".join(bodies), re.MULTILINE)
    return {name.strip(" *") for entry in entries for name in entry.split(",")}


def get_parameter_names(value):
    constructor = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(constructor) or value in CREATED_BY_THE_LIBRARY:
        return set()
    parameters = inspect.signature(value).parameters.values()
    return set() if typing.is_protocol(value) else {parameter.name for parameter in parameters}


def get_result_fields(value):
    """Return the fields of the result, except those that its own class documents."""
    if inspect.isfunction(value):
        result_type = value.__annotations__.get("return")
        fields = set(getattr(result_type, "_fields", ()))
        return fields and fields - get_documented_names(result_type, "Attributes")
    if issubclass(value, st.Operator) and hasattr(value, "kernel"):
        return set(getattr(get_signature(value.kernel).result_type, "_fields", ()))
    return set()


@pytest.mark.parametrize("value", PUBLIC_OBJECTS)
def test_docstring_is_complete(value):
    assert re.search(r"Examples\n\s*-+\n(.|\n)*>>> ", value.__doc__ or ""), "no example"
    parameters = get_documented_names(value, "Parameters", "Other Parameters", "Attributes")
    assert not get_parameter_names(value) - parameters, "undocumented parameters"
    assert not get_result_fields(value) - get_documented_names(value, "Returns"), (
        "undocumented fields"
    )
