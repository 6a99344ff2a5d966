import numpy as np
import pytest

from streamts.app.settings import MAX_BARS, Settings, choose
from streamts.durations import DAY, SECOND, parse_duration
from tests.report.inputs import build_table, read_directory, simulate_pair


def build_ticks(*times):
    return {
        str(i): build_table(item.astype(np.int64), np.ones(len(item)))
        for i, item in enumerate(times)
    }


def test_settings_for_recorded_files(data):
    assert choose(read_directory(data / "daily")) == Settings("1d", "10d")
    assert choose(read_directory(data / "ticks")) == Settings("1s", "1min")


@pytest.mark.parametrize("every", ["100ms", "1s", "3min", "1h", "1d", "1w"])
def test_regular_series_use_spacing_as_bar_length(every):
    assert choose(simulate_pair(500, every)).every == every


def test_largest_regular_spacing_sets_bar_length():
    weekdays = np.flatnonzero(np.arange(400) % 7 < 5) * DAY
    assert choose(build_ticks(np.arange(9600) * DAY // 24, weekdays)).every == "1d"


def test_jittered_spacing_is_rounded():
    jitter = np.random.default_rng(1).normal(0, 0.05, 500)
    assert choose(build_ticks((np.arange(500) * 10 + jitter) * SECOND)).every == "10s"


def test_irregular_ticks_get_shorter_bars_ignoring_gaps():
    spacings = np.random.default_rng(1).exponential(SECOND, (2, 5000))
    spacings[:, 2500] = 50_000 * SECOND
    assert choose(build_ticks(*spacings.cumsum(axis=1))) == Settings("100ms", "6s")


def test_long_span_increases_bar_length_unless_last_is_set():
    times = np.append(0, 300 * DAY + np.arange(1000) * 10**6)
    assert 300 * DAY / parse_duration("every", choose(build_ticks(times, times)).every) < MAX_BARS
    assert choose(build_ticks(times, times), last=500).every == "1ms"


def test_short_sample_limits_max_lag():
    assert choose(simulate_pair(45, "1d")).max_lag == "4d"


def test_explicit_max_lag_is_rounded_up_to_bars():
    assert choose(simulate_pair(), every="5s") == Settings("5s", "150s")
    assert choose(simulate_pair(), every="5s", max_lag="12s") == Settings("5s", "15s")
