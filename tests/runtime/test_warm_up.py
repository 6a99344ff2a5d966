"""A changed graph warms its new nodes from the recording, and gives an uninterrupted run's rows."""

import asyncio
import contextlib
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import streamts as st
from streamts.connectors import ArrowSink
from streamts.graph.base import get_executor
from streamts.runtime.storage import checkpoint_store, warm_up
from streamts.runtime.storage.checkpoint_store import CheckpointStore
from tests.graph.kinds import both_kinds, build_graph
from tests.runtime.helpers import (
    MemorySink,
    ResumableSource,
    RotatingSource,
    assert_same_rows,
    copy_live_directory,
    make_ticks,
    run_in_loop,
    simulate_market,
    wait_until,
)

TICKS = simulate_market(1200, disorder=0.8).append_column("size", pa.array([1.0, 2.0, 4.0] * 400))
RESTART = 700  # the number of ticks that the old graph gets


def define_old(a, b):
    return {"kept": st.RollingMean(9)(b.hold().diff()), "mean": st.RollingMean(5)(a.hold())}


def define_new(a, b):
    change = b.hold().diff()
    return {
        "kept": st.RollingMean(9)(change),
        "mean": st.RollingMean(25)(a.hold()),
        "std": st.RollingStd(20)(change),
    }


def define_tick_mean(window):
    return lambda a, b: {"kept": b.count(), "mean": st.RollingMean(window)(a.ticks)}


async def run_service(graph, directory, stop_at=None, ticks=TICKS, **options):
    """Return the rows of a run that stops at the tick `stop_at`, or at the end."""
    source, sink = RotatingSource(ticks, directory / "ticks", pause_at=stop_at), MemorySink()
    options = {"checkpoint": directory / "state", "record": directory / "ticks"} | options
    async with graph.stream(source, sinks=[sink, *options.pop("sinks", ())], **options) as run:
        await (run.wait() if stop_at is None else wait_until(lambda: source.is_paused))
    return sink.table


def compute_rows(graph, ticks=TICKS):
    graph.push_many(ticks)
    return pa.table(graph.close())


def assert_continues(before, after, expected):
    assert len(before) > 50
    assert_same_rows(after, expected[len(before) :])


@both_kinds
@pytest.mark.parametrize("old_lateness", ["2s", "1s", "6s"])
@pytest.mark.parametrize(
    "definitions",
    [(define_old, define_new), (define_tick_mean("3s"), define_tick_mean("20s"))],
    ids=["bars", "ticks"],
)
@run_in_loop
async def test_rows_equal_uninterrupted_run(kind, definitions, old_lateness, tmp_path, caplog):
    old, new = definitions
    before = await run_service(build_graph(kind, old, lateness=old_lateness), tmp_path, RESTART)
    after = await run_service(build_graph(kind, new, lateness="2s"), tmp_path)
    assert_continues(before, after, compute_rows(build_graph(kind, new, lateness="2s")))
    assert "all 700 ticks of the recording warmed" in caplog.text
    assert "window=2" in caplog.text.partition("warmed")[2].replace("'", "")


@both_kinds
@run_in_loop
async def test_new_tick_stream_and_field_fill_open_bars(kind, tmp_path):
    def define(a, b):
        volume = st.RollingSum(10)(a["size"].sum())
        return define_old(a, b) | {"volume": volume, "ticks": st.RollingMean("9s")(b.ticks)}

    before = await run_service(build_graph(kind, define_old, lateness="3s"), tmp_path, RESTART)
    after = await run_service(build_graph(kind, define, lateness="3s"), tmp_path)
    assert_continues(before, after, compute_rows(build_graph(kind, define, lateness="3s")))


