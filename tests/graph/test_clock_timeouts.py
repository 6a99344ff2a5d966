"""Time faults whose outcome depends on the local clock, in live runs on simulated time."""

import pytest

from tests.graph.helpers import SECOND
from tests.graph.simulated_run import DAY, NOW, YEAR, SimulatedRun, Tick, make_ticks

pytestmark = pytest.mark.parametrize("kind", ["graph", "pair", "many_pairs"])
local_clocks = pytest.mark.parametrize("local", [NOW, NOW + 1000 * DAY], ids=["near", "far"])
IDLE_AFTER = 30


def run_seconds(run, seconds, keys="ab", offsets=None, **options):
    for second in seconds:
        run.run_second(make_ticks([second], keys, offsets=offsets), **options)


def get_row_values(run, key):
    values = (row["ab".index(key) + 1] for row in run.rows)
    return [value for value in values if value is not None]


@local_clocks
@pytest.mark.parametrize("layout", ["socket", "devices"])
@pytest.mark.parametrize("pause", [15, 25, 600])
def test_last_tick_after_a_pause_is_in_a_row_within_idle_after(kind, local, layout, pause):
    run = SimulatedRun(kind, layout, local)
    run_seconds(run, range(40), "a")
    run_seconds(run, range(pause), "")
    run.run_second([Tick("a", (NOW + 40 + pause) * SECOND, 99.0)])
    run_seconds(run, range(IDLE_AFTER), "")
    assert get_row_values(run, "a") == [*range(40), 99]


@local_clocks
def test_source_that_is_down_holds_the_other_for_idle_after_only(kind, local):
    run = SimulatedRun(kind, "two_sockets", local)
    run_seconds(run, range(20))
    run_seconds(run, range(20, 21 + IDLE_AFTER), "a")
    assert get_row_values(run, "a") == list(range(19 + IDLE_AFTER))
    run_seconds(run, range(21 + IDLE_AFTER, 400), "a")
    run_seconds(run, range(400, 420))
    assert get_row_values(run, "a") == list(range(418))
    assert get_row_values(run, "b") == [*range(20), *range(400, 418)]


@local_clocks
@pytest.mark.parametrize("layout", ["two_sockets", "mixed"])
def test_backlog_of_300_bars_is_not_late(kind, local, layout):
    run = SimulatedRun(kind, layout, local)
    run_seconds(run, range(20))
    run_seconds(run, range(20, 320), "a", backlogged_sources={1})
    run.run_second(make_ticks(range(20, 320), "b"))
    assert run.rejections == []
    assert get_row_values(run, "a") == get_row_values(run, "b") == list(range(318))


@local_clocks
@pytest.mark.parametrize("layout", ["socket", "two_sockets"])
def test_delayed_burst_is_no_clock_step(kind, local, layout):
    run = SimulatedRun(kind, layout, local)
    run_seconds(run, range(20))
    run_seconds(run, range(20, 120), "a")
    run.run_second(make_ticks(range(20, 120), "b"))
    run_seconds(run, range(120, 130))
    assert get_row_values(run, "a") == list(range(128))
    assert [row[0] for row in run.rows] == sorted(row[0] for row in run.rows)


@local_clocks
@pytest.mark.parametrize("period", [10, 20])
def test_sparse_key_contradicts_a_dense_wrong_one(kind, local, period):
    run = SimulatedRun(kind, "socket", local)
    for second in range(200):
        offsets = {"b": YEAR * (45 <= second < 145)}
        run_seconds(run, [second], "b" if second % period else "ab", offsets)
    assert {(tick.key, tick.reason) for tick in run.rejections} == {("b", "wild")}
    assert get_row_values(run, "b") == [*range(45), *range(145, 198)]


@local_clocks
@pytest.mark.parametrize("layout", ["socket", "devices", "two_sockets"])
@pytest.mark.parametrize("step", [32, 35, 45])
def test_step_back_by_little_more_than_idle_after_loses_no_tick(kind, local, layout, step):
    run = SimulatedRun(kind, layout, local)
    run_seconds(run, range(60))
    run_seconds(run, range(60, 120), offsets={"a": -step, "b": -step})
    assert get_row_values(run, "a") == get_row_values(run, "b") == list(range(118))


@local_clocks
@pytest.mark.parametrize("offset", [3600, YEAR])
@pytest.mark.parametrize("lag", [0, 3])
def test_feed_that_starts_ahead_rejoins_the_other_when_corrected(kind, local, offset, lag):
    run = SimulatedRun(kind, "two_sockets", local)
    run_seconds(run, range(5), "b", {"b": offset})
    run_seconds(run, range(5, 20), offsets={"b": offset})
    run_seconds(run, range(20, 100), offsets={"b": -lag})
    assert [value for value in get_row_values(run, "a") if value < 90] == list(range(5, 90))
    # A key that starts to lag loses the ticks of the bars that close before that is known.
    assert set(range(50 if lag else 20, 98)) <= set(get_row_values(run, "b"))


@pytest.mark.parametrize("first_key", ["a", "b"])
@pytest.mark.parametrize("offset", [-NOW, YEAR], ids=["1970", "next_year"])
def test_device_with_a_wrong_year_from_the_start_holds_no_other(kind, first_key, offset):
    run = SimulatedRun(kind, "devices")
    run_seconds(run, range(5), first_key, {"b": offset})
    run_seconds(run, range(5, 100), offsets={"b": offset})
    assert get_row_values(run, "a") == list(range(0 if first_key == "a" else 5, 98))
    assert ("b", "late" if offset < 0 else "wild") in {(t.key, t.reason) for t in run.rejections}


def test_rejected_tick_of_a_dead_feed_leaves_no_candidate(kind):
    run = SimulatedRun(kind, "two_sockets")
    run_seconds(run, range(20), "abc")
    run_seconds(run, [20], "ab", {"b": YEAR})
    run_seconds(run, range(21, 60), "ac")
    assert not run.executor.has_pending_ticks  # or every tick would take the slow path


def test_sparse_feed_whose_first_two_ticks_are_wrong_loses_no_other(kind):
    run = SimulatedRun(kind, "socket", NOW + 1000 * DAY)
    for second in range(400):
        run_seconds(run, [second], "" if second % 60 else "a", {"a": YEAR * (second < 120)})
    assert get_row_values(run, "a")[-5:] == [120, 180, 240, 300, 360]


@pytest.mark.parametrize("layout", ["socket", "devices"])
@pytest.mark.parametrize(
    ("delay", "pause", "is_reported"),
    [(0, 400, False), (900, 400, False), (900, 0, True), (-900, 400, True)],
    ids=["current", "delayed", "delayed_without_pause", "ahead_of_local_clock"],
)
def test_jump_after_idle_period_is_no_clock_step(kind, layout, delay, pause, is_reported, caplog):
    run = SimulatedRun(kind, layout, NOW + delay)
    run_seconds(run, range(20))
    run_seconds(run, range(pause), "")
    run_seconds(run, range(420, 460))
    assert get_row_values(run, "a") == [*range(20), *range(420, 458)]
    assert ("gap or clock step 1: " in caplog.text) is is_reported
