"""The threads on which a keyed graph runs its shards."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import get_ident


class WorkerPool:
    """Its threads last until it is garbage collected.

    Starting them for each batch would take a tenth of the time of 1,000 live pairs.
    """

    def __init__(self, worker_count: int, active_threads: set[int]) -> None:
        """Workers add themselves to `active_threads`, so that their nodes can't re-enter."""
        self._worker_count, self._active_threads = worker_count, active_threads
        self._pool: ThreadPoolExecutor | None = None
        self._process_id = 0
        self._is_busy = False

    def run_jobs(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Run the first job on this thread and the others on workers, and wait for all of them."""
        if self._pool is None or self._process_id != os.getpid():  # a fork copies no worker
            self._pool = ThreadPoolExecutor(self._worker_count, "streamts")
            self._process_id = os.getpid()
        try:
            self._is_busy = True
            futures = [self._pool.submit(self._run_job, job) for job in jobs[1:]]
            jobs[0]()
            for future in futures:
                future.result()
            self._is_busy = False
        finally:
            self.join_workers()

    def join_workers(self) -> None:
        """Wait for the workers that a failed or interrupted call may have left running."""
        if self._is_busy and self._pool:
            self._pool.shutdown()
            self._pool, self._is_busy = None, False

    def _run_job(self, job: Callable[[], None]) -> None:
        self._active_threads.add(get_ident())
        try:
            job()
        finally:
            self._active_threads.discard(get_ident())
