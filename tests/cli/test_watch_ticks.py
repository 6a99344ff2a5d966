"""`watch` on real trades, with their exact timestamps and times of receipt."""

import re

import pandas as pd
import pytest


@pytest.fixture
def write_venues(data):
    """A function that writes three hours of trades. From 16:00 the last venue's clock is `late`."""

    def write_files(*names, late="0s"):
        for name in names:
            frame = pd.read_parquet(data / f"markets/btc_venues/{name}.parquet")
            frame = frame[frame["time"].dt.hour.between(14, 16)]
            if name == names[-1]:
                frame.loc[frame["time"].dt.hour == 16, "time"] += pd.Timedelta(late)
            frame.to_parquet(f"{name}.parquet", index=False)
        return [f"{name}.parquet" for name in names]

    return write_files


def test_alert_names_the_shift_its_start_and_the_late_clock(cli, write_venues):
    paths = write_venues("bitstamp", "coinbase", late="2s")
    stderr = cli("watch", *paths, "--every", "1s", "--max-lag", 10, "--quiet").stderr
    pattern = (
        r"bitstamp now leads coinbase by .*\. coinbase has been ([\d.]+) s later relative to "
        r"bitstamp since about (.*) UTC\. The latency of coinbase fell by ([\d.]+) s with it"
    )
    [(shift, start, latency)] = re.findall(pattern, stderr)
    assert (float(shift), float(latency)) == pytest.approx((2, 2), rel=0.2)
    assert abs(pd.Timestamp(start) - pd.Timestamp("2026-01-05 16:00")) < pd.Timedelta("10min")
    assert "On receipt times, coinbase leads bitstamp by" in stderr
    assert re.search("At the end, .* bitstamp leads coinbase by", stderr)


def test_ranking_shows_leads_below_a_bar_and_price_discovery(terminal_cli, write_venues):
    paths = write_venues("kraken", "bitstamp", "coinbase")
    screen = terminal_cli("watch", *paths, "--every", "1s", "--max-lag", 10)
    assert "Ranking over the whole run: coinbase (leads 2, follows 0)" in screen
    assert re.search(r"Price discovery: coinbase [6-9]\d%", screen)
    assert re.search(r"coinbase → bitstamp +\d+ ms", screen)
