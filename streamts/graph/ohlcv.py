"""Bars of open, high, low, close and volume, from ticks."""

from typing import TYPE_CHECKING, cast

from streamts.graph.streams import Stream

if TYPE_CHECKING:
    from streamts.graph.nodes import OHLCVNode


class OHLCV:
    """The open, high, low, close, volume, VWAP and tick count of each bar.

    Call it on a tick stream, as ``OHLCV()(ticks)``. It counts the ticks that have a value. In an
    empty bar `volume` and `count` are 0, and the other fields are missing. `volume` and `vwap`
    cover the ticks that have a size, and are missing if there are only others.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> graph.output(bar=st.OHLCV()(graph.input_ticks("a")))
    >>> ticks = {"time": [1, 2, 3], "key": ["a"] * 3, "value": [5, 8, 6], "size": [2, 1, 1]}
    >>> graph.run(ticks).select(["bar_high", "bar_volume", "bar_vwap"]).to_pylist()
    [{'bar_high': 8.0, 'bar_volume': 4.0, 'bar_vwap': 6.0}]
    """

    def __call__(self, ticks: Stream, size: Stream | None = None) -> OHLCVNode:
        """Add it to the graph of `ticks`.

        Parameters
        ----------
        ticks : Stream
            A tick stream of prices.
        size : Stream, optional
            The size of each tick. By default, their field "size".

        Returns
        -------
        Node
            With the bar streams `open`, `high`, `low`, `close`, `volume`, `vwap` and `count`.
        """
        if not isinstance(ticks, Stream):
            raise TypeError(f"OHLCV takes a tick stream, from graph.input_ticks, got {ticks!r}")
        ticks = ticks.ticks
        size = ticks.get_field("size", is_required=False) if size is None else size
        if not isinstance(size, Stream) or size.ticks.rate is not ticks.rate:
            raise TypeError(f"size must be a stream on the same ticks as {ticks!r}, got {size!r}")
        return cast("OHLCVNode", ticks.builder.wiring.summarize(ticks, size.ticks))

    def __repr__(self) -> str:
        return "OHLCV()"
