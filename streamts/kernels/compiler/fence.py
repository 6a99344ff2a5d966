"""A memory fence, for state that another thread reads without a lock."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def fence_memory(_: Any) -> Any:
    """Order earlier loads and stores before later stores. On x86 this emits no instruction."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.fence("release")
        return context.get_dummy_value()

    return types.void(), emit
