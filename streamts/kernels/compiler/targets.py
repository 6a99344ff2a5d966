"""The processors that code is compiled for."""

import functools
import platform
from typing import NamedTuple

from numba.core import config
from numba.core.registry import cpu_target


class Target(NamedTuple):
    """LLVM's name of a processor, and the instruction sets to add to it or remove from it."""

    cpu_name: str
    cpu_features: str = ""


X86_64_V3 = Target("x86-64-v3")
X86_64_V3_FEATURES = frozenset(
    {"+cx16", "+sahf", "+popcnt", "+sse3", "+ssse3", "+sse4.1", "+sse4.2"}  # v2
    | {"+avx", "+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"}
)
# The baseline of 64-bit Arm already has SIMD and fused multiply-add.
PORTABLE_TARGET = X86_64_V3 if platform.machine() in ("x86_64", "AMD64") else Target("generic")


@functools.cache
def get_native_target() -> Target:
    """Return what this process compiles for: the host, unless `NUMBA_CPU_NAME` overrides it."""
    _, cpu_name, cpu_features = cpu_target.target_context.codegen().magic_tuple()
    return Target(cpu_name, cpu_features)


@functools.cache
def list_usable_targets() -> list[Target]:
    """Return the targets whose code this process may load, in order of preference."""
    native = get_native_target()
    is_overridden = config.CPU_NAME is not None or config.CPU_FEATURES is not None
    required = X86_64_V3_FEATURES if PORTABLE_TARGET == X86_64_V3 else frozenset()
    if is_overridden or not required <= set(native.cpu_features.split(",")):
        return [native]
    return [native, PORTABLE_TARGET]
