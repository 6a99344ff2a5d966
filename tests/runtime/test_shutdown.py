"""How a live run stops, is cancelled and fails."""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamts.runtime.live import supervisor
from tests.runtime.helpers import (
    ManualSource,
    MemorySink,
    ResumableSource,
    build_failing_graph,
    build_identity_graph,
    collect_rows,
    make_counting_ticks,
    make_ticks,
    run_in_loop,
    wait_until,
)


async def cancel_and_restart():
    graph, written = build_identity_graph("a"), []
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    async def write_batch(batch):
        await asyncio.sleep(0)
        written.extend(batch["a"].to_pylist())

    async def run_graph(source):
        async with graph.stream(source, sinks=[write_batch]) as run:
            await run.wait()

    for first, last in (0, 6), (6, 11):
        source = ResumableSource(make_counting_ticks(20)[first:], size=1, pause_at=last - first)
        task = asyncio.create_task(run_graph(source))
        await wait_until(lambda source=source: source.is_paused)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not source.is_open
        assert written == list(range(last - 1))
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert not logging.getLogger("streamts").handlers


@pytest.mark.parametrize("uses_worker_thread", [False, True])
def test_cancellation_leaves_no_task_or_handler(uses_worker_thread):
    test = run_in_loop(cancel_and_restart)
    if uses_worker_thread:
        with ThreadPoolExecutor() as pool:
            pool.submit(test).result()
    else:
        test()


@run_in_loop
async def test_cancellation_at_any_time_releases_resources(tmp_path):
    async def run_graph(source, sink):
        directories = {"checkpoint": tmp_path / "state", "record": tmp_path / "ticks"}
        async with build_identity_graph("a").stream(
            source, sinks=sink, history=make_counting_ticks(3), **directories
        ) as run:
            await run.wait()

    for delay in range(30):
        source, sink = ResumableSource(make_counting_ticks(50), size=1, pause_at=40), MemorySink()
        task = asyncio.create_task(run_graph(source, sink))
        await asyncio.sleep(delay * 0.0004)
        while task.cancel():  # noqa: ASYNC110 (it is cancelled repeatedly)
            await asyncio.sleep(delay % 3 * 0.001)
        assert task.cancelled()
        assert (source.is_open, sink.is_open) == (False, False)
        assert asyncio.all_tasks() == {asyncio.current_task()}


@run_in_loop
async def test_cancellation_times_out_on_blocked_sink(monkeypatch):
    monkeypatch.setattr(supervisor, "SHUTDOWN_TIMEOUT", 0.01)
    entered = asyncio.Event()

    async def block_forever(_):
        entered.set()
        await asyncio.Event().wait()

    async def run_graph():
        async with build_identity_graph("a").stream(
            make_counting_ticks(5), sinks=block_forever
        ) as run:
            await run.wait()

    task = asyncio.create_task(run_graph())
    await entered.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@run_in_loop
async def test_stop_ends_iteration_without_emitting_open_bars():
    source = ManualSource()
    async with build_identity_graph("a").stream(source) as run:
        await source.send(("a", 0, 1), ("a", 1, 2))
        assert run.is_running
        await run.stop()
        assert not run.is_running
        assert (await collect_rows(run))["a"].to_pylist() == [1]


@run_in_loop
async def test_sink_can_stop_its_run():
    async def stop_run(_):
        await run.stop()

    source = ManualSource()
    async with build_identity_graph("a").stream(source, sinks=stop_run) as run:
        await source.send(("a", 0, 1), ("a", 1, 2))
        await run.wait()


async def fail_write(_):
    raise ZeroDivisionError


async def generate_then_fail():
    yield make_counting_ticks(2)
    raise ZeroDivisionError


@pytest.mark.parametrize("action", ["iterating", "waiting", "exiting"])
@pytest.mark.parametrize("component", ["node", "sink", "source"])
@run_in_loop
async def test_failure_is_raised_to_awaiting_caller(component, action):
    graph = build_failing_graph() if component == "node" else build_identity_graph("a")
    source = (
        generate_then_fail()
        if component == "source"
        else ResumableSource(make_counting_ticks(9), size=1)
    )
    other_sink = MemorySink()

    async def run_graph():
        sinks = [other_sink, fail_write] if component == "sink" else [other_sink]
        async with graph.stream(source, sinks=sinks) as run:
            if action == "exiting":
                await wait_until(lambda: not run.is_running)
            else:
                await (collect_rows(run) if action == "iterating" else run.wait())
                pytest.fail("the error was not raised before the block exited")

    with pytest.raises(ZeroDivisionError):
        await run_graph()
    assert not other_sink.is_open


@run_in_loop
async def test_cancelled_sink_fails_run():
    async def cancel_write(_):
        raise asyncio.CancelledError

    async with build_identity_graph("a").stream(make_counting_ticks(3), sinks=cancel_write) as run:
        with pytest.raises(RuntimeError, match="was cancelled"):
            await run.wait()


@run_in_loop
async def test_stop_processes_every_yielded_batch():
    yielded_keys, is_unblocked = [], asyncio.Event()

    async def generate_ticks(key):
        for second in range(1000):
            yielded_keys.append(key)
            yield make_ticks((key, second, 1.0))
            await asyncio.sleep(0)

    async with build_identity_graph("a", "b").stream(
        generate_ticks("a"), generate_ticks("b"), sinks=lambda _: is_unblocked.wait()
    ) as run:
        await wait_until(lambda: run.stats.emitted_rows)
        run.stop()
        await asyncio.sleep(0.01)
        is_unblocked.set()
    assert run.stats.ticks == len(yielded_keys) < 10


@pytest.mark.parametrize("slow_key", "ab")
@pytest.mark.parametrize("is_stopped", [False, True])
@run_in_loop
async def test_sink_error_is_not_masked_by_waiting_tasks(is_stopped, slow_key):
    async def generate_ticks(key):
        try:
            for second in range(1000):
                yield make_ticks((key, second, 1.0))
                await asyncio.sleep(0)
        finally:
            await asyncio.sleep(0.01 * (key == slow_key))

    async def fail_slowly(batch):
        await asyncio.sleep(0.02)
        raise OSError("the database is unavailable")

    async with build_identity_graph("a", "b").stream(
        generate_ticks("a"), generate_ticks("b"), sinks=fail_slowly
    ) as run:
        if is_stopped:
            await wait_until(lambda: run.stats.emitted_rows)
            await run.stop()
        with pytest.raises(OSError, match="database"):
            await run.wait()
