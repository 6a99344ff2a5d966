"""Complete graphs, run on a table and fed one tick at a time."""

import screamer

import streamts as st
from benchmarks.data import WINDOW, build_ticks, simulate_prices, simulate_returns
from benchmarks.peers.correlation_graph import compare_correlation_graph, run_screamer
from benchmarks.peers.inputs import split_by_key
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times
from streamts.durations import SECOND

KEYS = "BTCUSDT", "ETHUSDT"


def run_jobs(options):
    yield from compare_table_run(options.csp_python)
    yield compare_push()


def compare_table_run(csp_python, row_count=1_000_000):
    ticks = build_ticks(list(KEYS), simulate_prices(row_count))
    series = split_by_key(ticks)

    def run_streamts():
        graph = st.Graph(every="1s")
        graph.output(corr=st.RollingCorr(WINDOW)(*(graph.input(key).log_return() for key in KEYS)))
        return graph.run(ticks)["corr"]

    job = "Two log returns and a correlation, from a table of ticks"
    tail = run_streamts()[-(row_count // 10) :]
    extra_peers = {"screamer, given an array for each key": lambda: run_screamer(series, [KEYS])}
    return compare_correlation_graph(
        job, run_streamts, tail, ticks, [KEYS], csp_python, extra_peers
    )


def compare_push(row_count=50_000):
    returns = simulate_returns(row_count)
    times = range(0, row_count * SECOND, SECOND)
    events = list(zip(times, returns[0].tolist(), returns[1].cumsum().tolist(), strict=True))

    def push_to_streamts():
        graph = st.Graph(every="1s")
        x, y = graph.input("x"), graph.input("y")
        graph.output(
            corr=st.RollingCorr(WINDOW)(x, y),
            acf=st.ACF(40, WINDOW)(x).acf,
            ar=st.AR(5, halflife=100)(x),
            adf=st.ADF(WINDOW, lags=5)(y).stat,
        )
        for time, x_value, y_value in events:
            graph.push("x", time, x_value)
            graph.push("y", time, y_value)
        return graph.close()

    def push_to_screamer():
        x, y, join = screamer.Input("x"), screamer.Input("y"), screamer.CombineLatest
        lags = [screamer.Lag(lag)(x) for lag in range(1, 41)]
        outputs = [screamer.RollingCorr(WINDOW)(join()(x, other)) for other in (y, *lags)]
        outputs.append(screamer.EwMultiRegression(5, halflife=100)(join()(x, *lags[:5])))
        outputs.append(screamer.RollingADF(WINDOW - 6, 5)(y))
        pipeline = screamer.Pipeline([x, y], outputs, align_outputs=False).live()
        for time, x_value, y_value in events:
            pipeline.push(0, time, x_value)
            pipeline.push(1, time, y_value)
        pipeline.flush()
        return pipeline.result()

    batch, expected = push_to_streamts(), push_to_screamer()
    assert_results_match(batch["corr"][-1000:], expected[0][0][-1000:])
    assert_results_match(batch["ar_coef"][-1].as_py(), expected[-2][0][-1, -5:])
    assert_results_match(batch["adf"][-1000:], expected[-1][0][-1000:])
    best_times = measure_best_times(push_to_streamts, push_to_screamer)
    streamts_time, peer_time = (time / row_count for time in best_times)
    job = "`graph.push` with ACF(40), correlation, AR(5) and ADF(5)"
    return PeerComparison(job, "row", streamts_time, "screamer, live", peer_time, 2)
