import json

import numpy as np
import pyarrow as pa
import pytest

import streamts as st
from streamts import simulate
from streamts.graph.base import get_executor
from streamts.monitor import pair_outputs


def get_last_row(table):
    return table.slice(len(table) - 1).to_pylist()[0]


def test_lead_change_raises_one_alert_and_no_column_is_null(caplog):
    pair = simulate.market(6000, lag={0: 3, 3000: 7}, activity=(1, 0.8), seed=1)
    ticks = pair.ticks("250ms")
    table = st.pair_monitor("x", "y", every="250ms").run(
        ticks.append_column("received", ticks["time"])
    )
    [alert] = table.filter(table["drift_fired"]).to_pylist()
    assert (alert["drift_old_seconds"], alert["drift_new_seconds"]) == (0.75, 1.75)
    assert [name for name in table.column_names if table[name].null_count == len(table)] == []
    last = get_last_row(table.slice(0, 6000))
    assert (last["lead_lag"], last["lead_seconds"], last["lead_leader"]) == (7, 1.75, 1)
    assert (last["corr"], last["b_share"]) == pytest.approx((0.6, 0.8), abs=0.07)
    assert not caplog.records


@pytest.mark.parametrize("activity", [1, 0.3, 0.05])
def test_sparse_ticks_do_not_attenuate_corr(activity):
    pair = simulate.market(40_000, lag=0, corr=0.8, activity=(activity, activity), seed=2)
    table = st.pair_monitor("x", "y", window=20_000).run(pair.ticks())
    assert np.nanmean(table["corr"].to_numpy()[20_000:]) == pytest.approx(0.8, abs=0.06)


def test_unrelated_pair_has_corr_near_zero():
    table = st.pair_monitor("x", "y").run(simulate.market(20_000, corr=0, seed=3).ticks())
    assert np.nanmean(np.abs(table["corr"].to_numpy()[2000:])) < 0.03
    assert table["drift_lag"].null_count == len(table)


def test_daily_closes(data):
    names = "BTC-USD", "ETH-USD"
    ticks = [st.read_ticks(data / "daily" / f"{name}.csv") for name in names]
    table = st.pair_monitor(*names, every="1d", observations=364).run(*ticks)
    last = get_last_row(table.filter(table["a_price"].is_valid()))
    assert last["rolling_corr"] == pytest.approx(0.864015, abs=1e-6)
    assert last["corr"] == pytest.approx(0.864, abs=0.005)
    assert (last["lead_lag"], last["lead_significant"], last["lead_leader"]) == (0, True, 0)
    assert not table["drift_fired"].to_numpy().any()


def test_recorded_trades_have_high_corr_in_short_bars(data):
    keys = "BTCUSDT", "ETHUSDT"
    with (data / "frames" / "binance.ndjson").open() as lines:
        events = [frame.get("data", frame) for frame in map(json.loads, lines)]
    trades = [event for event in events if event.get("e") == "trade" and event["s"] in keys]
    ticks = pa.Table.from_pylist(
        [
            {"time": event["T"] * 10**6, "key": event["s"], "value": float(event["p"])}
            for event in trades
        ]
    )
    graph = st.pair_monitor(*keys, every="100ms", window=300)
    assert get_last_row(graph.run(ticks))["corr"] > 0.9


def test_pairs_share_false_alarm_rate_and_have_bounded_state():
    graph = st.Graph(every="1s")
    outputs = pair_outputs(graph.input("a"), graph.input("b"), false_alarm_every="1d", pairs=50)
    graph.output(**outputs)
    assert outputs["drift"].operator.false_alarm_every == 50 * 86_400
    assert (
        sum(node.operator.state.words.nbytes for node in get_executor(graph).builder.freeze())
        < 1_750_000  # so that 1,000 pairs and the process fit in 2 GiB
    )

    ticks = simulate.market(700, seed=0).ticks()
    keyed = st.KeyedGraph(pair_outputs, every="1s", pairs=[("x", "y"), ("y", "x")]).run(ticks)
    leads = keyed.drop_columns("time").select(["key", "lead_lag"]).drop_null().to_pylist()
    assert {row["key"]: row["lead_lag"] for row in leads} == {"x|y": 3, "y|x": -3}


@pytest.mark.parametrize("every", ["1us", "1ms", "7s", "1h", "1d", "1w"])
@pytest.mark.parametrize("settings", [{}, {"max_lag": 300}, {"max_lag": 1, "window": 20}])
def test_defaults_are_valid_for_any_bar_length(every, settings):
    graph = st.pair_monitor("x", "y", every=every, **settings)
    assert graph.schema.field("cross_corr").type.list_size == 2 * settings.get("max_lag", 20) + 1


@pytest.mark.parametrize(
    "invalid_settings", [{"window": 5}, {"max_lag": "0s"}, {"observations": 3}, {"pairs": 0}]
)
def test_rejects_invalid_setting(invalid_settings):
    with pytest.raises(ValueError, match=next(iter(invalid_settings))):
        st.pair_monitor("x", "y", **invalid_settings)


def test_requires_distinct_keys_and_bar_length():
    with pytest.raises(ValueError, match="b must be a different key from a, got 'x'"):
        st.pair_monitor("x", "x")
    with pytest.raises(ValueError, match="every must be a duration"):
        st.pair_monitor("x", "y", every=None)
