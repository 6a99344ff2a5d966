"""Fit simulated advertising campaigns with known start times and time-warped decay."""

import numpy as np
from plotting import BLUE, GRAY, ORANGE, create_panels, draw_histogram, save_figure

import streamts as st
from streamts.warp.simulate import warped_campaigns

DECAY = 0.9
DECAY_ROWS = np.log(0.1) / np.log(DECAY)  # the rows for an unwarped effect to decay to 10%
sales, true_offset, adstock, starts = warped_campaigns(amplitude=1.8, decay=DECAY)

mask = np.where(adstock > 0.25, 1.0, 0.05)  # downweight timing where the effect is small
model = st.WarpRegression().fit(sales, adstock, pins=starts, mask=mask)
posterior = model.sample()
print(f"amplitude {model.amplitude:.3f}")
print(posterior.summary())

rows = np.arange(len(sales))
figure, (series_ax, offset_ax, amplitude_ax, duration_ax) = create_panels(
    "AAA;BCD", "Simulated sales under warped adstock"
)
series_ax.plot(sales, ".", color=GRAY, markersize=4, label="observed")
series_ax.plot(model.intercept + model.amplitude * adstock, "--", color=BLUE, label="unwarped")
series_ax.plot(model.fitted, color=ORANGE, label="fit")
series_ax.set(ylabel="sales")
series_ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
offset_ax.fill_between(rows, *posterior.interval("path") - rows, color=BLUE, alpha=0.2, linewidth=0)
offset_ax.plot(true_offset, color=GRAY, linewidth=1, label="true")
offset_ax.plot(model.offset, color=ORANGE, label="fit")
offset_ax.plot(starts, 0 * starts, "o", color="black", markersize=4, label="pins")
offset_ax.set(xlabel="row", ylabel="offset, rows")
offset_ax.legend(
    loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, handlelength=1
)
draw_histogram(amplitude_ax, posterior.draws["amplitude"].ravel(), "amplitude", 1.8, "true")
label = "rows until an effect decays to 10%"
draw_histogram(duration_ax, posterior.effect_duration(DECAY_ROWS), label, DECAY_ROWS, "unwarped")
save_figure(figure, "adstock.png")
