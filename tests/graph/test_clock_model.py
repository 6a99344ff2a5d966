"""Random simulated sessions with time faults, compared with a plain Python model of the clock."""

import functools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pyarrow as pa
import pytest

import streamts as st
from streamts.runtime.storage.checkpoint_store import CheckpointStore
from tests.graph.clock_model import IDLE_AFTER, ClockModel
from tests.graph.helpers import SECOND
from tests.graph.simulated_run import DAY, LAYOUTS, NOW, YEAR, SimulatedRun, Tick, build_graph

SEEDS = range(16)
FAULT_COUNT, RECOVERY_SECONDS = 3, 45
OFFSETS = 15, 35, 45, 3600, 5 * DAY, YEAR
MAX_LAG = 6  # seconds, of a key's steady offset and its disorder together


@dataclass
class Session:
    layout: str
    local_seconds: int
    arrivals: dict = field(default_factory=lambda: defaultdict(list))  # by second
    backlogs: dict = field(default_factory=lambda: defaultdict(set))  # sources, by second
    restarts: set = field(default_factory=set)
    faults: list = field(default_factory=list)  # the kind, keys, start, end and offset of each
    created_at: list = field(default_factory=list)  # the second, by a tick's value
    duration: int = 0


def simulate_session(seed):
    """Faults follow each other, with time to recover. A tick's value is its serial number."""
    rng = random.Random(seed)
    layout = list(LAYOUTS)[seed % len(LAYOUTS)]
    session, owners = Session(layout, NOW + rng.choice([0, 1000 * DAY])), LAYOUTS[layout][1]
    end = rng.choice([0, 15])
    for _ in range(FAULT_COUNT):
        kind = rng.choice(["wrong", "wrong", "wrong", "step", "idle", "outage", "backlog"])
        keys = "abc" if kind in ("step", "outage") else rng.choice(["a", "b", "c", "abc"])
        if kind == "backlog":
            keys = [key for key in "abc" if owners[key] == owners[keys[0]]]
        start, end = end, end + (0 if kind == "step" else rng.choice([1, 2, 4, 12, 28, 60]))
        session.faults.append((kind, keys, start, end, rng.choice(OFFSETS) * rng.choice([1, -1])))
        end += RECOVERY_SECONDS
    session.duration = end
    session.restarts = set(rng.sample(range(1, end), rng.randint(0, 2)))
    rates = {key: rng.choice([1, 1, 2, 0.2 if key != "a" else 1]) for key in "abc"}
    lags = {key: rng.choice([0, 0, 0, 3]) for key in "abc"}
    disorder = rng.choice([0, 0.5, 2])
    for second in range(end):
        keys = [key for key in "abc" for _ in range(int(rates[key] + rng.random()))]
        rng.shuffle(keys)
        for index, key in enumerate(keys):
            time = second + index / len(keys) - lags[key] - disorder * rng.random()
            add_tick(session, key, second, time, owners[key])
    return session


def add_tick(session, key, second, time, source):
    arrival = second
    for kind, keys, start, end, offset in session.faults:
        if kind == "step" and second >= start:
            time += offset
        elif key in keys and start <= second < end:
            if kind in ("idle", "outage"):
                return
            if kind == "wrong":
                time += offset
            else:
                arrival = end
                for delayed_second in range(start, end):
                    session.backlogs[delayed_second].add(source)
    value = float(len(session.created_at))
    session.arrivals[arrival].append(Tick(key, NOW * SECOND + round(time * SECOND), value))
    session.created_at.append(second)


def run_session(session, kind, seed, restore_probability=0.0):
    rng, run = random.Random(seed), SimulatedRun(kind, session.layout, session.local_seconds)
    for second in range(session.duration):
        if rng.random() < restore_probability:
            run.restore_snapshot()
        if second in session.restarts:
            run.start_sources()
        run.run_second(session.arrivals[second], rng, session.backlogs[second])
    run.finish()
    return run


