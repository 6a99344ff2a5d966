"""A run's files: its checkpoint, and the write-ahead log that may become a recording.

A checkpoint names a position in the log. A restart restores it and replays the log from there. Logs
before that position are deleted or, if the run is recorded, converted to segments.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from streamts.errors import SnapshotError
from streamts.graph.base import GraphBase, get_executor
from streamts.graph.keyed.definition import PAIR_SEPARATOR
from streamts.graph.lifecycle import Executor
from streamts.runtime.alerts.event import AlertEvent
from streamts.runtime.alerts.feed_alert import FeedAlert
from streamts.runtime.routing.log_entries import LogEntry
from streamts.runtime.routing.router import RouterState
from streamts.runtime.storage.atomic_files import lock_directory, open_atomic
from streamts.runtime.storage.recording_tail import RecordingTail
from streamts.runtime.storage.retention import Retention
from streamts.runtime.storage.segments import list_segments, write_segment
from streamts.runtime.storage.warm_up import WarmUp
from streamts.runtime.storage.write_ahead_log import LogWriter, list_logs, read_log
from streamts.serialization import decode_snapshot, encode_snapshot_chunks

Directory = str | os.PathLike[str]
LogPosition = tuple[int, int | None]  # a log's number, and a byte offset unless the run has stopped

VERSION = 2
PREVIOUS_DIRECTORY = "previous"
SEGMENT_BYTES = 32 << 20
SEGMENT_SECONDS = 600


class StoredAlerts(msgspec.Struct):
    recent: list[AlertEvent] = []
    unread_count: int = 0  # of the last ones in `recent`
    active: list[AlertEvent] = []
    unverified_keys: dict[str, list[str | None]] = {}  # as in `AlertDetector`


class Checkpoint(msgspec.Struct):
    graph: bytes
    router: RouterState = msgspec.field(name="routes")
    sources: dict[str, Any]  # positions, by name
    sinks: dict[str, Any]
    unread: bytes = b""  # an Arrow stream of the rows that were queued for iteration
    # The initial members of a keyed graph that had been removed.
    removed_members: list[tuple[str, ...]] = msgspec.field(default_factory=list, name="departed")
    feed_alerts: list[FeedAlert] = []  # those that had not cleared
    alerts: StoredAlerts = msgspec.field(default_factory=StoredAlerts)
    log_number: int = 0
    log_offset: int = 0
    log_directory: str = msgspec.field(default=".", name="log_folder")  # relative to the checkpoint
    version: int = VERSION


class CheckpointStore:
    """Its methods block, except for `log.append`."""

    log: LogWriter

    def __init__(
        self,
        checkpoint: Directory | None,
        record: Directory | None,
        retention: Retention | None = None,
        warm_up_timeout: float = 0.0,  # seconds
    ) -> None:
        self._retention, self._warm_up_timeout = retention, warm_up_timeout
        self._max_log_size = retention.limit_log_size(SEGMENT_BYTES) if retention else SEGMENT_BYTES
        self.checkpoint_directory = None if checkpoint is None else Path(checkpoint).resolve()
        self.record_directory = None if record is None else Path(record).resolve()
        if self.checkpoint_directory == self.record_directory:
            raise ValueError("checkpoint and record must be different directories")
        self._log_directory: Path = self.record_directory or self.checkpoint_directory  # type: ignore[assignment]
        self._state_path = (self.checkpoint_directory or self._log_directory) / "state"
        self._directories_with_logs = {self._log_directory}
        self._exit_stack = contextlib.ExitStack()

    @property
    def is_log_full(self) -> bool:
        return self.log.size >= self._max_log_size

    def open(self, graph: GraphBase) -> Checkpoint | None:
        """Lock the directories, and restore the graph if there is a checkpoint."""
        roles = {
            "the checkpoint": self.checkpoint_directory,
            "the recording": self.record_directory,
        }
        for role, directory in roles.items():
            if directory:
                self._exit_stack.callback(lock_directory(directory, role).release)
        if not (self.checkpoint_directory and self._state_path.exists()):
            return None
        executor = get_executor(graph)
        can_warm_up = self.record_directory and self._warm_up_timeout and not graph.stats.ticks
        reset = executor.capture_reset() if can_warm_up else None
        try:
            saved = self._read_checkpoint()
            graph.restore(saved.graph)
            executor.change_members([], saved.removed_members, is_strict=False)
            executor.drain()  # rows left by a failed run of this graph, which the replay repeats
            for _ in self.read_entries_since(saved):
                pass  # a corrupt log is found before any file is changed
        except SnapshotError as error:
            raise SnapshotError(
                f"the checkpoint {self._state_path} can't be used, and was left unchanged: {error}"
            ) from error
        removed_labels = {PAIR_SEPARATOR.join(keys) for keys in saved.removed_members}
        change = executor.change._replace(new_members=executor.change.new_members - removed_labels)
        executor.change = change
        if change.has_new_definition or change.new_members:
            self._copy_checkpoint(saved)
        if reset and (change.cold_nodes or change.new_members):
            self._warm_up(executor, reset, saved)
        return saved

    def read_entries_since(self, saved: Checkpoint) -> Iterator[LogEntry]:
        self._directories_with_logs.add(directory := self._get_log_directory(saved))
        logs = list_logs(directory)
        if saved.log_number and saved.log_number not in logs:
            raise SnapshotError(f"its log, number {saved.log_number} in {directory}, is missing")
        for number, path in logs.items():
            if 0 < saved.log_number <= number:
                yield from read_log(path, saved.log_offset if number == saved.log_number else 0)

    def start_log(self) -> None:
        directory = self._log_directory
        self._open_log(1 + max([0, *list_logs(directory), *list_segments(directory)]))
        self._exit_stack.callback(lambda: self.log.close())

    def mark_log_end(self, is_final: bool) -> LogPosition:
        """Return the position for a checkpoint, after rotating the log if that is due."""
        is_old = time.monotonic() - self._log_opened_at >= SEGMENT_SECONDS
        is_due = self.is_log_full or is_old or not self.record_directory
        if is_final or (is_due and not self.log.is_empty):
            self.log.sync()
            self.log.close()
            if is_final:
                return self.log.number + 1, None
            self._open_log(self.log.number + 1)
        return self.log.number, self.log.size

    def save(self, checkpoint: Checkpoint | None, position: LogPosition) -> None:
        """Store the checkpoint, if there is one. The log may grow in the meantime."""
        self.log.sync()
        number, offset = position
        if checkpoint:
            if offset is not None:
                checkpoint.log_number, checkpoint.log_offset = number, offset
                relative_path = os.path.relpath(self._log_directory, self._state_path.parent)
                checkpoint.log_directory = relative_path
            self._write_checkpoint(checkpoint)
        self._first_needed_log = number

    def replace_unread(self, unread: bytes) -> None:
        """After `close`, replace the unread rows, unless another run has taken over."""
        try:
            lock = lock_directory(self._state_path.parent, "the checkpoint")
        except RuntimeError:
            return
        try:
            if self._state_path.exists() and self._get_file_version() == self._written_version:
                self._write_checkpoint(
                    msgspec.structs.replace(self._read_checkpoint(), unread=unread)
                )
        finally:
            lock.release()

    def retire_logs(self) -> None:
        """Delete or convert the logs before the last checkpoint. The run may continue meanwhile."""
        for directory in self._directories_with_logs:
            for number, path in list_logs(directory).items():
                if directory != self._log_directory or number < self._first_needed_log:
                    is_recording = directory != self.checkpoint_directory
                    if is_recording and number not in list_segments(directory):
                        write_segment(path, number)
                    path.unlink()
        self._directories_with_logs = {self._log_directory}
        if self._retention and self.record_directory:
            self._retention.delete_segments(self.record_directory)

    def close(self) -> None:
        self._exit_stack.close()

    def _get_log_directory(self, saved: Checkpoint) -> Path:
        return (self._state_path.parent / saved.log_directory).resolve()

    def _copy_checkpoint(self, saved: Checkpoint) -> None:
        """Keep the state of the graph before its change, as a checkpoint in a subdirectory.

        It has its own copy of the logs, because a recording converts and deletes them.
        """
        copy = self._state_path.with_name(PREVIOUS_DIRECTORY)
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for number, path in list_logs(self._get_log_directory(saved)).items():
            if 0 < saved.log_number <= number:
                shutil.copy2(path, copy)
        state_path = copy / self._state_path.name
        shutil.copy2(self._state_path, state_path)
        if saved.log_directory != ".":
            _write_state(state_path, msgspec.structs.replace(saved, log_directory="."))

    def _warm_up(
        self, executor: Executor, reset: Callable[[Executor], None], saved: Checkpoint
    ) -> None:
        assert self.record_directory
        is_in_log = saved.log_number and self._get_log_directory(saved) == self.record_directory
        end = (saved.log_number, saved.log_offset) if is_in_log else None
        if (tail := RecordingTail(self.record_directory, end, saved.router.origins)).numbers:
            WarmUp(executor, reset, tail).run(self._warm_up_timeout)

    def _read_checkpoint(self) -> Checkpoint:
        with decode_snapshot("checkpoint", self._state_path.read_bytes()) as content:
            if (version := content["version"]) not in range(1, VERSION + 1):
                raise SnapshotError(f"it has version {version}; this release reads 1 to {VERSION}")
            return msgspec.convert(content, Checkpoint)

    def _write_checkpoint(self, checkpoint: Checkpoint) -> None:
        _write_state(self._state_path, checkpoint)
        self._written_version = self._get_file_version()

    def _get_file_version(self) -> tuple[int, int]:
        status = self._state_path.stat()
        return status.st_ino, status.st_mtime_ns

    def _open_log(self, number: int) -> None:
        mode_source = None if self.record_directory else self._state_path
        self.log = LogWriter(self._log_directory, number, mode_source)
        self._log_opened_at = time.monotonic()


def _write_state(path: Path, checkpoint: Checkpoint) -> None:
    fields = msgspec.structs.fields(checkpoint)
    content = {field.encode_name: getattr(checkpoint, field.name) for field in fields}
    graph = content.pop("graph")
    with open_atomic(path) as file:
        file.writelines(encode_snapshot_chunks("checkpoint", content, "graph", graph))
