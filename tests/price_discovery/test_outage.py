"""A venue's stale price during an outage does not count as price discovery."""

import json

import pandas as pd

from streamts.app.cli.demo import VENUES, _generate_frames
from streamts.app.price_discovery import PriceSeries, estimate_price_discovery


def test_simulated_leader_keeps_its_share_across_an_outage():
    ticks = pd.DataFrame(json.loads(frame) for _, frame in _generate_frames(30_000))
    bars = (
        ticks.assign(time=ticks["time"] // 5 * 5 * 10**6).groupby(["key", "time"])["value"].last()
    )
    series = {key: PriceSeries(bars[key].index.to_numpy(), bars[key].to_numpy()) for key in VENUES}
    [discovery] = estimate_price_discovery(series, 5 * 10**6)
    assert discovery.leader == VENUES[0]
