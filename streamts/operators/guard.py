"""Exclusive access to an operator's state, on which compiled code makes no bounds check.

A standalone operator admits one call at a time, and refuses a concurrent or re-entrant one. An
operator in a graph is written only by the graph, and users read consistent copies of its state.
"""

import time
from collections.abc import Callable
from typing import Any, NoReturn

from streamts.errors import GraphStateError
from streamts.kernels.record import allocate_words
from streamts.operators.driver import State

READ_TIMEOUT_SECONDS = 2.0


class Guard:
    """A flag that Python and the compiled `update` both test and set while they hold the GIL."""

    def __init__(self, operator_name: str) -> None:
        self.flag = memoryview(bytearray(8)).cast("d")
        """Nonzero during a call, and permanently once the operator is wired."""
        self.is_wired = False
        self._operator_name = operator_name

    def run[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Return `function(*arguments)`, called with exclusive access."""
        flag = self.flag
        # This is atomic: with no call or loop, CPython neither switches threads nor runs a signal
        # handler. A context manager could be interrupted before it clears the flag.
        was_set, flag[0] = flag[0], 1.0
        if was_set:
            self.raise_conflict()
        try:
            return function(*arguments)
        finally:
            flag[0] = 1.0 if self.is_wired else 0.0

    def mark_wired(self) -> None:
        """Refuse every later `run` and `update`."""
        if not self.is_wired:
            self.run(setattr, self, "is_wired", True)

    def raise_conflict(self) -> NoReturn:
        if self.is_wired:
            raise GraphStateError(
                f"this {self._operator_name} is a node of a graph, so only the graph can change "
                "its state: push ticks to the graph, or use copy.deepcopy(node.operator)"
            )
        raise RuntimeError(
            f"this {self._operator_name} is already in a call, from another thread or from the "
            "current one: an operator takes one call at a time"
        )


def copy_consistently[S: State](state: S) -> S:
    """Return a copy of `state` from between two writes, which another thread may be making.

    The copy refers to the same shared arrays, so no kernel may run on it.
    """
    words, deadline = allocate_words(state.words.size), time.monotonic() + READ_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        write_sequence = state.write_sequence
        if write_sequence % 2 == 0:
            words[:] = state.words
            if state.write_sequence == write_sequence:
                return type(state).from_words(words, state.shared)
        time.sleep(0)
    raise GraphStateError(
        f"the graph kept updating this operator for {READ_TIMEOUT_SECONDS:g} s, so its state can't "
        "be read: read it between calls to the graph"
    )


def write_consistently[S: State](state: S, source: S) -> None:
    """Copy the values of `source` into `state`, so that `copy_consistently` sees all or none."""
    source.write_sequence = state.write_sequence = state.write_sequence | 1
    state.copy_values_from(source)
    state.write_sequence += 1
