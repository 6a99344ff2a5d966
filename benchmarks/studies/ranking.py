"""Measure the false positive rate and power of a report's leads among ten simulated series.

python -m benchmarks.studies.ranking
"""

import numpy as np
import pyarrow as pa

from streamts import simulate
from streamts.app.report import build_report

SERIES_COUNT, REPORT_COUNT, MAX_LEAD = 10, 200, 5
# Label: (row_count, weight, activity, lead), the simulation parameters.
CASES = {
    "Unrelated": (3000, 0.0, 1.0, 0),
    "Related, no lead": (3000, 1.0, 1.0, 0),
    "Related, no lead, sparse ticks": (3000, 1.0, 0.2, 0),
    "One leads by 5 rows": (3000, 1.0, 1.0, 5),
    "One leads by 5 rows, sparse ticks": (3000, 1.0, 0.2, 5),
    "The same over 15,000 rows": (15_000, 1.0, 0.2, 5),
    "Related, no lead, exact timestamps": (100_000, 1.0, 0.02, 0),
    "One leads by a tick spacing, exact timestamps": (100_000, 1.0, 0.02, 50),
}


def simulate_factor_market(
    row_count: int, weight: float, activity: float, lead: int, seed: int
) -> dict[str, pa.Table]:
    """Return a tick table for each of `SERIES_COUNT` simulated series.

    `weight` is the loading on a common factor, and `activity` the fraction of rows with a tick.
    The first series leads the others by `lead` rows.
    """
    rng = np.random.default_rng(seed)
    volatility = 1e-4 * np.exp(simulate.arma(row_count, [0.98], sigma=0.1, seed=rng))
    factor, ticks = rng.standard_t(4, row_count + max(lead, MAX_LEAD)), {}
    for i in range(SERIES_COUNT):
        shocks = weight * factor[0 if i else lead :][:row_count] + rng.standard_t(4, row_count)
        prices = np.exp(np.cumsum(volatility * shocks))
        prices[rng.random(row_count) >= activity] = np.nan
        ticks[str(i)] = simulate.ticks({str(i): prices})
    return ticks


def main() -> None:
    print("| Ten series | Reports with a false lead | True leads found |\n|---|---|---|")
    for name, (row_count, weight, activity, lead) in CASES.items():
        false_report_count = true_lead_total = 0
        for seed in range(REPORT_COUNT):
            ticks = simulate_factor_market(row_count, weight, activity, lead, seed)
            pairs = build_report(ticks).json()["pairs"]
            leaders = [pair["leader"] for pair in pairs if pair["leader"]]
            true_lead_count = leaders.count("0") if lead else 0
            false_report_count += len(leaders) > true_lead_count
            true_lead_total += true_lead_count
        power = f"{true_lead_total / (REPORT_COUNT * (SERIES_COUNT - 1)):.0%}" if lead else ""
        print(f"| {name} | {false_report_count} of {REPORT_COUNT} | {power} |")


if __name__ == "__main__":
    main()
