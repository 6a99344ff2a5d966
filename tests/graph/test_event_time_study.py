"""The loss targets of `benchmarks.studies.event_time`, with longer batches to keep it quick."""

import numpy as np
import pytest

from benchmarks.studies.event_time import SCENARIOS, Deliveries, load_deliveries, measure_run
from tests.graph.helpers import SECOND

TICK_COUNT, SAMPLE_COUNT = 980_347, 50_000


@pytest.mark.parametrize("source_count", [1, 3])
def test_recorded_order_loses_at_most_nine_ticks(data, source_count):
    deliveries = load_deliveries(data, "", "")
    assert len(deliveries.ticks) == TICK_COUNT
    assert measure_run(deliveries, source_count, SECOND).lost_count <= 9


@pytest.mark.parametrize(("venue", "hold_up"), SCENARIOS[1:])
def test_delayed_venue_loses_under_a_thousandth_of_the_first_ticks(data, venue, hold_up):
    sample = Deliveries(*(c[:SAMPLE_COUNT] for c in load_deliveries(data, venue, hold_up)))
    delays = sample.received - sample.ticks["time"].cast("int64").to_numpy()
    assert np.count_nonzero(delays > 2 * SECOND) > 50  # the hold-up exceeds `lateness`
    for source_count in 1, 3:
        assert measure_run(sample, source_count, SECOND).lost_count < SAMPLE_COUNT / 1000
