"""Estimate the latent path of a simulated sine, and forecast along sampled paths."""

import numpy as np
from plotting import GRAY, ORANGE, create_panels, draw_forecast, draw_histogram, save_figure

import streamts as st
from streamts.warp.simulate import warped_sine

TRAIN_ROWS = 181
y, true_offset = warped_sine(rows=300, period=100, amplitude=1.0, sigma_y=0.2, sigma_t=1.4)

model = st.WarpRegression(period=100).fit(y[:TRAIN_ROWS])
forecast = model.predict(len(y) - TRAIN_ROWS)
coverage = np.mean((forecast.low <= y[TRAIN_ROWS:]) & (y[TRAIN_ROWS:] <= forecast.high))
print(f"amplitude {model.amplitude:.3f}, sigma_y {model.sigma_y:.3f}, sigma_t {model.sigma_t:.2f}")
print(f"the 95% band covers {coverage:.0%} of the held-out rows")

figure, (series_ax, offset_ax, peak_ax, cycle_ax) = create_panels(
    "AAA;BCD", "A simulated sine with a random-walk time offset"
)
draw_forecast(series_ax, np.arange(len(y)), y, model.fitted, forecast)
offset_ax.plot(true_offset[:TRAIN_ROWS], color=GRAY, linewidth=1, label="true")
offset_ax.plot(model.knot_rows, model.offset[model.knot_rows], ".-", color=ORANGE, label="fit")
offset_ax.set(xlabel="row", ylabel="offset, rows")
offset_ax.legend(frameon=False)
draw_histogram(peak_ax, TRAIN_ROWS - 1 + model.next_peak(), "row of the next peak")
draw_histogram(cycle_ax, model.cycle_length(), "next cycle's length, rows", 100, "period")
save_figure(figure, "sine.png")
