"""Sample the posterior of a simulated sine's amplitude, scales and path."""

import numpy as np
from plotting import BLUE, GRAY, create_panels, draw_histogram, save_figure

import streamts as st
from streamts.warp.simulate import warped_sine

TRUE_PARAMETERS = {"amplitude": 1.7, "sigma_y": 0.2, "sigma_t": 1.4}
y, true_offset = warped_sine(rows=300, period=100, seed=2, **TRUE_PARAMETERS)

posterior = st.WarpRegression(period=100).fit(y).sample()
print(posterior.summary())  # or arviz.summary(posterior.draws)

rows = np.arange(len(y))
figure, (offset_ax, *marginal_axes) = create_panels(
    "AAA;BCD", "The posterior of a simulated warped sine"
)
low, high = posterior.interval("path") - rows
offset_ax.fill_between(rows, low, high, color=BLUE, alpha=0.2, linewidth=0, label="95% interval")
offset_ax.plot(posterior.draws["path"].mean(axis=(0, 1)) - rows, color=BLUE, label="posterior mean")
offset_ax.plot(true_offset, color=GRAY, linewidth=1, label="true")
offset_ax.set(xlabel="row", ylabel="offset, rows")
offset_ax.legend(frameon=False)
for ax, (name, true_value) in zip(marginal_axes, TRUE_PARAMETERS.items(), strict=True):
    draw_histogram(ax, posterior.draws[name].ravel(), name, true_value, "true")
save_figure(figure, "bayesian_sine.png")
