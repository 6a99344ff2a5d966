"""The tick variants in a graph, whose outputs are sampled at the end of each bar."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamts as st
from streamts.durations import SECOND
from tests.graph.kinds import both_kinds, build_graph
from tests.order_statistics.helpers import create_series, simulate_ticks

START = 1_800_000_000 * SECOND
TIMES, SIZES = simulate_ticks()
PRESENT = create_series(TIMES, SIZES).dropna()
TICKS = pa.table(
    {
        "time": START + TIMES.astype(np.int64),
        "key": ["a"] * TIMES.size,
        "value": np.ones(TIMES.size),
        "size": SIZES,
    }
)


def define_outputs(a, b):
    size = a.ticks["size"]
    return {
        "max": st.RollingMax("4s", min_periods=1)(size),
        "quantile": st.RollingQuantile("4s", 0.3, min_periods=1)(size),
        "median_of_9": st.RollingMedian(9)(size),
        "lag": size.lag("2s"),
        "held_count": size.hold("20ms").count(),
        "selected": st.where(size > 0, st.clip(size, 2, 6), 0).sum(),
        "fired": st.Threshold(above=0, min_duration="300ms", cooldown="20s")(size).fired,
        "b": b,
    }


def compute_expected():
    def aggregate(series, name="last"):
        return series.groupby(series.index.floor("1s")).agg(name)

    sizes = create_series(TIMES, SIZES)
    ages = TIMES - pd.Series(TIMES).where(~np.isnan(SIZES)).ffill().to_numpy()
    threshold = st.Threshold(above=0, min_duration="300ms", cooldown="20s").for_ticks(None)
    lagged = PRESENT.groupby(level=0).last().asof(PRESENT.index - pd.Timedelta("2s"))
    return {
        "max": aggregate(PRESENT.rolling("4s").max()),
        "quantile": aggregate(PRESENT.rolling("4s").quantile(0.3)),
        "median_of_9": aggregate(PRESENT.rolling(9).median()),
        "lag": aggregate(lagged.set_axis(PRESENT.index)),
        "held_count": aggregate(pd.Series(ages <= 20e6, sizes.index), "sum"),
        "selected": aggregate(PRESENT.clip(2, 6).where(PRESENT > 0, 0), "sum"),
        "fired": aggregate(
            pd.Series(threshold.update_many(TIMES, SIZES).fired, sizes.index), "sum"
        ).where(lambda count: count > 0),
    }


@both_kinds
def test_outputs_match_pandas_across_restarts(kind):
    graph, tables = build_graph(kind, define_outputs, every="1s"), []
    for start in range(0, len(TICKS), 1300):
        snapshot, graph = graph.snapshot(), build_graph(kind, define_outputs, every="1s")
        graph.restore(snapshot)
        graph.push_many(TICKS[start : start + 1300])
        tables.append(pa.table(graph.drain()))
    rows = pa.concat_tables([*tables, pa.table(graph.close())]).to_pandas()
    rows.index = pd.to_datetime(rows["time"].astype("int64") - START)
    for name, expected in compute_expected().items():
        expected = expected.dropna()
        assert len(expected) > 3
        np.testing.assert_allclose(rows[name][expected.index].astype(float), expected, 1e-13)
        assert rows[name].astype(float).sum() == pytest.approx(expected.sum())
