"""The operator contract: one row in, one row out, with state carried from call to call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import numpy as np

from streamts.errors import SnapshotError
from streamts.kernels.arrays import Ints
from streamts.kernels.jit import c_entry
from streamts.kernels.status import Status
from streamts.operators.arguments import validate_integer
from streamts.operators.cached_property import cached_property
from streamts.operators.definition import OperatorDefinition
from streamts.operators.driver import KernelCall, get_kernel_entry
from streamts.operators.fields import Field
from streamts.operators.frames import Table
from streamts.operators.guard import copy_consistently, write_consistently
from streamts.operators.python_api import ArrayRunner, build_result, create_update_function
from streamts.operators.transform import transform_inputs
from streamts.serialization import decode_snapshot, encode_snapshot

MAX_SKIP = 2**62


def reads_state[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a method that reads the state safe to call at any time, from any thread."""

    @functools.wraps(method)
    def call_method(self: Operator, /, *args: Any, **kwargs: Any) -> Any:
        return self.read_state(lambda operator: method(operator, *args, **kwargs))

    return cast(Method, call_method)


class Operator[Wired = Any, Row = Any, Columns = Row](OperatorDefinition):
    """Base class of incremental operators.

    A subclass declares its parameters as annotated attributes, a `kernel` and `new_state`. The
    kernel is ``kernel(state, *inputs, out) -> status``, and receives 1 to 512 rows per call. Each
    input is a `Vector`; the last may be a `Matrix` of `extra_inputs` columns. `out` is one field or
    a named tuple of fields, and the kernel writes all of it.

    The optional type parameters are the return types of a call on streams, of `update` and of
    `update_many`.

    Parameters can't be assigned after construction. An operator takes one call at a time, and
    raises `RuntimeError` on a concurrent one. In a graph, as `node.operator`, it is read-only.

    Attributes
    ----------
    status : str
        "ok", or why the latest result is undefined.
    missing : int
        The number of rows so far that had a missing value.

    Examples
    --------
    >>> import streamts as st
    >>> mean = st.RollingMean(window=2)
    >>> mean.update(1.0), mean.status
    (nan, 'warming')
    >>> mean.update_many([3.0, 5.0]).tolist()
    [2.0, 4.0]
    """

    def select_columns(self, tables: list[Table]) -> Table:
        """Return the inputs of `transform`, from the named columns of each of its arguments."""
        return [column for table in tables for column in table]

    def get_element_labels(self, field: Field, input_labels: list[Any]) -> Sequence[Any]:
        """Return the suffixes of the columns that `transform` makes of a `Numbers` field."""
        return range(field.width)

    # Called by users

    @cached_property
    def update(self) -> Callable[..., Row]:
        """Process one row, as ``update(x)`` or ``update(x, y)``, with a number for each input.

        Returns
        -------
        float or named tuple
            The result for this row, with NaN where it is undefined.
        """
        return create_update_function(self, self._guard)

    def update_many(self, *columns: Any) -> Columns:
        """Process many rows.

        Parameters
        ----------
        *columns : array-like
            A list or a numpy, pandas, polars or Arrow column for each input, of equal lengths.
            pandas Series must have the same index.

        Returns
        -------
        numpy.ndarray or named tuple of them
            The same fields as `update`, with an entry for each row.
        """
        return self._guard.run(self._array_runner.run, self, columns)

    def transform(self, *inputs: Any) -> Any:
        """Run a new operator with these parameters on pandas or polars objects.

        Parameters
        ----------
        *inputs : Series or DataFrame
            Each column is an input, but an operator with one input runs on every column. Rows are
            processed in time order, by the index or by a frame's time column. Different indexes are
            joined, with a missing value where an input has no row.

        Returns
        -------
        Series or DataFrame
            A column for each field, with the inputs' index, or with their sorted union.
        """
        return transform_inputs(self, inputs, self.copy_without_state)

    def __call__(self, *streams: Any) -> Wired:
        """Add a copy of this operator to the graph of `streams`.

        Parameters
        ----------
        *streams : Stream or float
            A stream or a constant for each input. At least one must be a stream.

        Returns
        -------
        Stream or Node
            A stream if the result has one field, and otherwise a node with a stream for each.
        """
        builder = next((stream.builder for stream in streams if hasattr(stream, "builder")), None)
        if builder is None:
            raise TypeError(
                f"calling {self!r} adds it to a graph, so it takes streams such as "
                "graph.input(key); for numbers use update or update_many"
            )
        wired = builder.add_node(self, streams)
        wired.operator._guard.mark_wired()
        return wired

    def skip(self, n: int) -> Row:
        """Process `n` missing rows in bounded time.

        Parameters
        ----------
        n : int
            The number of rows.

        Returns
        -------
        float or named tuple
            The result of the first row, which is the only one on which an event can fire.
        """
        return self._guard.run(self._skip_rows, validate_integer("n", n, 0, MAX_SKIP))

    def flush(self) -> Row:
        """At the end of finite input, return one last result, in which a pending event fires."""
        return self._guard.run(self.flush_pending)

    @property
    def status(self) -> str:
        """Either "ok", or why the result is undefined: warming, missing, constant or degenerate."""
        return Status(self.state.status).name.lower()

    @property
    def missing(self) -> int:
        """The number of rows so far that had a missing value."""
        return int(self.state.missing)

    @reads_state
    def snapshot(self) -> bytes:
        """Return the state as bytes, for `restore`."""
        return encode_snapshot("operator", {"operator": repr(self), **self.save()})

    def restore(self, data: bytes) -> None:
        """Replace the state with that of a snapshot.

        Parameters
        ----------
        data : bytes
            The `snapshot` of an operator of the same class, with the same arguments.

        Raises
        ------
        SnapshotError
            If `data` is corrupt or belongs to another operator. The state is then unchanged.
        """
        self._guard.run(self._load_snapshot, data)

    # Called by the graph and by `python_api`

    def create_call(self) -> KernelCall:
        """Compile the kernel, and return a call whose port addresses are still to be set."""
        return KernelCall.create(
            tuple(self.input_widths),
            tuple(field.width for field in self.fields),
            kernel=self.get_entry_point().address,
            counts_rows=self.counts_rows,
            memory=self.memory if self.counts_rows else 0,
        )

    def get_entry_point(self) -> c_entry:
        return get_kernel_entry(type(self).kernel)

    def raise_failure(self) -> None:
        """Raise the exception for which the kernel returned FAILED."""
        raise RuntimeError(f"{self!r} failed")

    def copy_for_graph(self, every: int | None) -> Self:
        """Return a copy, with this state, for a graph whose rows last `every` nanoseconds."""
        copy = _rebuild_operator(type(self), self.get_arguments(), every)
        if "state" in vars(self) and self.state.rows:
            self.read_state(lambda operator: copy.prepare_load(operator.save())())
        copy.state  # noqa: B018 (rejects a duration if `every` is None)
        return copy

    def copy_without_state(self) -> Self:
        return _rebuild_operator(type(self), self.get_arguments(), self.every)

    def move_state(self, words: Ints) -> None:
        """Move the state into a graph's buffer `words`."""
        self._guard.mark_wired()  # which also disables any `update` that holds the old address
        self.state.move_to(words)

    def flush_pending(self) -> Row:
        """Like `flush`, for a caller that has exclusive access."""
        return self._skip_rows(1 if self.has_events else 0)

    def read_state[Result](self, read: Callable[[Self], Result]) -> Result:
        """Return `read(self)` under the guard or, in a graph, `read` of an up-to-date replica."""
        if not self._guard.is_wired:
            return self._guard.run(read, self)
        try:
            replica = self._replicas.pop()
        except IndexError:
            replica = _rebuild_operator(type(self), self.get_arguments(), self.every)
        replica.state.copy_values_from(copy_consistently(self.state))
        result = read(replica)
        self._replicas[:] = [replica]
        return result

    def save(self) -> dict[str, Any]:
        return {"state": self.state.save(), "recent": self.recent()}

    def prepare_load(self, saved: dict[str, Any]) -> Callable[[], None]:
        """Validate and rebuild the result of `save`, and return a function that commits it."""
        staged = _rebuild_operator(type(self), self.get_arguments(), self.every)
        staged.state.load(saved["state"])
        if saved["recent"] is not None and np.size(saved["recent"]):
            staged.state.rows -= len(saved["recent"][0])
            staged.update_many(*saved["recent"])
            staged.state.load(saved["state"])  # the replay has counted its rows again
        validate_integer("status", staged.state.status, 0, max(Status))
        # The copy is in place, because compiled callers hold the state's address.
        return functools.partial(write_consistently, self.state, staged.state)

    def __reduce__(self) -> tuple[Any, ...]:
        snapshot = self.snapshot() if "state" in vars(self) else None
        return _rebuild_operator, (type(self), self.get_arguments(), self.every, snapshot)

    @functools.cached_property
    def _replicas(self) -> list[Self]:
        return []

    @functools.cached_property
    def _array_runner(self) -> ArrayRunner:
        return ArrayRunner(self)

    def _skip_rows(self, count: int) -> Row:
        first_outputs = self._array_runner.skip(self, min(count, 1))
        if count > 1:
            self._array_runner.skip(self, count - 1)
        return build_result(self, first_outputs)

    def _load_snapshot(self, data: bytes) -> None:
        with decode_snapshot("operator", data) as saved:
            if saved["operator"] != repr(self):
                raise SnapshotError(f"the snapshot is of {saved['operator']}, not {self!r}")
            self.prepare_load(saved)()

    def _restore_copy(self, snapshot: bytes) -> None:
        self.restore(snapshot)


def _rebuild_operator(
    operator_class: Any, arguments: Any, every: int | None, snapshot: bytes | None = None
) -> Any:
    operator = object.__new__(operator_class)
    vars(operator).update(arguments)
    operator.__post_init__(every)
    if snapshot is not None:
        operator._restore_copy(snapshot)
    return operator
