"""The forms of the two inputs that the monitor's statistics read."""

from collections.abc import Callable
from typing import Any, NamedTuple

from streamts.graph.streams import Stream
from streamts.monitor.averaged_close import AveragedClose
from streamts.monitor.jumps import AdjustedPrices, LimitedReturns
from streamts.monitor.settings import MonitorSettings
from streamts.operators.transforms.levels import Levels

type StreamPair = tuple[Stream, Stream]


class Series(NamedTuple):
    """With `log=True` the streams are prices. Otherwise, all but `prices` are levels."""

    prices: StreamPair  # the closes of the bars
    levels: StreamPair  # of `prices`, jumps included
    scaled_bars: StreamPair  # for the correlations, with jumps shortened
    scaled_ticks: StreamPair  # likewise for the lead; they are bars if the inputs are
    differences: Stream | None
    limit_returns: Callable[[Stream], Stream]


def build_series(a: Stream, b: Stream, settings: MonitorSettings) -> Series:
    """A jump is judged at the rate of its statistic: a large step of ticks may be a usual bar."""
    operator = AdjustedPrices() if settings.log else create_levels(settings)
    prices = get_closes(a), get_closes(b)
    closes = bars = ticks = operator(*prices)
    if a.rate.is_ticks:
        bars, ticks = operator(AveragedClose()(a), AveragedClose()(b)), operator(a, b)
    return Series(
        prices,
        prices if settings.log else (closes.x, closes.y),
        get_scaled_streams(bars),
        get_scaled_streams(ticks),
        None if settings.log else closes.differences,
        lambda returns: LimitedReturns()(returns, 0.0 if settings.log else closes.differences),
    )


def create_levels(settings: MonitorSettings) -> Any:
    return Levels(differences=settings.log is not None)


def get_closes(stream: Stream) -> Stream:
    return stream.last() if stream.rate.is_ticks else stream


def get_scaled_streams(node: Any) -> StreamPair:
    return node.scaled_x, node.scaled_y