@functools.cache
def get_reference_run(seed):
    session = simulate_session(seed)
    return session, run_session(session, "graph", seed=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_and_rejections_equal_the_model(seed):
    _, run = get_reference_run(seed)
    model, row_seconds = ClockModel("ab"), []
    for entry, second in zip(run.log, run.entry_seconds, strict=True):
        model.apply(entry)
        row_seconds += [second] * (len(model.rows) - len(row_seconds))
    assert run.rejections == model.rejections
    assert run.rows == model.rows
    assert run.row_seconds == row_seconds


@pytest.mark.parametrize("seed", SEEDS)
def test_graph_equals_one_of_many_pairs(seed):
    session, expected = get_reference_run(seed)
    run = run_session(session, "many_pairs", seed=1, restore_probability=0.01)
    assert run.rows == expected.rows
    assert run.row_seconds == expected.row_seconds
    assert Counter(expected.rejections) <= Counter(run.rejections)


@pytest.mark.parametrize("seed", SEEDS)
def test_snapshots_and_chunking_change_nothing(seed):
    session, expected = get_reference_run(seed)
    run = run_session(session, "graph", seed=2, restore_probability=0.1)
    assert pa.Table.from_batches(run.batches) == pa.Table.from_batches(expected.batches)
    assert run.row_seconds == expected.row_seconds
    assert run.rejections == expected.rejections
    assert run.graph.stats == expected.graph.stats


@pytest.mark.parametrize("seed", SEEDS)
def test_every_tick_is_in_one_row_or_one_counter(seed):
    session, run = get_reference_run(seed)
    ticks = {tick.value: tick for group in session.arrivals.values() for tick in group}
    emitted = [value for row in run.rows for value in row[1:] if value is not None]
    rejected = [tick.value for tick in run.rejections]
    assert max(Counter(emitted + rejected).values()) == 1
    latest_times = defaultdict(int)  # by key and bar
    for time, *values in run.rows:
        for key, value in zip("ab", values, strict=True):
            if value is not None:
                assert (ticks[value].key, ticks[value].time // SECOND * SECOND) == (key, time)
                latest_times[key, time] = max(latest_times[key, time], ticks[value].time)
    stored = [t for t in ticks.values() if t.key != "c" and t.value not in set(rejected)]
    assert all(t.time <= latest_times[t.key, t.time // SECOND * SECOND] for t in stored)
    stats = run.graph.stats
    assert sum(item.ticks for item in stats.inputs.values()) == len(stored)
    assert (stats.late + stats.wild, stats.pending) == (len(rejected), 0)
    assert len(stored) + len(rejected) + stats.unknown == stats.ticks == len(ticks)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_resume_within_idle_after(seed):
    """From the first tick after a fault, plus the lag that the feed has without faults."""
    session, run = get_reference_run(seed)
    for *_, end, _ in session.faults:
        resumed_at = min(
            second
            for row, second in zip(run.rows, run.row_seconds, strict=True)
            if any(value is not None and session.created_at[int(value)] >= end for value in row[1:])
        )
        assert resumed_at - end <= IDLE_AFTER // SECOND + MAX_LAG


@pytest.mark.parametrize("seed", SEEDS)
def test_replay_equals_the_live_run(seed, tmp_path):
    _, run = get_reference_run(seed)
    store = CheckpointStore(None, tmp_path)
    store.open(build_graph("graph"))
    store.start_log()
    for entry in run.log:
        store.log.append(entry)
    store.log.sync()
    expected = pa.Table.from_batches(run.batches)
    assert build_graph("graph").run(st.Recording(tmp_path)) == expected  # from the log
    store.save(None, store.mark_log_end(is_final=True))
    store.retire_logs()
    store.close()
    assert list(tmp_path.glob("*.parquet"))
    graph = build_graph("pair")
    assert graph.run(st.Recording(tmp_path)).drop_columns("key") == expected
    assert graph.late_ticks == run.rejections
