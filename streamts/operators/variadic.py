"""Operators whose number of inputs follows from their first call."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

from streamts.operators.base import Operator
from streamts.serialization import decode_snapshot

MIN_INPUTS = 2


class VariadicOperator[Wired = Any, Row = Any, Columns = Row](Operator[Wired, Row, Columns]):
    """Base class of operators with one `Matrix` input, and `recent` rows.

    While the parameter `inputs` is None, the state is that for `MIN_INPUTS`. The first `update`,
    `update_many` or `restore` sets `inputs`, and replaces the state.
    """

    _: dataclasses.KW_ONLY
    inputs: int | None = None

    @property
    def extra_inputs(self) -> int:
        return MIN_INPUTS if self.inputs is None else self.inputs

    @functools.cached_property
    def update(self) -> Callable[..., Row]:
        """Process one row, with a number for each input."""
        if self.inputs is not None:
            return super().update

        def bind_and_update(*values: Any) -> Row:
            self._bind_inputs(len(values))
            return self.update(*values)

        return bind_and_update

    def update_many(self, *columns: Any) -> Columns:
        self._bind_inputs(len(columns))
        return super().update_many(*columns)

    def __call__(self, *streams: Any) -> Wired:
        if self.inputs is None:
            return self._copy_with_inputs(len(streams))(*streams)
        return super().__call__(*streams)

    def _load_snapshot(self, data: bytes) -> None:
        with decode_snapshot("operator", data) as saved:
            if self.inputs is None and saved["operator"] != repr(self):
                bound = self._copy_with_inputs(max(len(saved["recent"]), MIN_INPUTS))
                bound.restore(data)
                self._adopt_attributes(bound)
                return
        super()._load_snapshot(data)

    def _bind_inputs(self, count: int) -> None:
        if self.inputs is None:
            self._guard.run(self._adopt_attributes, self._copy_with_inputs(count))

    def _copy_with_inputs(self, count: int) -> Self:
        bound = dataclasses.replace(self, inputs=count)
        if self.every is not None:
            bound = bound.copy_for_graph(self.every)
        if "state" in vars(self) and self.state.rows:  # only `skip` can have added these
            bound.skip(self.state.rows)
        return bound

    def _adopt_attributes(self, bound: Self) -> None:
        """Replace every attribute except the guard, including the cached ones."""
        self.__dict__ = {**vars(bound), "_guard": self._guard}
