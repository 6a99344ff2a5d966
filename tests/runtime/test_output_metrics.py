"""The ages in `run.latest`, and output values as Prometheus gauges."""

import pickle
import time
import types

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import streamts as st
from streamts.runtime.live import latest_values
from tests.runtime.helpers import ManualSource, build_identity_graph, make_ticks, run_in_loop


@pytest.fixture
def clock(monkeypatch):
    """A manual clock for the ages."""
    clock = types.SimpleNamespace(now=1000.0)
    monkeypatch.setattr(latest_values, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def read_samples(run, name="streamts_output"):
    """Return each sample's value by its label values."""
    families = text_string_to_metric_families(run.metrics.text())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {tuple(sample.labels.values()): sample.value for sample in samples}


@run_in_loop
async def test_value_is_absent_once_it_is_stale(clock):
    graph = build_identity_graph("a", "b", "c", idle_after="10s")
    a = graph.input("a")
    graph.output(slow=a.resample("5s"), acf=st.ACF(2, 5)(a).acf, hot=st.Threshold(above=3)(a))
    async with graph.stream(source := ManualSource()) as run:
        await source.send(("b", 0, 7), *[("a", second, second) for second in range(8)])
        clock.now += 2
        latest = run.latest
        assert [latest.ages[name] for name in ("time", "a", "b", "c", "slow")] == [2, 2, 8, None, 4]
        assert pickle.loads(pickle.dumps(latest)).ages == latest.ages
        expected = {"a": 6, "b": 7, "slow": 4, "hot_active": 1, "hot_value": 6}
        assert read_samples(run) == {(name, ""): value for name, value in expected.items()}
        for name in "streamts_alerts_total", "streamts_active_alerts":
            assert read_samples(run, name) == {("hot", "warning"): 1}
        clock.now += 4
        assert ("b", "") not in read_samples(run)
        assert (run.latest["b"], "b" in run.latest.current) == (7, False)
        clock.now += 6
        assert read_samples(run) == {("slow", ""): 4}
        clock.now += 60
        assert read_samples(run) == {}


@run_in_loop
async def test_keyed_ages_equal_naive_computation(clock, monkeypatch):
    monkeypatch.setattr(latest_values, "MAX_BATCHES", 3)
    rng, last_rows, last_positive = np.random.default_rng(1), {}, {}

    async def record_rows(batch):
        for row in batch.to_pylist():
            last_rows[row["key"]] = row["time"], clock.now
            if row["positive"] is not None:
                last_positive[row["key"]] = row["time"]

    graph = st.KeyedGraph(lambda x: {"positive": x.filter(x > 0)}, "1s", lateness=0)
    async with graph.stream(source := ManualSource(), sinks=record_rows) as run:
        for second in range(80):
            clock.now += rng.random()
            await source.send(*[(key, second, rng.normal()) for key in rng.choice([*"abcde"], 2)])
            if second % 9 == 8:
                assert {key: row.ages["positive"] for key, row in run.latest.items()} == {
                    key: pytest.approx((newest - last_positive[key]).seconds + clock.now - emitted)
                    if key in last_positive
                    else None
                    for key, (newest, emitted) in last_rows.items()
                }


@run_in_loop
async def test_gauges_are_limited_and_omit_removed_keys():
    graph = st.KeyedGraph(lambda x: {"x": x, "double": 2 * x}, "1s", lateness=0)
    async with graph.stream(source := ManualSource()) as run:
        assert read_samples(run) == {}
        await source.send(*[(key, second, 1) for second in (0, 1) for key in 'dc"a'])
        graph.remove("a")
        assert len(read_samples(run)) == 6
        run.metrics.select_outputs(limit=3)
        assert read_samples(run) == {("x", '"'): 1, ("double", '"'): 2, ("x", "c"): 1}
        assert read_samples(run, "streamts_omitted_outputs") == {(): 3}
        run.metrics.select_outputs("double")
        assert read_samples(run) == {("double", key): 2 for key in '"cd'}
        run.metrics.select_outputs([])
        assert read_samples(run) == {}
        with pytest.raises(st.ArgumentError, match=r"from \['x', 'double'\], got \['y'\]"):
            run.metrics.select_outputs(["y"])


@run_in_loop
async def test_old_history_is_not_current():
    start = time.time() - 3600
    history = make_ticks(*[("a", start + second, 1) for second in range(5)])
    async with build_identity_graph("a").stream(ManualSource(), history=history) as run:
        assert (run.latest["a"], read_samples(run)) == (1, {})
        assert run.latest.ages["a"] == pytest.approx(3600, abs=100)
