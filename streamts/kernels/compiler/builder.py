"""An LLVM IR builder that emits no instruction whose result is already known."""

from typing import Any

from llvmlite import ir


def get_constant(value: Any) -> int | None:
    """Return the integer that the LLVM `value` is, or None if it is not a constant integer."""
    is_integer = isinstance(value, ir.Constant) and type(value.constant) is int
    return value.constant if is_integer else None


class FoldingBuilder(ir.IRBuilder):
    """LLVM would fold the same, but only after Python has built and printed each instruction."""

    def extract_value(self, aggregate: Any, index: Any, name: str = "") -> Any:
        indices, source = list(index) if isinstance(index, tuple | list) else [index], aggregate
        while isinstance(source, ir.InsertValue):
            if list(source.indices) == indices:
                return source.value
            if source.indices[0] == indices[0]:
                break
            source = source.aggregate
        return super().extract_value(aggregate, index, name)

    def add(self, left: Any, right: Any, name: str = "", flags: Any = ()) -> Any:
        return right if get_constant(left) == 0 else super().add(left, right, name, flags)

    def mul(self, left: Any, right: Any, name: str = "", flags: Any = ()) -> Any:
        return left if get_constant(right) == 1 else super().mul(left, right, name, flags)
