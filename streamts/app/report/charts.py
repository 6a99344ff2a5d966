"""The report's charts, grouped in sections."""

import threading
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes

from streamts import plot
from streamts.app.formatting import format_number
from streamts.app.report.aligned_series import AlignedSample, BarSeries
from streamts.app.report.analysis import Analysis
from streamts.app.report.batch import compute_last_result
from streamts.app.report.chart_image import THIRD_SIZE, WIDE_SIZE, Chart, render_chart
from streamts.app.report.pair import PairAnalysis, PairEstimate
from streamts.app.report.quantities import Spacing
from streamts.app.report.ranking import Ranking
from streamts.app.report.timeline import Timeline
from streamts.app.report.univariate import UnivariateStats
from streamts.durations import DAY, SECOND
from streamts.kernels.arrays import Ints, Vector
from streamts.operators.dependence.cross_corr import CrossCorr
from streamts.operators.leadlag.tick_result import TickLeadLagResult
from streamts.plot.canvas import COLORS
from streamts.time_format import (
    UNIT_NAMES,
    format_approximate_duration,
    format_bars,
    format_seconds,
    select_unit,
)

MAX_ROWS_WITH_BAND = 100_000  # with more rows, the confidence band is too narrow to be visible
# The browser renders the text, as its fonts cover all scripts. A fixed salt makes IDs reproducible.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "streamts", "font.family": "sans-serif"}
MIN_LABEL_DISTANCE = 0.12  # as a fraction of the axis
_style_lock = threading.Lock()  # matplotlib's rcParams are global to the process


def build_sections(analysis: Analysis) -> list[tuple[str, list[Chart]]]:
    """Return the heading and the charts of each section."""
    sample, pair, timeline = analysis.sample, analysis.pair, analysis.timeline
    with _style_lock, matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        sections = [("The series", [_plot_prices(analysis.observed.series)])]
        if analysis.ranking:
            return [("Who leads whom", [_plot_lead_matrix(sample, analysis.ranking)]), *sections]
        if pair and timeline:
            sections.append(("Lead and correlation", list(_plot_lead_lag(sample, pair, timeline))))
            if spread_charts := list(_plot_spread_and_dtw(sample, pair)):
                sections.append(("Spread and alignment", spread_charts))
        for series, stats, color in zip(
            sample.series, analysis.univariate_stats, COLORS, strict=False
        ):
            sections.append(
                (f"{series.name} by itself", list(_plot_univariate(series, stats, color)))
            )
        return sections


def _to_datetimes(times: Ints) -> Any:
    return times.astype("datetime64[ns]")


def _select_axis_unit(extent: float, bar_length: int) -> int:
    """Return the unit for an axis that reaches `extent` nanoseconds."""
    if bar_length >= DAY:
        return select_unit(bar_length)
    return next((unit for unit in UNIT_NAMES if unit <= min(DAY, extent / 2)), SECOND)


def _get_lag_axis(step: float, lag_count: int, bar_length: int) -> dict[str, Any]:
    """Return the plot options for `lag_count` lags of `step` nanoseconds."""
    unit = _select_axis_unit(step * lag_count, bar_length)
    return {"step": step / unit, "unit": UNIT_NAMES[unit]}


def _get_bar_axis(sample: AlignedSample) -> dict[str, Any]:
    return _get_lag_axis(sample.bar_length, sample.max_lag, sample.bar_length)


def _describe_spacing(spacing: Spacing) -> str:
    return "" if spacing.is_regular else " Lags are converted to time at the mean spacing."


def _plot_prices(observed: list[BarSeries]) -> Chart:
    title, scale, caption = "Prices", "rebased", "Each starts at 100."
    if not observed[0].is_price:
        title, scale, caption = "Levels", "standardised", "Each is measured from its own mean."
    lines = {series.name: (_to_datetimes(series.times), series.values) for series in observed}
    if len(lines) == 1:
        caption = "The last value in each bar."
    draw = partial(plot.prices, lines, scale if len(lines) > 1 else None)
    return render_chart(title, caption, draw, WIDE_SIZE)


def _plot_lead_lag(
    sample: AlignedSample, pair: PairAnalysis, timeline: Timeline
) -> Iterator[Chart]:
    if curve := pair.estimate.search.curve:
        yield _plot_tick_correlation(pair.estimate, *curve)
    else:
        yield _plot_cross_correlation(sample, pair, timeline)
    window, times, corr = timeline.rolling_corr
    overall, spacing = pair.estimate.reported
    yield render_chart(
        "Rolling correlation",
        f"Over the last {window:,} intervals of {spacing.format_duration()}. "
        "The dashed line is the whole period's.",
        partial(plot.rolling_correlation, _to_datetimes(times), corr, overall.value),
    )
    if timeline.rolling_lead:
        window, times, curves, lags = timeline.rolling_lead
        options = {"names": pair.estimate.names, **_get_bar_axis(sample)}
        duration = format_approximate_duration(window * sample.bar_length, sample.bar_length)
        yield render_chart(
            "Lead-lag over time",
            f"The correlation at each lag over the {duration} up to each time, in bars of "
            f"{format_bars(1, sample.bar_length)}. A dot marks the peak where it is significant.",
            partial(plot.lead_lag, _to_datetimes(times), curves, lags, **options),
            WIDE_SIZE,
        )


