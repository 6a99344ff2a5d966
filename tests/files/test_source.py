"""`File` as a source: sort order, batch size, progress, resumption and use in a graph."""

import asyncio
import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamts as st
from streamts.connectors.files import File, ReadError, read_ticks
from tests.files.helpers import get_tick_tuples, get_timestamps, parse_utc

START = 1_700_000_000_000_000_001


def simulate_ticks(row_count=1000):
    """Return `row_count` sorted ticks, many of which have equal timestamps."""
    random = np.random.default_rng(2)
    times = START + np.cumsum(random.integers(2, size=row_count)) * 250_000_001
    keys = random.choice(["a", "b"], row_count)
    return pd.DataFrame({"time": times, "key": keys, "value": random.normal(size=row_count)})


def get_frame_tuples(frame):
    return list(frame.itertuples(index=False, name=None))


@pytest.mark.parametrize("spills_to_disk", [False, True])
@pytest.mark.parametrize("order", ["sorted", "shuffled", "by key", "newest first", "both"])
def test_sorts_ticks_stably_by_time(write_file, request, order, spills_to_disk):
    if spills_to_disk:
        request.getfixturevalue("small_blocks")
    frame = simulate_ticks()
    frame = frame.sample(frac=1, random_state=0) if order == "shuffled" else frame
    frame = frame.sort_values("key", kind="stable") if order in ("by key", "both") else frame
    file_rows = frame[::-1] if order in ("newest first", "both") else frame
    batches = list(File(write_file(file_rows.to_csv(index=False))).batches())
    assert get_tick_tuples(pa.Table.from_batches(batches)) == get_frame_tuples(
        frame.sort_values("time", kind="stable")
    )
    assert not spills_to_disk or max(map(len, batches)) <= 64


def test_sorts_large_wide_table(write_file, small_blocks):
    wide = simulate_ticks(300).pivot_table("value", "time", "key")
    expected = sorted((t, k, v) for (t, k), v in wide.stack().dropna().items())
    for frame in wide, wide[::-1], wide.sample(frac=1, random_state=0):
        for source in frame, write_file(frame.to_csv()):
            ticks = read_ticks(source)
            assert sorted(get_tick_tuples(ticks)) == expected
            assert get_timestamps(ticks) == [time for time, _, _ in expected]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("note", ["é", '"é,\nb"', '5" disk'])
def test_chunk_boundaries_do_not_split_rows(write_file, small_blocks, encoding, line_end, note):
    rows = [f"{t},{k},{v},{note}" for t, k, v in get_frame_tuples(simulate_ticks(300))]
    text = line_end.join(["time,key,value,note", *rows, ""])
    ticks = read_ticks(write_file(gzip.compress(text.encode(encoding))), encoding=encoding)
    assert get_tick_tuples(ticks) == get_frame_tuples(simulate_ticks(300))


def test_progress_increases_to_one(write_file, small_blocks):
    fractions = []
    read_ticks(write_file(simulate_ticks().to_csv(index=False)), progress=fractions.append)
    assert fractions == sorted(fractions)
    assert len(set(fractions)) > 10
    assert 0 < fractions[0] < 0.5
    assert fractions[-1] == 1


def test_resume_yields_no_duplicates(write_file, small_blocks):
    frame = simulate_ticks(300)
    path = write_file(frame[:200].to_csv(index=False))
    first = File(path)
    positions = [json.loads(json.dumps(first.position())) for _ in first.batches()]
    assert len(positions) > 3
    write_file(frame.to_csv(index=False))  # rows were appended after the checkpoint
    for position in positions:
        second = File(path)
        second.resume(position)
        assert get_tick_tuples(second.read()) == get_frame_tuples(frame)[position["ticks"] :]


def test_resumes_from_version_1_position():
    frame = simulate_ticks(10)
    file = File(frame)
    file.resume({"ticks": 4, "time": int(frame["time"][3])})
    assert get_tick_tuples(file.read()) == get_frame_tuples(frame)[4:]


@pytest.mark.parametrize("rows", [slice(50, None), slice(50)])
def test_resume_rejects_modified_file(write_file, rows):
    first = File(write_file(simulate_ticks(100).to_csv(index=False)))
    first.read()
    second = File(write_file(simulate_ticks()[rows].to_csv(index=False)))
    second.resume(first.position())
    with pytest.raises(ReadError, match="since the checkpoint"):
        second.read()


def test_supports_async_iteration(write_file, small_blocks):
    async def collect_batches(file):
        return pa.Table.from_batches([batch async for batch in file])

    file = File(write_file(simulate_ticks().to_csv(index=False)))
    assert get_tick_tuples(asyncio.run(collect_batches(file))) == get_frame_tuples(simulate_ticks())
    assert file.stats.ticks == 1000


def test_runs_files_and_frames_in_graph(write_file, small_blocks):
    frame = simulate_ticks()
    a, b = (frame[frame.key == key].set_index("time").value for key in "ab")
    graph = st.Graph(every="1s")
    graph.output(gap=graph.input("a") - graph.input("b"))
    rows = graph.run(File(write_file(a.to_csv(), "a.csv")), File(b, name="b")).drop_null()
    a, b = (series.groupby(series.index // 10**9).last() for series in (a, b))
    assert rows["gap"].to_pylist() == (a - b).dropna().tolist()


def test_path_is_none_for_frame(write_file):
    path = write_file(simulate_ticks().to_csv(index=False))
    assert (File(str(path)).path, File(simulate_ticks()).path) == (path, None)


def test_file_tz_overrides_graph_tz(write_file):
    path = write_file("date,close\n2024-01-31,1\n")
    for tz, expected in (None, "2024-01-31 05:00"), ("Asia/Tokyo", "2024-01-30 15:00"):
        file = File(path, tz=tz)
        file.assume_zone("America/New_York")
        assert get_timestamps(file.read()) == parse_utc(expected)
