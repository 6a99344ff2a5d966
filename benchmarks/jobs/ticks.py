"""OHLCV bars with VWAP from a table of real trades, against polars on one thread."""

import polars as pl

import streamts as st
from benchmarks.timing import PeerComparison, assert_results_match, measure_best_times

VENUES = "coinbase", "kraken", "bitstamp"
PRICE, SIZE = pl.col("value"), pl.col("size")
AGGREGATES = {
    "open": PRICE.first(),
    "high": PRICE.max(),
    "low": PRICE.min(),
    "close": PRICE.last(),
    "volume": SIZE.sum(),
    "vwap": (PRICE * SIZE).sum() / SIZE.sum(),
    "count": pl.len(),
}


def run_jobs(options):
    if pl.thread_pool_size() != 1:
        raise RuntimeError(f"polars must use 1 thread, got {pl.thread_pool_size()}")
    frames = [read_trades(options.data, venue) for venue in VENUES]
    for every in "1s", "1m":
        yield compare(frames[0], every, is_keyed=False)
        yield compare(pl.concat(frames).sort("time", maintain_order=True), every, is_keyed=True)


def read_trades(directory, venue):
    frame = pl.read_parquet(directory / "markets" / "btc_venues" / f"{venue}.parquet")
    time = pl.col("time").dt.cast_time_unit("ns")
    return frame.select(time, key=pl.lit(venue), value="price", size="size").sort(
        "time", maintain_order=True
    )


def compare(frame, every, is_keyed):
    frame = frame.rechunk()
    ticks = frame.to_arrow()
    ticks = ticks.set_column(1, "key", ticks["key"].cast("string"))

    def run_streamts():
        if is_keyed:
            return st.KeyedGraph(lambda x: {"bar": st.OHLCV()(x)}, every).run(ticks)
        graph = st.Graph(every)
        graph.output(bar=st.OHLCV()(graph.input_ticks(VENUES[0])))
        return graph.run(ticks)

    def run_polars():
        groups = frame.lazy().group_by_dynamic(
            "time", every=every, group_by="key" if is_keyed else None
        )
        return groups.agg(**AGGREGATES).collect()

    order = ["key", "time"] if is_keyed else ["time"]
    actual = pl.from_arrow(run_streamts()).filter(pl.col("bar_count") > 0).sort(order)
    expected = run_polars().sort(order)
    for name in AGGREGATES:
        assert_results_match(actual[f"bar_{name}"].to_numpy(), expected[name].to_numpy())
    own_time, peer_time = (t / len(frame) for t in measure_best_times(run_streamts, run_polars))
    job = f"OHLCV with VWAP, {every} bars, {len(VENUES) if is_keyed else 1} key(s)"
    return PeerComparison(job, "tick", own_time, "polars", peer_time, 2)