@both_kinds
@pytest.mark.parametrize("is_trimmed", [False, True])
@run_in_loop
async def test_tail_suffices_for_finite_windows(kind, is_trimmed, tmp_path, monkeypatch, caplog):
    """The replay begins inside a segment, or where the retention limit has left off."""
    monkeypatch.setattr(checkpoint_store, "SEGMENT_BYTES", 6000)
    options = {"record_max_size": "25kB"} if is_trimmed else {}
    if not is_trimmed:
        monkeypatch.setattr(warm_up, "FIRST_TAIL_TICKS", 201)
        monkeypatch.setattr(warm_up, "MAX_GROWTH", 1)
    old, new = define_tick_mean("3s"), define_tick_mean("10s")
    before = await run_service(build_graph(kind, old), tmp_path, RESTART, **options)
    assert (tmp_path / "ticks/ticks-000000000001.parquet").exists() != is_trimmed
    after = await run_service(build_graph(kind, new), tmp_path)
    assert_continues(before, after, compute_rows(build_graph(kind, new)))
    assert ("the last 201 ticks" in caplog.text) != is_trimmed


@both_kinds
@run_in_loop
async def test_crash_repeats_no_row_in_files(kind, tmp_path):
    """The checkpoint is at tick 350, in the middle of a log that continues to tick 700."""
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    source = GatedSource(TICKS, pause_at=RESTART)
    options = {"checkpoint": live / "state", "record": live / "ticks", "checkpoint_every": "1h"}
    live.mkdir()
    graph = build_graph(kind, define_old)
    async with graph.stream(source, sinks=ArrowSink(live / "rows.arrows"), **options) as run:
        await wait_until(lambda: source.offset == 350)
        run._pipeline.log_is_full.set()
        await wait_until(lambda: run.stats.checkpoints == 2)
        source.gate.set()
        await wait_until(lambda: source.is_paused)
        copy_live_directory(live, crashed)
    shutil.rmtree(live)
    crashed.rename(live)
    await run_service(build_graph(kind, define_new), live, sinks=[ArrowSink(live / "rows.arrows")])
    before, after = (
        pa.ipc.open_stream((live / name).read_bytes()).read_all()
        for name in ("rows.1.arrows", "rows.arrows")
    )
    assert_continues(before, after, compute_rows(build_graph(kind, define_new)))

    # The copy of the old checkpoint works, although the recording no longer has its log.
    rows = await run_service(
        build_graph(kind, define_old), tmp_path, checkpoint=live / "state/previous", record=None
    )
    assert_continues(before, rows, compute_rows(build_graph(kind, define_old)))


