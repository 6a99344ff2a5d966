"""Charts of correlation by lag. A positive lag means that the first series leads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from streamts.errors import ArgumentError
from streamts.kernels.arrays import Vector, as_floats, as_vector
from streamts.operators.indexes import require_indexed_by
from streamts.plot.canvas import (
    BLUE,
    BUCKET_COUNT,
    DARK_GRAY,
    DIVERGING_COLORMAP,
    GRAY,
    LABEL_STYLE,
    LIGHT_GRAY,
    LITERAL_TEXT,
    MAX_NAME_LENGTH,
    ORANGE,
    configure_time_axis,
    format_name,
    get_width,
    prepare_axes,
)

MAX_STEMS = 61
MIN_ANNOTATED_CELL_WIDTH = 0.55  # in inches
TEXT_BACKGROUND = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 2}


def acf(
    values: Any,
    band: Any = None,
    color: str = BLUE,
    ax: Axes | None = None,
    *,
    step: float = 1,
    unit: str | None = None,
) -> Axes:
    """Plot an autocorrelation function from lag 1.

    Parameters
    ----------
    values : array_like
        The autocorrelations from lag 0, as in one row of `ACF`.
    band : float or array_like, optional
        The half-width of the significance band, for all lags or for each lag from 1.
    color : str, default blue
        A matplotlib color.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.
    step : float, default 1
        The length of one row, in `unit`.
    unit : str, optional
        The unit of the lag axis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> acf([1.0, 0.5, 0.25], band=0.1).get_xlabel()
    'lag'
    """
    ax = prepare_axes(ax, f"lag ({unit})" if unit else "lag", "correlation")
    values = as_vector("values", values)
    if values.size < 2:
        raise ArgumentError("values", "of length 2 or more, from lag 0", values.size)
    _draw_correlogram(ax, np.arange(1.0, values.size) * step, values[1:], band, color)
    return ax


def cross_correlation(
    corr: Any,
    band: Any = None,
    *,
    interval: tuple[float, float] | None = None,
    names: Sequence[str] = ("x", "y"),
    step: float = 1,
    unit: str = "rows",
    ax: Axes | None = None,
) -> Axes:
    """Plot a cross-correlation function.

    Parameters
    ----------
    corr : array_like
        The correlations from -max_lag to max_lag: one row of `CrossCorr`, or
        `LeadLag.correlations()`.
    band : float or array_like, optional
        The half-width of the significance band, for all lags or for each.
    interval : tuple of float, optional
        A range of lags to shade, in rows, such as `low` and `high` of `LeadLag`.
    names : sequence of str, default ("x", "y")
        The names of the two series.
    step : float, default 1
        The length of one row, in `unit`.
    unit : str, default "rows"
        The unit of the lag axis.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> cross_correlation([0.1, 0.2, 0.9], names=("perp", "spot")).get_title("right")
    'perp leads →'
    """
    ax, corr = prepare_axes(ax, f"lag ({unit})", "correlation"), as_vector("corr", corr)
    _draw_correlogram(ax, _build_lags(corr.size) * step, corr, band, BLUE)
    ax.axvline(0, color=GRAY, linewidth=0.8, linestyle=":")
    if interval is not None:
        ax.axvspan(interval[0] * step, interval[1] * step, color=ORANGE, alpha=0.25, linewidth=0)
    # The two titles share one line, so the names are shortened to fit.
    first_name, second_name = (format_name(name, int(4 * get_width(ax))) for name in names)
    ax.set_title(f"← {second_name} leads", loc="left", **LABEL_STYLE)
    ax.set_title(f"{first_name} leads →", loc="right", **LABEL_STYLE)
    return ax


def lead_lag(
    times: Any,
    corr: Any,
    lead: Any = None,
    *,
    names: Sequence[str] = ("x", "y"),
    step: float = 1,
    unit: str = "rows",
    ax: Axes | None = None,
) -> Axes:
    """Plot a heat map of correlation by time and lag.

    Parameters
    ----------
    times : array_like
        Timestamps or numbers for the x-axis.
    corr : array_like
        The correlations as [time, lag], with lags from -max_lag to max_lag.
    lead : array_like, optional
        The estimated lead at each time, in rows, to draw over the heat map.
    names : sequence of str, default ("x", "y")
        The names of the two series.
    step : float, default 1
        The length of one row, in `unit`.
    unit : str, default "rows"
        The unit of the lag axis.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> lead_lag([0, 1, 2], np.eye(3), unit="s").get_ylabel()
    'lag (s)'
    """
    require_indexed_by(times, {"corr": corr, "lead": lead})
    ax, corr = prepare_axes(ax, ylabel=f"lag ({unit})"), as_floats("corr", corr)
    times = configure_time_axis(ax, times)
    if corr.ndim != 2 or len(corr) != len(times):
        raise ArgumentError("corr", f"of shape ({len(times)}, lags), one row per time", corr.shape)
    if lead is not None and len(lead) != len(times):
        raise ArgumentError("lead", f"of length {len(times):,}, like times", len(lead))
    rows = slice(None, None, max(-(-len(times) // BUCKET_COUNT), 1))
    colors, lags = _build_color_scale(corr), _build_lags(corr.shape[1]) * step
    mesh = ax.pcolormesh(times[rows], lags, corr[rows].T, rasterized=True, **colors)
    ax.axhline(0, color=GRAY, linewidth=0.8, linestyle=":")
    if lead is not None:
        ax.plot(
            times[rows], as_vector("lead", lead)[rows] * step, ".", color=DARK_GRAY, markersize=3
        )
    first_name, second_name = map(format_name, names)
    text_style = {
        "transform": ax.transAxes,
        "fontsize": 9,
        "color": DARK_GRAY,
        "bbox": TEXT_BACKGROUND,
        **LITERAL_TEXT,
    }
    ax.text(0.01, 0.96, f"↑ {first_name} leads", va="top", **text_style)
    ax.text(0.01, 0.04, f"↓ {second_name} leads", va="bottom", **text_style)
    ax.grid(False)
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=step >= 1))
    _add_color_bar(ax, mesh, "correlation")
    return ax


def lead_matrix(
    names: Sequence[str], leads: Any, unit: str = "rows", ax: Axes | None = None
) -> Axes:
    """Plot a heat map of the lead between each pair of series.

    Parameters
    ----------
    names : sequence of str
        The name of each series.
    leads : array_like
        A square matrix whose element [i, j] is the lead of series i over series j. NaN is blank.
    unit : str, default "rows"
        The unit of `leads`, for the color bar.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> [text.get_text() for text in lead_matrix(["a", "b"], [[np.nan, 2], [-2, np.nan]]).texts]
    ['+2', '-2']
    """
    ax, leads, series_count = prepare_axes(ax), as_floats("leads", leads), len(names)
    if leads.shape != (series_count, series_count):
        raise ArgumentError("leads", f"of shape ({series_count}, {series_count})", leads.shape)
    colors, positions = _build_color_scale(leads, margin=1.3), np.arange(series_count)
    mesh = ax.pcolormesh(positions, positions, leads, edgecolor=LIGHT_GRAY, linewidth=0.5, **colors)
    labels = [format_name(name, min(MAX_NAME_LENGTH, int(4 * get_width(ax)) + 4)) for name in names]
    cell_width = get_width(ax) / series_count
    font_size = min(9, 40 * cell_width)
    text_style = {"fontsize": font_size, "color": DARK_GRAY, **LITERAL_TEXT}
    ax.set_xticks(positions, labels, rotation=40, ha="right", **text_style)
    ax.set_yticks(positions, labels, **text_style)
    ax.invert_yaxis()
    ax.grid(False)
    if cell_width >= MIN_ANNOTATED_CELL_WIDTH:
        for row, column in np.argwhere(np.isfinite(leads)):
            text = f"{float(f'{leads[row, column]:.3g}'):+g}"
            ax.text(column, row, text, ha="center", va="center", **text_style)
    _add_color_bar(ax, mesh, f"lead ({unit})")
    return ax


def _build_lags(lag_count: int) -> Vector:
    if lag_count % 2 == 0:
        raise ArgumentError("corr", "of odd length, for lags from -max_lag to max_lag", lag_count)
    return np.arange(lag_count, dtype=np.float64) - lag_count // 2


def _build_color_scale(values: Any, margin: float = 1.0) -> dict[str, Any]:
    """Return the options of a scale about 0 that spans `margin` times the largest of `values`."""
    limit = margin * (float(np.abs(values[np.isfinite(values)]).max(initial=0.0)) or 1.0)
    return {"cmap": DIVERGING_COLORMAP, "vmin": -limit, "vmax": limit}


def _draw_correlogram(ax: Axes, lags: Vector, corr: Vector, band: Any, color: str) -> None:
    """Draw `corr` against `lags` with its `band`: as stems, or as a line if there are many lags."""
    spacing = lags[1] - lags[0] if lags.size > 1 else 1.0
    if band is not None:
        if np.size(band) not in (1, lags.size):
            raise ArgumentError("band", f"a number or of length {lags.size:,}", np.size(band))
        edges = np.append(lags, lags[-1] + spacing) - spacing / 2
        heights = np.broadcast_to(band, lags.shape)
        ax.stairs(heights, edges, baseline=-heights, fill=True, color=GRAY, alpha=0.15)
        ax.use_sticky_edges = False
    ax.axhline(0, color=GRAY, linewidth=0.8)
    if lags.size <= MAX_STEMS:
        ax.vlines(lags, 0, corr, color=color, linewidth=1.4)
        ax.plot(lags, corr, "o", color=color, markersize=3)
    else:
        ax.plot(lags, corr, color=color, linewidth=1.5)
    ax.margins(x=0.01)
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=spacing >= 1))


def _add_color_bar(ax: Axes, mesh: Any, label: str) -> None:
    bar = ax.figure.colorbar(mesh, ax=ax, pad=0.015, fraction=0.04)
    bar.set_label(label, **LABEL_STYLE)
    bar.ax.tick_params(colors=GRAY, labelsize=9, length=0)
    bar.ax.spines[:].set_visible(False)
