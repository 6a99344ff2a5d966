"""Prefix and suffix sums across SIMD lanes. A lane that a sum excludes may hold any value."""

from streamts.kernels.compiler.simd import Lanes, broadcast, extract_lane, shift_lanes
from streamts.kernels.jit import inline

# With a positive zero to shift in, LLVM selects an instruction that is several times slower.
NEGATIVE_ZERO = -0.0


@inline
def prefix_sum(terms: Lanes) -> Lanes:
    """Return, in lane i, the sum of lanes 0 to i."""
    zero = broadcast(NEGATIVE_ZERO)
    terms += shift_lanes(zero, terms, 7)
    terms += shift_lanes(zero, terms, 6)
    return terms + shift_lanes(zero, terms, 4)


@inline
def decayed_prefix_sum(terms: Lanes, decay: float) -> Lanes:
    """Like `prefix_sum`, with the term of lane j weighted by decay^(i - j) in lane i."""
    zero = broadcast(NEGATIVE_ZERO)
    terms += shift_lanes(zero, terms, 7) * decay
    terms += shift_lanes(zero, terms, 6) * decay**2
    return terms + shift_lanes(zero, terms, 4) * decay**4


@inline
def suffix_sum(terms: Lanes) -> Lanes:
    """Return, in lane i, the sum of lanes i to 7."""
    zero = broadcast(NEGATIVE_ZERO)
    terms += shift_lanes(terms, zero, 1)
    terms += shift_lanes(terms, zero, 2)
    return terms + shift_lanes(terms, zero, 4)


@inline
def reduce_sum(terms: Lanes) -> float:
    return extract_lane(suffix_sum(terms), 0)
