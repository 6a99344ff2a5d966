"""A conditional expression that is never compiled to a branch."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def select_integer(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` if `condition` else `if_false`, for a condition that is unpredictable."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64(types.boolean, types.int64, types.int64), emit
