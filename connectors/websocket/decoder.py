"""Decoding of frames to a tick matrix. An invalid frame or tick does not affect any other."""

import contextlib
import itertools
import reprlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamts.connectors.fields import load_json
from streamts.connectors.websocket.fast_path.decoder import FastDecoder, join_frames
from streamts.connectors.websocket.layout import MessageLayout, RawTick
from streamts.connectors.websocket.rows import RowBuilder, RowOptions
from streamts.connectors.websocket.tick_matrix import (
    MISSING,
    RECEIVE_TIME,
    TIME,
    Row,
    stack_rows,
)
from streamts.kernels.arrays import IntMatrix, Ints

type FrameParser = Callable[[Any], Any]
type Channel = Sequence[MessageLayout]
"""The alternative layouts of one kind of tick, such as trades. It has its own sequence of IDs."""
PONG = b"pong"  # the usual response to a text ping, which is not JSON


@dataclass
class DecodeResult:
    rows: IntMatrix = field(init=False)
    errors: list[str] = field(default_factory=list)
    non_tick_messages: list[Any] = field(default_factory=list)
    unparsed_frames: list[Any] = field(default_factory=list)  # for which `parse` raised


class FrameDecoder:
    """Decodes each message with `parse`, or with the first layout that matches a tick.

    `channels` has one or two items, and is empty with `parse`.
    """

    def __init__(
        self, channels: Sequence[Channel], parse: FrameParser | None, options: RowOptions
    ) -> None:
        self._channels, self._parse, self.options = channels, parse, options
        layouts = [layout for channel in channels for layout in channel]
        self.has_untimed_ticks = False
        self.has_timestamps = all("time" in layout.paths for layout in layouts)
        self._can_lack_time = not (layouts and all(item.requires_time for item in layouts))
        self.has_ids = bool(layouts) and all("id" in layout.paths for layout in layouts)
        self.has_one_channel = len(channels) <= 1
        self.has_consecutive_ids = options.has_consecutive_ids and self.has_one_channel
        self.all_field_names = [*{name: 0 for layout in layouts for name in layout.field_columns}]
        self.select_fields(self.all_field_names)

    @property
    def expected_format(self) -> str:
        """A description of the messages that contain ticks, for warnings."""
        table = self.options.symbol_table
        symbols = f", for the symbols {reprlib.repr([*table])}" if table.is_fixed else ""
        layouts = "; or ".join(str(channel[0]) for channel in self._channels)
        return f"{layouts or 'frames that parse accepts'}{symbols}"

    def replace_channels(self, channels: Sequence[Channel]) -> None:
        """Use `channels`, which differ from the present ones only in the labels of filters."""
        self._channels = channels
        self.select_fields(self.field_names)

    def select_fields(self, names: Collection[str]) -> None:
        """Decode only the fields in `names`. `field_names` lists their columns, after VALUE."""
        self.field_names = [name for name in self.all_field_names if name in names]
        channels = self._channels or [[MessageLayout(None, None, "value")]]
        self._builders = [
            RowBuilder(layout.select_fields(names), index, self.field_names, self.options)
            for index, channel in enumerate(channels)
            for layout in channel
        ]
        self._fast_decoders: dict[RowBuilder, FastDecoder | None] = {}
        # For each channel, the layout that matched last. Only it is tried in bulk.
        self._current_builders: dict[int, RowBuilder] = {}
        for builder in self._builders:
            self._current_builders.setdefault(builder.channel, builder)

    def decode_frames(self, frames: list[Any], receive_times: int | Ints) -> DecodeResult:
        """Decode `frames` in bulk where possible, with the result of `decode_individually`."""
        result = DecodeResult()
        parts, remaining = self._decode_in_bulk(frames)
        if remaining:
            parts.append(self._decode_separately(frames, remaining, result))
        return self._complete_result(result, parts, receive_times)

    def decode_individually(self, frames: list[Any], receive_times: int | Ints) -> DecodeResult:
        """Decode `frames` one at a time. This reference path reports each invalid tick."""
        result = DecodeResult()
        rows = self._decode_separately(frames, range(len(frames)), result)
        return self._complete_result(result, [rows], receive_times)

    def _decode_in_bulk(self, frames: list[Any]) -> tuple[list[IntMatrix], Sequence[int]]:
        """Return each channel's rows, and the indices of the frames for the reference path."""
        if self._parse:
            return [], range(len(frames))
        text = join_frames(frames)
        parts: list[IntMatrix] = []
        for builder in self._current_builders.values():
            if decoder := self._get_fast_decoder(builder):
                parts += decoder.decode_rows(text)
                if parts and np.count_nonzero(text.is_decoded) == len(frames):
                    return parts, ()
        # If every symbol is ignored, the reference path returns the messages, for the warning.
        return parts, np.flatnonzero(text.is_decoded == 0).tolist() if parts else range(len(frames))

    def _get_fast_decoder(self, builder: RowBuilder) -> FastDecoder | None:
        """Create it on first use, so that constructing a source compiles nothing."""
        if builder not in self._fast_decoders:
            self._fast_decoders[builder] = None
            with contextlib.suppress(ValueError):
                self._fast_decoders[builder] = FastDecoder(builder)
        return self._fast_decoders[builder]

    def _decode_separately(
        self, frames: list[Any], indices: Iterable[int], result: DecodeResult
    ) -> IntMatrix:
        """Return the rows of the `frames` at `indices`, and add all else to `result`."""
        rows: list[Row] = []
        for index in indices:
            if (frame := frames[index]) == PONG:
                continue
            previous_count = len(rows)
            try:
                message = frame if self._parse else load_json(frame)
                builder, raw_ticks = self._extract_ticks(message)
            except ValueError as error:
                result.errors.append(str(error))
                if self._parse:
                    result.unparsed_frames.append(frame)
                continue
            for tick in raw_ticks:
                try:
                    rows += builder.build_tick_rows(tick, index, result.errors)
                except ValueError as error:
                    result.errors.append(str(error))
            if len(rows) == previous_count:
                result.non_tick_messages.append(message)
        return stack_rows(rows, len(self.field_names))

    def _extract_ticks(self, message: Any) -> tuple[RowBuilder, list[RawTick]]:
        if self._parse:
            return self._builders[0], _call_parser(self._parse, message)
        for builder in self._builders:
            if ticks := [*builder.layout.extract_ticks(message)]:
                self._current_builders[builder.channel] = builder
                break
        return builder, ticks

    def _complete_result(
        self, result: DecodeResult, parts: list[IntMatrix], receive_times: int | Ints
    ) -> DecodeResult:
        """Merge the rows in `parts` in frame order, and replace frame indices by receive times."""
        matrices = [part for part in parts if len(part)]
        rows = matrices[0] if matrices else stack_rows([], len(self.field_names))
        if len(matrices) > 1:
            rows = np.concatenate(matrices)
            if any(
                a[-1, RECEIVE_TIME] > b[0, RECEIVE_TIME] for a, b in itertools.pairwise(matrices)
            ):
                rows = rows.take(rows[:, RECEIVE_TIME].argsort(kind="stable"), axis=0)
        if not isinstance(receive_times, int):
            receive_times = receive_times[rows[:, RECEIVE_TIME]]
        rows[:, RECEIVE_TIME] = receive_times
        if self._can_lack_time and np.count_nonzero(is_untimed := rows[:, TIME] == MISSING):
            self.has_untimed_ticks = True
            np.copyto(rows[:, TIME], receive_times, where=is_untimed)
        result.rows = rows
        return result


def _call_parser(parse: FrameParser, frame: Any) -> list[RawTick]:
    try:
        ticks = parse(frame)
        is_single_tick = isinstance(ticks, tuple) and ticks and not isinstance(ticks[0], tuple)
        return [_build_raw_tick(*tick) for tick in ([ticks] if is_single_tick else ticks or ())]
    except Exception as error:
        raise ValueError(f"parse failed with {type(error).__name__}: {str(error)[:200]}") from None


def _build_raw_tick(time: Any, key: Any, value: Any, id: Any = None) -> RawTick:
    optional = {name: item for name, item in [("time", time), ("id", id)] if item is not None}
    return {"key": key, "value": value, **optional}