class GatedSource(ResumableSource):
    """Waits for `gate` after 350 ticks."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.gate = asyncio.Event()

    async def __aiter__(self):
        async for batch in super().__aiter__():
            yield batch
            if self.offset == 350:
                await self.gate.wait()


@pytest.mark.parametrize("keys", [None, ["a"]], ids=["automatic", "new member"])
@run_in_loop
async def test_each_key_is_warmed(keys, tmp_path, caplog):
    def create_graph(window, keys):
        def define(x):
            return {"kept": x.hold(), "mean": st.RollingMean(window)(x.hold())}

        return st.KeyedGraph(define, "1s", keys=keys, threads=2)

    before = await run_service(create_graph(5, keys), tmp_path, RESTART)
    after = await run_service(create_graph(30, keys and ["a", "b"]), tmp_path)
    expected = compute_rows(create_graph(30, None))
    for key in "ab":
        old, new, rows = (t.filter(pc.field("key") == key) for t in (before, after, expected))
        assert len(new) > 100
        assert_same_rows(new, rows[len(old) or len(rows) - len(new) :])
    assert ("1 new member(s): ['b']" if keys else "in 2 of 2 member(s)") in caplog.text


@both_kinds
@run_in_loop
async def test_clock_step_and_faults_are_not_reported_again(kind, tmp_path):
    seconds = [*range(1000, 1100), 1090, *range(400)]
    ticks = make_ticks(*[(k, s, float(i % 13)) for i, s in enumerate(seconds) for k in "ab"])
    old, new = define_tick_mean("3s"), define_tick_mean("40s")
    before = await run_service(build_graph(kind, old), tmp_path, 504, ticks)
    after = await run_service(graph := build_graph(kind, new), tmp_path, None, ticks)
    assert_continues(before, after, compute_rows(build_graph(kind, new), ticks))
    assert (graph.stats.late, graph.late_ticks) == (2, [])


@pytest.mark.parametrize(
    ("limit", "is_corrupt", "message"),
    [("1ns", False, "exceeded warm_up_timeout"), ("10s", True, "can't be read"), (0, False, "")],
)
@run_in_loop
async def test_nodes_start_cold_without_replay(limit, is_corrupt, message, tmp_path, caplog):
    before = await run_service(build_graph("plain", define_old), tmp_path, RESTART)
    if is_corrupt:
        (tmp_path / "ticks/ticks-000000000001.parquet").write_bytes(b"PAR1")
    after = await run_service(build_graph("plain", define_new), tmp_path, warm_up_timeout=limit)
    expected = compute_rows(build_graph("plain", define_new))
    assert_continues(before, after.select(["time", "kept"]), expected.select(["time", "kept"]))
    assert after["mean"].null_count == 24
    assert message in caplog.text
    assert "warmed" not in caplog.text


@both_kinds
@run_in_loop
async def test_changed_threshold_raises_no_alert_for_recorded_ticks(kind, tmp_path):
    def create_graph(threshold):
        def define(a, b):
            change = a.hold().diff()
            return {"jump": st.Alert(cooldown=7)(abs(change) > threshold, change=change)}

        return build_graph(kind, define)

    before = await run_service(create_graph(0.2), tmp_path, RESTART)
    directories = {"checkpoint": tmp_path / "state", "record": tmp_path / "ticks"}
    async with create_graph(0.25).stream(ResumableSource(TICKS), **directories) as run:
        alerts = [alert async for alert in run.iterate_alerts() if alert.state == "firing"]
    expected = compute_rows(create_graph(0.25))[len(before) :]
    times = expected.filter(expected["jump_fired"])["time"].cast(pa.int64()).to_pylist()
    assert len(times) > 3
    assert [alert.time for alert in alerts] == times


@run_in_loop
async def test_python_object_is_warmed_once(tmp_path):
    class Total:
        total = 0.0

        def update(self, x):
            self.total += x
            return self.total

        def snapshot(self):
            return repr(self.total).encode()

        def restore(self, data):
            self.total = float(data)

    def create_graph(*names):
        def define(a, b):
            inputs = {"kept": a, "new": b}
            return {name: st.PythonNode(Total())(inputs[name]) for name in names}

        return build_graph("plain", define)

    before = await run_service(create_graph("kept"), tmp_path, RESTART)
    after = await run_service(create_graph("kept", "new"), tmp_path)
    assert_continues(before, after, compute_rows(create_graph("kept", "new")))


@run_in_loop
async def test_replayed_changes_of_members_reach_no_subscription(tmp_path):
    def create_graph(window):
        def define(x):
            return {"kept": x.hold(), "mean": st.RollingMean(window)(x.hold())}

        return st.KeyedGraph(define, "1s", keys=["a"])

    async def add_late(graph, stop_at, **directories):
        source, sink = GatedSource(TICKS, pause_at=stop_at), MemorySink()
        async with graph.stream(source, sinks=sink, **directories) as run:
            await wait_until(lambda: run.stats.ticks == 350)
            graph.add("b")
            graph.remove("a")
            source.gate.set()
            await (wait_until(lambda: source.is_paused) if stop_at else run.wait())
        return sink.table

    directories = {"checkpoint": tmp_path / "state", "record": tmp_path / "ticks"}
    before = await add_late(create_graph(5), RESTART, **directories)
    graph, changes = create_graph(80), []
    get_executor(graph).membership_observer = lambda *change: changes.append(change)
    with contextlib.closing(CheckpointStore(*directories.values(), None, 10)) as store:
        store.open(graph)
    assert changes == [([], [("a",)])]  # the checkpoint's own removal
    after = await run_service(create_graph(80), tmp_path)
    assert_continues(before, after, await add_late(create_graph(80), None))
