"""Fit a cycle and a log trend to daily Bitcoin prices, with the last year held out."""

import argparse

import numpy as np
from plotting import ORANGE, create_panels, draw_forecast, draw_histogram, save_figure

import streamts as st
from streamts.connectors import read_ticks

HOLDOUT_DAYS = 365
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", help="daily closes over eight years or more, as CSV or Parquet")
ticks = read_ticks(parser.parse_args().file)
if len(ticks["key"].unique()) != 1:
    parser.error("file must contain exactly one series")

dates = ticks["time"].to_numpy().astype("datetime64[D]")
days = np.arange(dates[0], dates[-1] + np.timedelta64(1, "D"))
prices = np.full(len(days), np.nan)  # a day without a price stays missing
prices[days.searchsorted(dates)] = ticks["value"].to_numpy()
train, test = prices[:-HOLDOUT_DAYS], prices[-HOLDOUT_DAYS:]

# Price errors are autocorrelated for months. This weight counts a year as about one observation.
model = st.WarpRegression(trend="log", envelope=True, log=True, weight=0.003).fit(train)
forecast = model.predict(HOLDOUT_DAYS)
is_observed = np.isfinite(test)
correlation = np.corrcoef(np.log([forecast.mean[is_observed], test[is_observed]]))[0, 1]
print(f"a period of {model.periods[0]:.0f} days")
print(f"holdout correlation of log prices {correlation:.3f}")

figure, (series_ax, offset_ax, peak_ax, cycle_ax) = create_panels(
    "AAA;BCD", "Bitcoin, with the last year held out"
)
draw_forecast(series_ax, days, prices, model.fitted, forecast, marker_size=1)
series_ax.set(yscale="log", ylabel="price")
offset_ax.plot(days[:-HOLDOUT_DAYS], model.offset, color=ORANGE)
offset_ax.set(ylabel="offset, days")
offset_ax.tick_params(axis="x", rotation=45)
draw_histogram(peak_ax, model.next_peak(), "days until the cycle's next peak")
draw_histogram(
    cycle_ax, model.cycle_length(), "next cycle's length, days", model.periods[0], "period"
)
save_figure(figure, "bitcoin.png")
