"""Creates a record by copying an earlier one, which is several times as fast as laying it out."""

import functools
from collections.abc import Callable

from streamts.kernels.record import Record, allocate_words

MAX_PROTOTYPE_COUNT = 32
MAX_PROTOTYPE_BYTES = 1 << 16


def cache_prototypes[**Parameters, Result: Record](
    create: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorate a pure function of hashable arguments, whose record has no `Shared` array."""
    prototypes: dict[object, Result] = {}

    @functools.wraps(create)
    def create_copy(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        key = args, *kwargs.items()
        if (prototype := prototypes.get(key)) is None:
            prototype = create(*args, **kwargs)
            if prototype.words.nbytes > MAX_PROTOTYPE_BYTES:
                return prototype
            if len(prototypes) >= MAX_PROTOTYPE_COUNT:
                prototypes.clear()
            prototypes[key] = prototype
        words = allocate_words(prototype.words.size)
        words[:] = prototype.words
        return prototype.from_words(words, {})

    return create_copy