def _plot_cross_correlation(sample: AlignedSample, pair: PairAnalysis, timeline: Timeline) -> Chart:
    lead, (bars, changes) = pair.estimate.lead, pair.changes
    options = {"names": pair.estimate.names, **_get_bar_axis(sample)}
    caption = "Hayashi-Yoshida's estimate, which needs no common tick times."
    corr, band = timeline.corr_by_lag, None
    if bars.size == sample.bar_count - 1 <= MAX_ROWS_WITH_BAND:
        corr, band = compute_last_result(CrossCorr(sample.max_lag, bars.size), *changes)
        caption = "Unrelated noise stays in the grey band at 95% of lags."
    if lead.significant:
        options["interval"] = lead.low, lead.high
    draw = partial(plot.cross_correlation, corr, band, **options)
    return render_chart("Cross-correlation", f"{caption} {_describe_interval_mark(lead)}", draw)


def _plot_tick_correlation(estimate: PairEstimate, seconds: Vector, corr: Vector) -> Chart:
    """Plot each cell of lags at its index, which makes the axis logarithmic away from lag 0."""
    lead, cells = estimate.lead, np.arange(seconds.size) - seconds.size // 2
    caption = "Hayashi-Yoshida's estimate on exact timestamps, on a logarithmic scale of lags."
    options: dict[str, Any] = {"names": estimate.names}
    if lead.significant:
        options["interval"] = np.interp([lead.low_seconds, lead.high_seconds], seconds, cells)
    lags: list[float] = [0.0]
    for lag in (0.001, 0.01, 0.1, 1, 10, 60, 600, 7200, 86400):
        distance = np.diff(np.interp([lags[-1], lag], seconds, cells))[0]
        if lag <= seconds[-1] and distance >= MIN_LABEL_DISTANCE * cells.size:
            lags.append(lag)
    labeled = [-lag for lag in lags[:0:-1]] + lags

    def draw(ax: Axes) -> None:
        plot.cross_correlation(corr, ax=ax, **options)
        ax.set_xticks(np.interp(labeled, seconds, cells), list(map(format_seconds, labeled)))
        ax.tick_params(axis="x", labelsize=8)
        ax.set_xlabel("lag")

    return render_chart("Cross-correlation", f"{caption} {_describe_interval_mark(lead)}", draw)


def _describe_interval_mark(lead: TickLeadLagResult) -> str:
    if lead.significant:
        return "Orange marks the 95% interval of the lead."
    return "No peak is significant."


def _plot_spread_and_dtw(sample: AlignedSample, pair: PairAnalysis) -> Iterator[Chart]:
    fit, dtw, times = pair.cointegration, pair.dtw, _to_datetimes(pair.spread_times)
    if np.isfinite(pair.spread).all() and np.isfinite(fit.stat):
        a, b = (
            f"log {series.name}" if series.is_price else series.name for series in sample.series
        )
        sign = "less" if fit.hedge_ratio >= 0 else "plus"
        yield render_chart(
            "Fitted spread",
            f"This is {a} {sign} {abs(fit.hedge_ratio):.4g} times {b}. Fitted with hindsight, it "
            "looks steadier than it would have traded.",
            partial(plot.spread, times, pair.spread),
        )
    if pair.estimate.search.curve:  # the offset between bars says nothing about a lead of ticks
        return
    spacing = pair.estimate.fine.spacing
    caption = (
        "The offset at which their standardised levels match best, within "
        f"{spacing.format_duration(dtw.band * dtw.stride)}. The cost is {format_number(dtw.cost)}."
    )
    axis = _get_lag_axis(spacing.length * dtw.stride, dtw.band, sample.bar_length)
    draw = partial(plot.dtw_path, dtw.path, dtw.band, pair.estimate.names, times=times, **axis)
    yield render_chart("DTW path in its band", caption + _describe_spacing(spacing), draw)


def _plot_univariate(series: BarSeries, stats: UnivariateStats, color: str) -> Iterator[Chart]:
    (bars, [changes]), spacing = series.changes, stats.spacing
    label, times = series.changes_label, _to_datetimes(series.select_as_of(bars).times)
    yield render_chart(
        label.capitalize(),
        f"{'Log returns' if series.is_price else 'Differences'} over {spacing.format_duration()}.",
        partial(plot.returns, times, changes, series.is_price, color),
        THIRD_SIZE,
    )
    axis = _get_lag_axis(spacing.length, stats.changes.acf.size - 1, spacing.bar_length)
    for subject, caption, test in (
        (label, "The 95% band allows for changing volatility.", stats.changes),
        (f"absolute {label}", "Above the band, large moves follow large moves.", stats.abs_changes),
    ):
        draw = partial(plot.acf, test.acf, test.band, color, **axis)
        caption += _describe_spacing(spacing)
        yield render_chart(f"ACF of {subject}", caption, draw, THIRD_SIZE)


def _plot_lead_matrix(sample: AlignedSample, ranking: Ranking) -> Chart:
    names = [entry.name for entry in ranking.entries]
    leads = np.full((len(names), len(names)), np.nan)
    for estimate in (test.estimate for test in ranking.pair_tests if test.has_lead):
        a, b = map(names.index, estimate.names)
        lead = estimate.lead.seconds * SECOND
        leads[a, b], leads[b, a] = lead, -lead
    unit = _select_axis_unit(np.nanmax(leads, initial=0), sample.bar_length)
    return render_chart(
        "Established leads",
        "A positive cell means that the series on the left is ahead of the one below. "
        "A blank cell has no significant lead either way.",
        partial(plot.lead_matrix, names, leads / unit, UNIT_NAMES[unit]),
        (WIDE_SIZE[0], min(2.0 + 0.3 * len(names), 9)),
    )
