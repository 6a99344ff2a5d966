"""One `update` from Python, against the fastest peer that takes single rows."""

import functools

import screamer
import wickra
from river import stats, utils

import streamts as st
from benchmarks.data import WINDOW, simulate_prices
from benchmarks.jobs.moments import ALPHA, HALFLIFE, SPAN
from benchmarks.timing import PeerComparison, assert_results_match, measure_fastest_peer

ROW_COUNT = 100_000
TOLERANCE = 1e-4  # some peers subtract raw sums of squares, and are no more accurate on prices
# The constructors of wickra's and of screamer's operators, for each of ours.
JOBS = (
    (st.RollingMean(WINDOW), wickra.SMA, screamer.RollingMean),
    (st.RollingStd(WINDOW, ddof=0), wickra.StdDev, None),
    (st.RollingZScore(WINDOW, ddof=0), wickra.ZScore, None),
    (st.RollingCorr(WINDOW), wickra.PearsonCorrelation, screamer.RollingCorr),
    (st.RollingSum(WINDOW), None, screamer.RollingSum),
    (st.RollingMax(WINDOW), None, screamer.RollingMax),
    (st.RollingMedian(WINDOW), wickra.MedianMA, screamer.RollingMedian),
    (st.RealizedVolatility(WINDOW), wickra.RealizedVolatility, None),
    (st.EWMean(HALFLIFE), lambda _: wickra.EMA(SPAN), lambda _: screamer.EwMean(alpha=ALPHA)),
    (st.EWCorr(HALFLIFE), None, lambda _: screamer.EwCorr(alpha=ALPHA)),
    (st.Diff(), lambda _: wickra.MOM(1), lambda _: screamer.Diff()),
    (st.LogReturn(), lambda _: wickra.LogReturn(), lambda _: screamer.LogReturn()),
)


def run_jobs(options):
    prices = simulate_prices(ROW_COUNT)
    for operator, create_wickra, create_screamer in JOBS:
        rows = prices[: operator.arity].T.tolist()
        run_streamts = define_loop(operator.copy_without_state, "operator.update", rows)
        peers = {}
        if create_wickra:
            create = functools.partial(create_wickra, WINDOW)
            peers["wickra"] = define_loop(create, "operator.update", rows)
        if create_screamer:
            create = functools.partial(create_screamer, WINDOW)
            peers["screamer"] = define_loop(create, "operator", rows)
        yield compare(type(operator).__name__, run_streamts, peers, target=1)
        if isinstance(operator, st.RollingCorr):
            peers = {"river": functools.partial(run_river, rows)}
            yield compare("RollingCorr", run_streamts, peers, target=6)


def compare(name, run_streamts, peers, target):
    for run_peer in peers.values():
        assert_results_match(run_streamts()[-1000:], run_peer()[-1000:], TOLERANCE)
    own_time, peer, peer_time = measure_fastest_peer(run_streamts, peers)
    job = f"`{name}.update`"
    return PeerComparison(job, "call", own_time / ROW_COUNT, peer, peer_time / ROW_COUNT, target)


def define_loop(create_operator, callee, rows):
    """Return a function that calls `callee` on each row of a new operator.

    Each loop is compiled separately, because CPython specializes a call site for one type.
    """
    arguments = ", ".join("xy"[: len(rows[0])])
    loop = eval(f"lambda operator, rows: [{callee}({arguments}) for {arguments}, in rows]")
    return lambda: loop(create_operator(), rows)


def run_river(rows):
    corr = utils.Rolling(stats.PearsonCorr, window_size=WINDOW)
    return [corr.update(x, y) or corr.get() for x, y in rows]
