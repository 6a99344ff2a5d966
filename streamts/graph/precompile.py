"""Compiles a graph's kernels and the engine in parallel, when they are not cached."""

import functools
import sys
from collections.abc import Iterable

from streamts.graph.node import Node
from streamts.kernels.jit import EntryPoint
from streamts.operators import driver
from streamts.operators.entry_points import find_entry_points
from streamts.operators.parallel_compile import prefill_cache


def precompile_graph(nodes: Iterable[Node], is_keyed: bool) -> None:
    kernels = {node.operator.get_entry_point() for node in nodes}
    prefill_cache([*kernels, *find_engine_entry_points(is_keyed)])


@functools.cache
def find_engine_entry_points(is_keyed: bool) -> list[EntryPoint]:
    """Return those of the imported graph modules, without the other kind of graph's tick loop."""
    unused = "streamts.graph.engine.tick_loop" if is_keyed else "streamts.graph.keyed."
    modules = [
        module
        for module in list(sys.modules)
        if module.startswith("streamts.graph.") and not module.startswith(unused)
    ]
    found = [point for module in modules for point in find_entry_points(module)]
    return [driver.set_port_address, driver.skip_rows, *found]
