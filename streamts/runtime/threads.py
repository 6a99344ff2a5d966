"""Calls between event loops and blocking code."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any


async def wait_uncancellable(futures: Collection[asyncio.Future[Any]]) -> None:
    """Wait until all are done. A cancellation takes effect only then."""
    cancellation = None
    while not all(future.done() for future in futures):
        try:
            await asyncio.wait(futures)
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation


async def run_in_thread[T](
    function: Callable[..., T], *args: Any, pool: Executor | None = None
) -> T:
    """Call `function` in a thread. Wait even if cancelled, so that cleanup never races with it."""
    call = asyncio.get_running_loop().run_in_executor(pool, function, *args)
    await wait_uncancellable([call])
    return call.result()


async def run_in_dedicated_thread[T](function: Callable[..., T], *args: Any) -> T:
    """Like `run_in_thread`, for work that needs much memory.

    Allocators retain each thread's peak usage until the thread ends. In the loop's thread pool,
    the process would grow by that peak for each thread that ran the work.
    """
    with ThreadPoolExecutor(1, "streamts") as pool:
        return await run_in_thread(function, *args, pool=pool)


async def iterate_in_thread[T](items: Iterable[T]) -> AsyncIterator[T]:
    iterator = iter(items)
    while (item := await run_in_thread(next, iterator, None)) is not None:
        yield item


@contextlib.contextmanager
def start_loop_thread() -> Iterator[Callable[[Coroutine[Any, Any, Any]], Any]]:
    """Yield a function that runs a coroutine, even where the caller's own loop is running."""
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def run_until_done() -> None:
        started.set_result((asyncio.get_running_loop(), done := asyncio.Event()))
        await done.wait()

    def run_coroutine(coroutine: Coroutine[Any, Any, Any]) -> Any:
        future = asyncio.run_coroutine_threadsafe(coroutine, loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    thread = threading.Thread(target=asyncio.run, args=[run_until_done()], name="streamts-sinks")
    thread.start()
    loop, done = started.result()
    try:
        yield run_coroutine
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join()
