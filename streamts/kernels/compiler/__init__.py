"""Extensions of numba: the disk cache, linking, raw pointers and SIMD primitives."""
