"""Writes snapshots of `LeadLagDrift`: `python -m tests.leadlag.drift_cases OUTPUT_FILE`.

The cases of `tests.formats.operator_cases` all precede the first alert, and use unsmoothed scores.
These cover each phase of a change, with smoothed scores and negative correlations too.
"""

import sys
from compression import zstd
from pathlib import Path

import msgspec
import numpy as np

import streamts as st

MAX_LAG, CHANGE_ROW, ROW_COUNT = 8, 4000, 8000
CONTINUATION_ROWS = 150


def simulate_broad_peak():
    """Return sparse prices whose response is spread over 7 lags, centered on -4 and then on 4."""
    rng = np.random.default_rng(0)
    leader, noise = rng.normal(size=(2, ROW_COUNT))
    before, after = (
        sum(np.roll(leader, lag) for lag in range(center - 3, center + 4)) for center in (-4, 4)
    )
    follower = np.where(np.arange(ROW_COUNT) < CHANGE_ROW, before, after) + 6 * noise
    prices = 100 * np.exp(1e-3 * np.cumsum([leader, follower], axis=1))
    prices[1, rng.random(ROW_COUNT) < 0.6] = np.nan
    return prices


def simulate_prices(lag, corr):
    return np.array(st.simulate.market(ROW_COUNT, lag, corr, activity=(1, 0.9), seed=1))


SCENARIOS = {
    "moved": lambda: simulate_prices({0: 2, CHANGE_ROW: 6}, -0.7),
    "reversed": simulate_broad_peak,
    "lost": lambda: simulate_prices(3, {0: 0.8, CHANGE_ROW: 0}),
}


def build_case(prices, row):
    operator = st.LeadLagDrift(MAX_LAG)
    operator.update_many(*prices[:, :row])
    snapshot, inputs = operator.snapshot(), prices[:, row : row + CONTINUATION_ROWS]
    result = operator.update_many(*inputs)._asdict()
    outputs = {name: column.astype(float).tolist() for name, column in result.items()}
    return {"snapshot": snapshot, "inputs": inputs.tolist(), "outputs": outputs}


def generate_cases():
    for name, simulate in SCENARIOS.items():
        prices = simulate()
        result = st.LeadLagDrift(MAX_LAG).update_many(*prices)
        [alert_row] = np.flatnonzero(result.fired)
        rows = {
            "unconfirmed": np.flatnonzero(np.isfinite(result.evidence))[0] + 1,
            "pending": alert_row,
            "alerted": alert_row + 1,
        }
        yield from ((f"{name}-{phase}", build_case(prices, row)) for phase, row in rows.items())


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(zstd.compress(msgspec.msgpack.encode(dict(generate_cases())), 19))
