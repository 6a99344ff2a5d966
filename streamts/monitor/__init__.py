"""A predefined graph for a pair of prices: their correlation, their lead, and changes in it."""

import functools
from datetime import tzinfo
from typing import Any

from streamts.durations import DAY, Duration, Span
from streamts.errors import ArgumentError
from streamts.graph.streams import Stream
from streamts.monitor.outputs import MonitorOutputs, build_outputs
from streamts.monitor.settings import MonitorSettings
from streamts.monitor.upgrade import list_successions
from streamts.operators.leadlag.prices import require_bar_length
from streamts.runtime.graphs import Graph


def pair_monitor(
    a: str,
    b: str,
    every: Duration = "1s",
    *,
    lateness: Duration = "1s",
    idle_after: Duration | None = None,
    tz: str | tzinfo | None = None,
    offset: Duration | None = None,
    calendar: Any = None,
    **settings: Any,
) -> Graph:
    """Build a graph of `pair_outputs` for the keys `a` and `b`.

    Parameters
    ----------
    a, b : str
        The two input keys. A positive lag means that `a` leads.
    every : duration, default "1s"
        The bar length. Use "1mo", "3mo" or "1y" for monthly, quarterly or yearly series.
    lateness : duration, default "1s"
        The allowed lateness of a tick, as in `Graph`.
    idle_after : duration or None, default None
        The idle timeout of a feed, as in `Graph`.
    tz : str, tzinfo or None, default None
        The time zone that bars are aligned to, as in `Graph`.
    offset : duration or None, default None
        How long after midnight bars begin, as in `Graph`.
    calendar : str or None, default None
        The exchange whose trading sessions are used, as in `Graph`.
    **settings
        Keyword arguments for `pair_outputs`, such as `max_lag`, `window` and `false_alarm_every`.

    Returns
    -------
    Graph
        The graph, to which more outputs can be added.

    Examples
    --------
    >>> from streamts import simulate
    >>> ticks = simulate.market(4000, lag={0: 3, 3000: 7}, seed=1).ticks(every="500ms")
    >>> table = pair_monitor("x", "y", every="500ms").run(ticks)
    >>> [alert] = table.filter(table["drift_fired"]).to_pylist()
    >>> alert["drift_old_seconds"], alert["drift_new_seconds"]
    (1.5, 3.5)
    """
    if a == b:
        raise ArgumentError("b", "a different key from a", b)
    graph = Graph(every, lateness, idle_after, tz, offset=offset, calendar=calendar)
    graph.output(**pair_outputs(graph.input(a), graph.input(b), **settings))
    return graph


def pair_outputs(
    a: Stream,
    b: Stream,
    *,
    max_lag: Span = 20,
    window: Span | None = None,
    observations: int | None = None,
    false_alarm_every: Span | None = None,
    pairs: int = 1,
    max_gap: Span | None = None,
    log: bool | None = None,
) -> MonitorOutputs:
    """Build the outputs of the pair monitor for two price streams.

    Parameters
    ----------
    a, b : Stream
        Prices or readings, in a graph with bars. A positive lag means that `a` leads. Inputs are
        read as ticks, unless `max_lag` is in bars of a day or more. Outliers are left out.
    max_lag : int or duration, default 20
        The longest lead to consider, in either direction.
    window : int, duration or None, default None
        The window of the correlation, the lead and each feed's share of bars. The default is the
        longest of 2,000 bars, a minute (up to 60,000 bars) and 20 times `max_lag`. For bars of a
        day or more, it is the longer of 365 bars and twice `max_lag`.
    observations : int or None, default None
        The window, in ticks, of the rolling correlation, ACF, AR, ADF and cointegration, and in
        bars, of the cross-correlation. The default is 500, or `window` if that is shorter.
    false_alarm_every : int, duration or None, default None
        The minimum mean interval between false alarms, as in `LeadLagDrift`, over all `pairs`.
    pairs : int, default 1
        The number of pairs that share that false alarm rate.
    max_gap : int, duration or None, default None
        The longest span of a return. The default is about 50 mean tick spacings.
    log : bool or None, default None
        True for log returns, which skip values that are not positive, and False for differences.
        None starts with log returns, and switches to differences at a value that is not positive
        and is no bad print. Unless it is True, the output `differences` gives the mode.

    Returns
    -------
    dict
        Streams and nodes by output name, for `Graph.output` or `KeyedGraph`.

    Notes
    -----
    The outputs give these columns. Each ``a_`` column has a ``b_`` counterpart.

    ``corr``
        The Hayashi-Yoshida correlation of the bars, at the lead if that is significant, and
        otherwise at lag 0.
    ``lead_*``
        The fields of `LeadLag`, from a tenth of `window` on, but at least 5 times `max_lag`. After
        an alert they give the new lead.
    ``drift_*``
        The fields of `LeadLagDrift`. ``drift_fired`` marks an alert.
    ``rolling_corr``, ``cross_*``
        `RollingCorr` and `CrossCorr` of the returns over shared intervals.
    ``adf_*``, ``coint_*``
        `ADF` of the difference of the levels, and `Cointegration` of `a` on `b`, on the bars in
        which both tick, with up to 4 lags by AIC.
    ``a_price``, ``a_return``
        The bar's last accepted price, and its return since the previous one.
    ``a_acf``, ``a_abs_acf``, ``a_acf_band``, ``a_ar_*``
        `ACF` of the returns and of their magnitudes at lags 0 to 10, and `AR` of order 2.
    ``a_age_seconds``, ``a_share``, ``a_rejected``
        The time since the last tick, the fraction of bars with a tick, and the number of ticks
        that `OutlierFilter` has rejected.
    ``a_delay_seconds``, ``receipt_lead_seconds``
        The median delay from timestamp to receipt, and the lead on the receipt clock, if the
        source has both times.
    ``latency_*``
        On an alert, how far each feed's delay moved, and whether that explains the shift.

    The correlations of bars use pre-averaged closes, and all statistics but ``adf_*`` and
    ``coint_*`` read shortened jumps. The columns that need both prices in one bar stay undefined
    if the bars are far shorter than the time between ticks.

    Examples
    --------
    >>> graph = Graph(every="1s")
    >>> outputs = pair_outputs(graph.input("x"), graph.input("y"), max_lag="5s")
    >>> list(outputs)[:4]
    ['corr', 'lead', 'drift', 'rolling_corr']
    """
    if not (isinstance(a, Stream) and isinstance(b, Stream)) or a.rate.is_ticks != b.rate.is_ticks:
        raise TypeError(
            f"pair_outputs takes two bar streams or two tick streams, got a={a!r} and b={b!r}"
        )
    every = require_bar_length(a.rate.every or a.builder.every)
    arguments = max_lag, window, observations, false_alarm_every, pairs, max_gap, log
    settings = MonitorSettings.create(every, *arguments)
    # Daily and monthly values are stamped by convention, so their exact times say nothing.
    is_dated = every >= DAY and settings.max_lag == settings.max_lag_bars
    are_inputs = isinstance(a.source, str) and isinstance(b.source, str)
    streams = (a.ticks, b.ticks) if are_inputs and not is_dated else (a, b)
    outputs, analysis = build_outputs(*streams, settings)
    if not a.rate.is_ticks:
        a.builder.upgrades.append(functools.partial(list_successions, a, b, settings, analysis))
    return outputs
