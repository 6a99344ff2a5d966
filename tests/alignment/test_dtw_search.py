import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamts as st
from tests.oracles.alignment import compute_dtw_cost, compute_window_costs, select_matches


def collect_matches(operator, series, chunk_size):
    results = [
        operator.update_many(series[i : i + chunk_size]) for i in range(0, len(series), chunk_size)
    ]
    matches = [
        pair
        for result in results
        for pair in zip(result.start[result.fired], result.cost[result.fired], strict=True)
    ]
    last = operator.flush()
    return matches + [(last.start, last.cost)] * last.fired


def select_non_overlapping(costs, size, k):
    selected = []
    for start in np.argsort(costs, kind="stable"):
        if (
            len(selected) < k
            and np.isfinite(costs[start])
            and all(abs(start - other_start) >= size for other_start in selected)
        ):
            selected.append(start)
    return selected


@pytest.mark.parametrize("seed", range(30))
def test_dtw_matches_naive_recurrence(seed):
    rng = np.random.default_rng(seed)
    x, y = (rng.normal(size=rng.integers(1, 60)) for _ in "xy")
    band = abs(len(x) - len(y)) + int(rng.integers(12))
    assert st.dtw(x, y, band) == pytest.approx(compute_dtw_cost(x, y, band), rel=1e-12)
    assert st.dtw(x, y) == pytest.approx(compute_dtw_cost(x, y, 60), rel=1e-12)


def test_the_band_is_a_radius():
    a, b = [0, 0, 0, 5, 0, 0], [0, 5, 0, 0, 0, 0]
    assert [st.dtw(a, b, band) for band in range(3)] == [50, 50, 0]
    assert {st.dtw([1] * 6, [4] * 6, band) for band in (0, 1, 2, 5, 9)} == {54}
    with pytest.raises(ValueError, match="band must be an integer"):
        st.dtw(a, b, 0.5)


def test_lower_bounds_hold_for_negative_values():
    query, window = [-5, -3, -4, -6], [-1, -2, -9, -7]
    assert st.dtw(query, window, 1) == 31
    assert collect_matches(st.SubsequenceDTW(query, 1, 31, normalize=False), window, 4) == [(0, 31)]
    assert collect_matches(st.SubsequenceDTW(query, 1, 30.9, normalize=False), window, 4) == []


@pytest.mark.parametrize("chunk_size", [1, 3, 16])
def test_overlapping_candidates_produce_one_match(chunk_size):
    stream = [0, 0, 0, 2, 5, 2, 0, 0, 0, 0, 2, 5, 2, 0, 0, 0]
    search = st.SubsequenceDTW([0, 2, 5, 2, 0], 1, 5, normalize=False)
    assert collect_matches(search, stream, chunk_size) == [(2, 0), (9, 0)]


def test_normalization_uses_population_standard_deviation():
    assert st.dtw_search([40, 30, 20, 10], [1, 2, 3, 4], band=0).cost == pytest.approx([16])


def test_constant_window_never_matches():
    search = st.SubsequenceDTW([1, 2, 1], 1, np.inf)
    assert collect_matches(search, [100.1] * 20, 20) == []
    assert st.dtw_search([100.1] * 20, [1, 2, 1], 1).start.size == 0


@pytest.mark.parametrize("seed", range(40))
def test_pruned_search_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    size, normalize = int(rng.integers(3, 50)), bool(seed % 2)
    band = int(rng.choice([0, 1, size // 10, size // 3, size + 5]))
    series, query = rng.normal(size=900).cumsum(), rng.normal(size=size).cumsum()
    series[rng.integers(900, size=seed % 4)] = np.nan
    costs = compute_window_costs(series, query, band, normalize)
    limit = np.nanquantile(costs, rng.choice([0.01, 0.2, 0.9])) * (1 + 1e-7)
    search = st.SubsequenceDTW(query, band, limit, normalize)
    assert_allclose(
        collect_matches(search, series, 1 + seed * 7), select_matches(costs, size, limit), 1e-9
    )
    assert sum(search.pruned.values()) == np.isfinite(costs).sum()
    assert search.pruned["dtw_within_limit"] == (costs <= limit).sum()
    k = 1 + seed % 7 * 3
    best = st.dtw_search(series, query, band, k, normalize)
    assert best.start.tolist() == select_non_overlapping(costs, size, k)
    assert_allclose(best.cost, costs[best.start], rtol=1e-9)


@pytest.mark.parametrize("k", [40, 250, 10_000])
def test_search_with_large_k(k):
    series, query = np.random.default_rng(k).normal(size=3000), [0.0, 2, 1, 3]
    expected = select_non_overlapping(compute_window_costs(series, query, 1), 4, k)
    assert st.dtw_search(series, query, 1, k).start.tolist() == expected


def test_ecg_heartbeats_match_brute_force_with_most_windows_pruned(data):
    ecg = np.loadtxt(data / "series/ecg.csv", skiprows=1, max_rows=12_000)
    query, series = ecg[60:188], ecg[500:]
    costs = compute_window_costs(series, query, 6)
    search = st.SubsequenceDTW(query, 6, 8.0)
    matches = collect_matches(search, series, 1000)
    assert len(matches) > 10
    assert_allclose(matches, select_matches(costs, 128, 8.0), rtol=1e-9)
    assert all(search.pruned.values())
    assert search.pruned["dtw_abandoned"] < 0.1 * len(series)
    assert st.dtw_search(series, query, 6, k=5).start.tolist() == select_non_overlapping(
        costs, 128, 5
    )


def test_gap_flushes_pending_match_and_advances_row_index():
    search = st.SubsequenceDTW([0, 5, 0], 0, 0, normalize=False)
    search.update_many([0, 5, 0])
    assert search.skip(10**12) == (True, 0, 2, 0.0)
    search.update_many([0, 5, 0])
    assert search.flush() == (True, 10**12 + 3, 10**12 + 5, 0.0)
    assert not search.flush().fired


def test_a_series_shorter_than_the_query_has_no_match():
    assert st.dtw_search([1, 2], [1, 2, 1], 1).start.size == 0
    assert st.dtw_search([], [1, 2, 1], 1).start.size == 0


def test_band_none_is_unconstrained():
    series, query = [9, 0, 5, 0, 0, 0, 0, 9], [0, 0, 0, 0, 5, 0]
    assert st.dtw_search(series, query, band=2, normalize=False).cost[0] > 0
    matches = st.dtw_search(series, query, band=None, normalize=False)
    assert (matches.start.tolist(), matches.cost.tolist()) == ([1], [0])
    for operator in (
        st.SubsequenceDTW(query, None, 0, False),
        st.MultiQueryDTW([query], None, 0, False),
    ):
        operator.update_many(series)
        assert operator.flush().start == 1
