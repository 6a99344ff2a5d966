"""Fit two cycles with a common path to Canadian lynx counts up to 1910, and forecast to 1934."""

from pathlib import Path

import numpy as np
from plotting import ORANGE, create_panels, draw_forecast, draw_histogram, save_figure

import streamts as st

TRAIN_ROWS = 90
counts = np.loadtxt(Path(__file__).with_name("lynx.txt")).ravel()
years = 1821 + np.arange(len(counts))

# Among the two-cycle models, this one had the best forecast score within the training years.
model = st.WarpRegression(cycles=2, harmonics=2, log=True).fit(counts[:TRAIN_ROWS])
forecast = model.predict(len(counts) - TRAIN_ROWS)
print(f"periods of {model.periods[0]:.1f} and {model.periods[1]:.1f} years")
print(f"holdout correlation {np.corrcoef(forecast.mean, counts[TRAIN_ROWS:])[0, 1]:.3f}")

figure, (series_ax, offset_ax, peak_ax, cycle_ax) = create_panels(
    "AAA;BCD", "Canadian lynx, forecast from 1910"
)
draw_forecast(series_ax, years, counts, model.fitted, forecast, marker_size=6)
series_ax.set(ylabel="lynx trapped")
offset_ax.plot(years[:TRAIN_ROWS], model.offset, color=ORANGE)
offset_ax.set(xlabel="year", ylabel="offset, years")
draw_histogram(peak_ax, years[TRAIN_ROWS - 1] + model.next_peak(), "year of the next peak")
draw_histogram(
    cycle_ax, model.cycle_length(), "next cycle's length, years", model.periods[0], "period"
)
save_figure(figure, "lynx.png")
