"""The private parts of numba that streamts overrides or uses still exist."""

import inspect

import numba
import pytest
from numba import types
from numba.core import caching, codegen, compiler, postproc
from numba.core.ccallback import CFunc

from streamts.kernels.compiler import linking, lowering
from streamts.kernels.compiler.cache import SourceCache
from streamts.kernels.jit import OPTIONS

LIBRARIES = linking._Library, linking._EntryLibrary, linking._LinkOnlyLibrary
OWN_METHODS = "read_file", "write_file", "_get_file_name", "_link_callees", "_change_linkage"
OWN_PREFIXES = "_emit_", "_is_"
SUBCLASSES = [SourceCache, *LIBRARIES, linking._OptsizeLibrary, lowering._Lower]


@pytest.mark.parametrize("subclass", [*SUBCLASSES, linking.LinkOnlyCompiler])
def test_overridden_methods_exist_with_the_same_arity(subclass):
    names = {name for name, value in vars(subclass).items() if inspect.isfunction(value)}
    names -= {name for name in names if name.startswith(OWN_PREFIXES)}
    for name in names - {"__init__", "__annotate_func__", *OWN_METHODS}:
        ours, theirs = (inspect.signature(getattr(c, name)) for c in subclass.__mro__[:2])
        assert len(ours.parameters) == len(theirs.parameters), name


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (compiler.CompileResult, "_rebuild"),
        (compiler.CompileResult, "_reduce"),
        (codegen.JITCPUCodegen, "magic_tuple"),
        (codegen.JITCPUCodegen, "set_env"),
        (codegen.JITCPUCodegen, "_pass_builder"),
        (types.BaseFunction, "get_call_type"),
        (postproc.PostProcessor, "run"),
        (codegen.JITCodeLibrary, "codegen"),
        (codegen.JITCodeLibrary, "has_dynamic_globals"),
    ],
)
def test_class_attribute_exists(owner, name):
    assert hasattr(owner, name)


def test_assigned_instance_attributes_exist():
    dispatcher = numba.njit(**OPTIONS)(lambda: 0)
    c_function = CFunc(lambda: 0, ((), types.int64), locals={}, options=OPTIONS)
    assert isinstance(dispatcher._cache, caching.NullCache)
    assert isinstance(c_function._cache, caching.NullCache)
    dispatcher()
    assert {"_codegen", "_finalized"} <= vars(dispatcher.overloads[()].library).keys()


def test_nrt_option_disables_allocation():
    with pytest.raises(numba.NumbaError, match="NRT"):
        numba.njit(**OPTIONS)(lambda: [1, 2])()
