import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import streamts as st
from tests.oracles.alignment import compute_spring, find_optimal_path, standardize_series


@pytest.fixture
def daily_closes(data):
    """The last 365 daily closes of BTC and of ETH."""
    paths = (data / "daily" / f"{symbol}-USD.csv" for symbol in ("BTC", "ETH"))
    return [np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)[-365:] for path in paths]


def generate_random_pairs(count, max_length=40):
    """Yield `count` pairs of random lengths and dimensions, each with a valid band or None."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        n, m, dimensions = rng.integers(1, [max_length, max_length, 4])
        x, y = (rng.normal(size=(rows, dimensions)).cumsum(0) for rows in (n, m))
        yield x, y, rng.choice([None, *(abs(n - m) + np.array([0, 1, 7, 8])).tolist()])


def compute_naive_table(x, y, band, minimum=min):
    local_costs, table = cdist(x, y, "sqeuclidean"), np.full((len(x) + 1, len(y) + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(local_costs.shape):
        if band is None or abs(i - j) <= band:
            table[i + 1, j + 1] = local_costs[i, j] + minimum(
                table[i, j], table[i, j + 1], table[i + 1, j]
            )
    return table[1:, 1:]


def test_cost_path_and_matrix_match_naive_recurrence():
    for x, y, band in generate_random_pairs(150):
        table, local_costs = compute_naive_table(x, y, band), cdist(x, y, "sqeuclidean")
        cost, path = st.dtw_path(x, y, band)
        assert_allclose(st.dtw_matrix(x, y, band), table, 1e-12)
        local = st.dtw_matrix(x, y, band, accumulated=False)
        assert_allclose(local, np.where(np.isinf(table), np.inf, local_costs), 1e-12)
        costs = cost, st.dtw(x, y, band), st.dtw(y, x, band), local[tuple(path.T)].sum()
        assert_allclose(costs, table[-1, -1], 1e-12)
        assert path[[0, -1]].tolist() == [[0, 0], [len(x) - 1, len(y) - 1]]
        assert set(map(tuple, np.diff(path, axis=0))) <= {(0, 1), (1, 0), (1, 1)}


def test_tied_paths_prefer_the_diagonal():
    for x, y in np.random.default_rng(1).integers(3, size=(40, 2, 19)):
        assert_array_equal(st.dtw_path(x, y, 4).path, find_optimal_path(x, y, 4)[1])


@pytest.mark.filterwarnings("ignore:h5py")
def test_paths_soft_costs_and_gradients_agree_with_tslearn():
    from tslearn import metrics

    for x, y, _ in generate_random_pairs(12, max_length=90):
        path, distance = metrics.dtw_path(x, y)
        assert_array_equal(st.dtw_path(x, y).path, path)
        assert st.dtw(x, y) == pytest.approx(distance**2, 1e-12)
        for gamma in 0.05, 1.0, 30.0:
            alignment, cost = metrics.soft_dtw_alignment(x, y, gamma)
            gradient = 2 * (alignment.sum(1)[:, None] * x - alignment @ y)
            assert st.soft_dtw(x, y, gamma) == pytest.approx(cost, 1e-10)
            assert_allclose(st.soft_dtw_gradient(x, y, gamma), gradient, 1e-8, 1e-8)


def test_banded_soft_dtw_matches_naive_recurrence_and_finite_differences():
    rng = np.random.default_rng(2)
    for x, y, band in generate_random_pairs(25, max_length=24):
        table = compute_naive_table(
            x, y, band, lambda *predecessors: -2 * logsumexp(np.divide(predecessors, -2))
        )
        assert st.soft_dtw(x, y, 2, band) == pytest.approx(table[-1, -1], 1e-12)
        step = 1e-6 * rng.normal(size=x.shape)
        difference = st.soft_dtw(x + step, y, 2, band) - st.soft_dtw(x - step, y, 2, band)
        assert 2 * (st.soft_dtw_gradient(x, y, 2, band) * step).sum() == pytest.approx(
            difference, 1e-5
        )


@pytest.mark.parametrize("gamma", [0, 1e-200, 1e-12])
def test_soft_dtw_converges_to_dtw_as_gamma_vanishes(gamma):
    for x, y, band in generate_random_pairs(20):
        cost, path = st.dtw_path(x, y, band)
        gradient = np.zeros_like(x)
        np.add.at(gradient, path[:, 0], 2 * (x[path[:, 0]] - y[path[:, 1]]))
        assert st.soft_dtw(x, y, gamma, band) == pytest.approx(cost, 1e-12)
        assert_allclose(st.soft_dtw_gradient(x, y, gamma, band), gradient, 1e-10, 1e-10)


def test_the_divergence_is_zero_only_for_equal_series():
    for x, y, _ in generate_random_pairs(20):
        assert st.soft_dtw_divergence(x, x, 1) == 0
        assert st.soft_dtw_divergence(x, y, 1) > 0


def test_dtw_violates_triangle_inequality():
    a, b, c = [0], [1], [2, 2, 2]
    assert (st.dtw(a, b), st.dtw(b, c), st.dtw(a, c)) == (1, 3, 12)


@pytest.mark.parametrize("band", [0, 1, 2, 5, 9])
def test_cells_outside_band_do_not_lower_cost(band):
    ones, fours = [1] * 6, [4] * 6
    assert st.dtw_path(ones, fours, band).cost == st.dtw_matrix(ones, fours, band)[-1, -1] == 54
    assert st.soft_dtw(ones, fours, 0, band) == st.euclidean(ones, fours, squared=True) == 54


def test_cost_and_lead_of_btc_and_eth_daily_closes(daily_closes):
    cost, path = st.dtw_path(*map(standardize_series, daily_closes), band=30)
    lead = st.DTWLead(window=365, band=30).update_many(*daily_closes)
    rolling = st.RollingDTW(window=365, band=30).update_many(*daily_closes)
    assert_allclose([cost, lead.cost[-1], rolling[-1]], 22.160651, atol=5e-7)
    assert_allclose([np.diff(path).mean(), lead.lead[-1]], 0.6303, atol=5e-5)


def test_lead_beyond_band_raises_edge_share():
    wave = np.sin(np.arange(210) / 16)
    wide, narrow = (st.DTWLead(200, band).update_many(wave[10:], wave[:-10]) for band in (20, 5))
    assert 9 < wide.lead[-1] <= 10
    assert wide.edge_share[-1] == 0
    assert narrow.edge_share[-1] > 0.9


def test_constant_or_incomplete_window_has_no_lead():
    lead = st.DTWLead(window=3, band=1)
    rows, statuses = [(1, 5), (2, 5), (4, 5), (3, 6), (None, 7), (1, 2), (2, 3), (4, 1)], []
    for row in rows:
        lead.update(*row)
        statuses.append(lead.status)
    assert statuses == ["warming"] * 2 + ["constant", "ok"] + ["missing"] * 3 + ["ok"]


@pytest.mark.parametrize(("window", "band"), [(2, 1), (7, 2), (12, 40), (33, 5), (70, 30)])
def test_batched_windows_match_single_windows(window, band):
    """With only three distinct values, there are many ties and some constant windows."""
    x, y = np.random.default_rng(window).integers(3, size=(2, 300)).astype(float)
    x[100:140], y[215] = 1.0, np.nan
    for create_operator in (
        st.DTWLead,
        st.RollingDTW,
        functools.partial(st.RollingDTW, normalize=False),
    ):
        single_row = create_operator(window, band)
        expected = np.transpose([single_row.update(*row) for row in zip(x, y, strict=True)])
        assert np.isfinite(expected).mean() > 0.25
        for chunk_size in 3, 13, 300:
            batched = create_operator(window, band)
            calls = [
                (x[i : i + chunk_size], y[i : i + chunk_size]) for i in range(0, 300, chunk_size)
            ]
            assert_array_equal(np.hstack([batched.update_many(*call) for call in calls]), expected)


def test_spring_finds_stretched_copies_and_flushes_the_last():
    query = np.array([1.0, 4, 2, 6, 3])
    stream = np.r_[[20] * 5, np.repeat(query, [1, 7, 3, 9, 1]), [20] * 4, query + 0.1]
    operator = st.SPRING(query, max_cost=1)
    result = operator.update_many(stream)
    assert (result.start[result.fired].tolist(), result.end[result.fired].tolist()) == ([5], [25])
    assert operator.flush() == (True, 30, 34, pytest.approx(0.05))


@pytest.mark.parametrize("max_cost", [0, 2, 10, np.inf])
def test_pruned_spring_matches_oracle(max_cost):
    rng = np.random.default_rng(3)
    stream = np.where(rng.random(600) < 0.02, np.nan, rng.integers(4, size=600))
    operator = st.SPRING([0, 1, 3, 3, 2], max_cost)
    expected, result = compute_spring(operator, stream), operator.update_many(stream)
    assert result.fired.any()
    for name, column in expected.items():
        assert_array_equal(getattr(result, name), column)
    starts, ends, costs = (column[result.fired] for column in result[1:])
    assert (starts[1:] > ends[:-1]).all()
    for start, end, cost in zip(starts.astype(int), ends.astype(int), costs, strict=True):
        assert st.dtw(stream[start : end + 1], operator.query) <= cost


def test_reports_simultaneous_matches_of_all_queries():
    operator = st.MultiQueryDTW([[0, 4, 0], [0, 5, 0]], band=0, max_cost=1, normalize=False)
    operator.update_many([9, 0, 5, 0])
    last = operator.flush()
    assert last[:5] == (True, 1, 1, 3, 0)
    assert (last.starts.tolist(), last.costs.tolist()) == ([1, 1], [1, 0])


def test_multi_query_state_restores_in_keyed_graph():
    operator = st.MultiQueryDTW([[0, 1, 2, 1], [3, 2, 0, 1, 1]], band=1, max_cost=1)
    values = np.random.default_rng(4).normal(size=(200, 2))
    columns = [np.arange(200).repeat(2) * 10**9, ["a", "b"] * 200, values.ravel()]
    ticks = pa.table(columns, schema=st.TICK_SCHEMA)
    before, after = (st.KeyedGraph(lambda x: {"shape": operator(x)}, every="1s") for _ in range(2))
    before.push_many(ticks[:222])
    early = before.drain()
    after.restore(before.snapshot())
    after.push_many(ticks[222:])
    rows = pa.Table.from_batches([early, after.close()]).filter(pc.field("key") == "b")
    expected = operator.update_many(values[:, 1]).query
    assert np.isfinite(expected).sum() > 5
    assert_array_equal(rows["shape_query"].to_numpy()[:200], expected)


LONG_SERIES = np.zeros(200_000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: st.dtw_path([1], [1, 2, 3], band=1), "band must be at least 2"),
        (lambda: st.dtw([[1, 2]], [1, 2]), "same dimension, got 2 and 1"),
        (lambda: st.dtw(np.zeros((2, 2, 2)), [1]), "x must have 1 or 2 dimensions"),
        (lambda: st.soft_dtw([1, None], [1], 1), "x has a missing value at position 1"),
        (lambda: st.soft_dtw([1], [1], -1), "gamma must be"),
        (lambda: st.dtw_matrix([], [1]), "x is empty"),
        (lambda: st.dtw_matrix(LONG_SERIES, LONG_SERIES), "over the limit"),
        (lambda: st.dtw_path(LONG_SERIES, LONG_SERIES), "narrower band"),
        (lambda: st.soft_dtw_gradient(LONG_SERIES, LONG_SERIES, 1), "narrower band"),
        (lambda: st.euclidean([1], [1, 2]), "equal lengths, got 1 and 2"),
        (lambda: st.euclidean([1, 2], [0.1, 0.1], normalize=True), "y is constant"),
        (lambda: st.RollingDTW(10, band=0.5), "band must be an integer"),
        (lambda: st.SPRING([1], max_cost=-1), "max_cost must be"),
        (lambda: st.MultiQueryDTW([], 1, 1), "the number of queries"),
        (lambda: st.MultiQueryDTW([1, 2], 1, 1), "each of queries must be one-dimensional"),
        (
            lambda: st.MultiQueryDTW([[1, 2]], [1, 2], 1),
            "band must be one value or a sequence of 1",
        ),
    ],
)
def test_rejects_invalid_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()
