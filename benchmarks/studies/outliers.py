"""What `OutlierFilter` rejects on the raw equity tape, on clean feeds and on simulations.

Run as `python -m benchmarks.studies.outliers DATA_DIRECTORY`.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import streamts as st

SYMBOLS = "spy", "bac", "aig"
PERIODS = {
    "days 1 to 3 (tuning)": slice(None, "2013-10-09"),
    "days 4 and 5": slice("2013-10-10", None),
    "all 5 days": slice(None),
}


def filter_series(series):
    """Return `series`, which is indexed by time, with NaN for each rejected value."""
    time = (series.index - series.index[0]).as_unit("ns").asi8.astype(float)
    return pd.Series(
        st.OutlierFilter().for_ticks(None).update_many(time, series).value, series.index
    )


def load_tape(directory):
    """Return the raw, filtered, on-exchange and ideally filtered prices of each symbol."""
    tape = {}
    for symbol in SYMBOLS:
        trades = pd.read_parquet(directory / f"markets/equities/{symbol}.parquet").set_index("time")
        on_exchange = trades.price.where(trades.exchange != "D")
        tape[symbol] = pd.DataFrame(
            {
                "raw": trades.price,
                "filtered": filter_series(trades.price),
                "on_exchange": on_exchange,
                # An ideal filter, which knows the exchange and keeps prints within 2 cents of it.
                "ideal": trades.price.where((trades.price - on_exchange.ffill()).abs() < 0.025),
            }
        )
    return tape


def compute_correlations(a, b, is_held):
    """Correlate 1 min returns by column, over held prices or over the bars with both prices."""
    bars = [np.log(prices.resample("1min").last()) for prices in (a, b)]
    correlations = {}
    for column in a:
        pair = pd.concat([prices[column] for prices in bars], axis=1, sort=True)
        returns = (pair.ffill() if is_held else pair.dropna()).diff()
        correlations[column] = returns.corr().iloc[0, 1]
    return correlations


def print_tape_table(tape):
    print(
        "| Days | Pair | Bars | Raw | Filtered | On-exchange | Ratio | Ideal |\n" + "|---" * 8 + "|"
    )
    for (period, days), is_held, (a, b) in itertools.product(
        PERIODS.items(), (True, False), itertools.combinations(SYMBOLS, 2)
    ):
        raw, filtered, expected, ideal = compute_correlations(
            tape[a].loc[days], tape[b].loc[days], is_held
        ).values()
        print(
            f"| {period} | {a.upper()}, {b.upper()} | {'held' if is_held else 'shared'} "
            f"| {raw:.3f} | {filtered:.3f} | {expected:.3f} | {filtered / expected:.0%} "
            f"| {ideal / expected:.0%} |"
        )
    for symbol, prices in tape.items():
        rejected = prices[prices.filtered.isna()]
        print(
            f"{symbol}: {len(rejected)} of {len(prices):,} rejected, "
            f"{rejected.on_exchange.count()} of them on-exchange"
        )


def generate_clean_feeds(directory):
    for path in sorted(directory.glob("markets/*/*.parquet")):
        if path.parent.name != "equities":
            yield (
                f"{path.parent.name}/{path.stem}",
                pd.read_parquet(path).set_index("time").iloc[:, 0],
            )
    for path in sorted([*directory.glob("daily/*.csv"), *directory.glob("series/*.csv")]):
        yield path.stem, pd.read_csv(path).iloc[:, -1].dropna().to_numpy(float)
    rng, count = np.random.default_rng(1), 1_000_000
    for name, shocks in ("Gaussian", rng.normal(size=count)), ("t(3)", rng.standard_t(3, count)):
        yield f"simulated {name} walk", shocks.cumsum()
        yield f"simulated {name} noise", shocks


def print_clean_table(directory):
    """Print the rejections in each clean feed, and the recall of bad values injected into it."""
    print(
        "\n| Feed | Values | Rejected | Share | Caught: 100x | Zero | Negated |\n"
        + "|---" * 7
        + "|"
    )
    for name, feed in generate_clean_feeds(directory):
        rejected_count = find_rejections(feed).sum()
        cells = [f"{len(feed):,}", f"{rejected_count}", f"{rejected_count / len(feed):.3%}"]
        rows = np.arange(50, len(feed), 211)
        for factor in 100, 0, -1:
            factors = np.ones(len(feed))
            factors[rows] = factor
            cells.append(f"{find_rejections(feed * factors)[rows].mean():.0%}")
        print(f"| {name} | {' | '.join(cells)} |")


def find_rejections(feed):
    if isinstance(feed, pd.Series):
        return (filter_series(feed).isna() & feed.notna()).to_numpy()
    return st.OutlierFilter().update_many(feed).fired


if __name__ == "__main__":
    data_directory = Path(sys.argv[1])
    print_tape_table(load_tape(data_directory))
    print_clean_table(data_directory)
