"""Plotting helpers shared by the warp examples."""

import numpy as np
from matplotlib.figure import Figure

BLUE, ORANGE, GRAY = "#1f66b3", "#d9661f", "#555555"


def create_panels(mosaic, title):
    """Return a figure with the subplot layout `mosaic`, and the list of its axes."""
    figure = Figure(figsize=(10, 6.4), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    axes = figure.subplot_mosaic(mosaic, height_ratios=[3, 2])
    for ax in axes.values():
        ax.spines[["top", "right"]].set_visible(False)
    return figure, list(axes.values())


def draw_forecast(ax, times, y, fitted, forecast, marker_size=3):
    """Draw `y`, the `fitted` values, and the mean, intervals and eight curves of `forecast`."""
    past, future = times[: len(fitted)], times[len(fitted) :]
    band_style = {"color": BLUE, "linewidth": 0}
    ax.plot(times, y, ".", color=GRAY, markersize=marker_size, label="observed")
    ax.plot(past, fitted, color=ORANGE, label="fit")
    ax.plot(future, forecast.mean, color=BLUE, linewidth=2, label="forecast")
    timing_interval = forecast.timing_low, forecast.timing_high
    ax.fill_between(future, *timing_interval, alpha=0.2, label="95% of curves", **band_style)
    ax.fill_between(
        future, forecast.low, forecast.high, alpha=0.12, label="95% with noise", **band_style
    )
    ax.plot(future, forecast.curves[:8].T, color=BLUE, linewidth=0.5, alpha=0.5)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False)


def draw_histogram(ax, draws, label, reference=None, reference_label=None):
    """Draw a histogram of `draws`, with a vertical line at `reference`."""
    ax.hist(draws, bins=40, range=np.quantile(draws, [0.002, 0.998]), color=BLUE, alpha=0.6)
    ax.set(xlabel=label, yticks=[])
    ax.spines["left"].set_visible(False)
    if reference is not None:
        ax.axvline(reference, color="black", linestyle="--", linewidth=1, label=reference_label)
        ax.legend(frameon=False, loc="upper right", handlelength=1.2)


def save_figure(figure, path):
    figure.savefig(path, dpi=100)
    print(f"wrote {path}")
