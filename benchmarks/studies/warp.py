"""Print the tables of docs/warp-regression.md.

python -m benchmarks.studies.warp simulated | lynx | bitcoin --prices FILE
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from statsmodels.tsa.ar_model import ar_select_order

import streamts as st
from streamts.warp.simulate import warped_campaigns, warped_sine

FIRST_SEED = 1000  # the tests and examples use lower seeds
TRAIN_ROW_COUNT = 181
LYNX_PATH = Path(__file__).parents[2] / "examples" / "warp" / "lynx.txt"


def compute_coverage(y, low, high):
    return np.mean((low <= y) & (y <= high))


def evaluate_forecasts(seeds, **settings):
    errors, coverages, sigma_t_estimates = [], [], []
    for seed in seeds:
        y = warped_sine(seed=seed).y
        model = st.WarpRegression(**settings).fit(y[:TRAIN_ROW_COUNT])
        forecast = model.predict(len(y) - TRAIN_ROW_COUNT)
        errors.append(abs(model.amplitude - 1))
        coverages.append(compute_coverage(y[TRAIN_ROW_COUNT:], forecast.low, forecast.high))
        sigma_t_estimates.append(model.sigma_t)
    print(
        f"sine {settings}: median amplitude error {np.median(errors):.1%}, "
        f"coverage {np.mean(coverages):.1%}, median sigma_t {np.median(sigma_t_estimates):.2f}"
    )


def evaluate_filter(seeds):
    coverages = []
    for seed in seeds:
        y = warped_sine(seed=seed).y
        result = st.WarpFilter(period=100).update_many(y)
        rows = np.flatnonzero(np.isfinite(result.forecast[:-1]))
        coverages.append(compute_coverage(y[rows + 1], result.low[rows], result.high[rows]))
    print(f"filter: one-step coverage {np.mean(coverages):.1%}")


def evaluate_posteriors(seeds, amplitude):
    truth = {"amplitude": amplitude, "sigma_y": 0.2, "sigma_t": 1.4}
    covered_counts, converged, times = dict.fromkeys(truth, 0), 0, []
    for seed in seeds:
        y, start_time = warped_sine(seed=seed, **truth).y, time.process_time()
        model = st.WarpRegression(period=100).fit(y)
        fit_end_time = time.process_time()
        posterior = model.sample()
        times.append((fit_end_time - start_time, time.process_time() - start_time))
        converged += posterior.converged
        for name, value in truth.items():
            covered_counts[name] += int(compute_coverage(value, *posterior.interval(name)))
    print(f"posterior, amplitude {amplitude}: covered {covered_counts}, converged {converged}")
    for name, seconds in zip(("point fit", "with posterior"), np.transpose(times), strict=True):
        print(f"  {name}: median {np.median(seconds):.3f} s of CPU, longest {seconds.max():.3f} s")


def evaluate_campaigns(seeds):
    amplitudes = []
    for seed in seeds:
        y, _, x, starts = warped_campaigns(seed=seed)
        mask = np.where(x > 0.25, 1.0, 0.05)
        amplitudes.append(st.WarpRegression().fit(y, x, pins=starts, mask=mask).amplitude)
    errors = np.abs(np.array(amplitudes) / 1.8 - 1)
    print(
        f"adstock: median amplitude {np.median(amplitudes):.3f}, median error "
        f"{np.median(errors):.1%}, largest {errors.max():.1%}, {(errors < 0.05).sum()} within 5%"
    )


def compute_crps(samples, y):
    """Return the mean continuous ranked probability score of the forecast `samples` for `y`."""
    sorted_samples, count = np.sort(samples, axis=0), len(samples)
    spread = (2 * np.arange(count) - count + 1) @ sorted_samples / count**2
    return np.mean(np.abs(sorted_samples - y).mean(axis=0) - spread)


def build_parameter_grid(**choices):
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def rank_candidates(candidates, train, horizon, origins):
    """Return `candidates` sorted by the CRPS of their rolling-origin forecasts within `train`."""

    def compute_score(settings):
        models = (st.WarpRegression(**settings).fit(train[:origin]) for origin in origins)
        return sum(
            compute_crps(
                model.predict(horizon, samples=500).samples, train[origin : origin + horizon]
            )
            for model, origin in zip(models, origins, strict=True)
        )

    return sorted(candidates, key=compute_score)


def print_scores(name, test, mean, low, high):
    correlation, rmse = np.corrcoef(mean, test)[0, 1], np.sqrt(np.mean((mean - test) ** 2))
    coverage = compute_coverage(test, low, high)
    print(f"  {name}: correlation {correlation:.3f}, RMSE {rmse:.4g}, coverage {coverage:.1%}")


def evaluate_holdout(train, test, settings):
    """Print the scores on `test` of the model with `settings`, with and without time warping."""
    print(settings)
    for name, timing_scale in ("warp", None), ("fixed period", 0):
        model = st.WarpRegression(**settings, timing_scale=timing_scale).fit(train)
        forecast = model.predict(len(test))
        name = f"{name}, periods {np.round(model.periods, 1)}"
        print_scores(name, test, forecast.mean, forecast.low, forecast.high)


def forecast_autoregression(train, horizon, trend):
    """Return the name, forecast means and standard errors of the AR model that AIC selects."""
    model = ar_select_order(train, 12, ic="aic", trend=trend).model
    prediction = model.fit().get_prediction(len(train), len(train) + horizon - 1)
    return f"AR({len(model.ar_lags)})", prediction.predicted_mean, prediction.se_mean


def run_lynx_study():
    train, test = np.split(np.loadtxt(LYNX_PATH).ravel(), [90])
    candidates = build_parameter_grid(log=(False, True), cycles=(1, 2), harmonics=(1, 2, 3))
    candidates = rank_candidates(candidates, train, 24, (54, 58, 62, 66))
    evaluate_holdout(train, test, candidates[0])
    evaluate_holdout(
        train, test, next(settings for settings in candidates if settings["cycles"] == 2)
    )
    name, mean, sd = forecast_autoregression(np.log(train), 24, "c")
    print_scores(name, test, *np.exp([mean + sd**2 / 2, mean - 1.96 * sd, mean + 1.96 * sd]))


def run_bitcoin_study(path):
    train, test = np.split(np.log(st.read_ticks(path)["value"].to_numpy()), [-365])
    candidates = build_parameter_grid(
        trend=("linear", "log"), envelope=(False, True), weight=(0.03, 0.01, 0.003)
    )
    origins = len(train) - 365 * np.arange(1, 5)
    evaluate_holdout(train, test, rank_candidates(candidates, train, 365, origins)[0])
    name, mean, sd = forecast_autoregression(train, 365, "ct")
    print_scores(name, test, mean, mean - 1.96 * sd, mean + 1.96 * sd)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("simulated", "lynx", "bitcoin"))
    parser.add_argument("--prices", help="for bitcoin: a file of daily closing prices")
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    if options.study == "lynx":
        run_lynx_study()
    elif options.study == "bitcoin":
        run_bitcoin_study(options.prices or parser.error("the bitcoin study requires --prices"))
    else:
        seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
        st.WarpRegression(period=100).fit(warped_sine().y).sample()  # compile before timing
        evaluate_forecasts(seeds, period=100)
        evaluate_forecasts(seeds)
        evaluate_forecasts(seeds, period=100, timing="bridge", knots=8)
        evaluate_filter(seeds)
        evaluate_campaigns(seeds)
        evaluate_posteriors(seeds, amplitude=1.0)


if __name__ == "__main__":
    main()
