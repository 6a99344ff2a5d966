"""The Dickey-Fuller t-ratio from a Gram matrix, for eight consecutive windows in SIMD lanes.

The columns are the constant, an optional time trend, the level, `max_lag` lagged differences and
the response. The matrix covers the rows that the largest model can use. As in statsmodels, lag
selection compares all candidates on those rows, and then refits the selected model on all the rows
that it can use.

The statistic is NaN if any candidate is singular. A Gram matrix cannot distinguish a collinear
column from one that a spike dominates, and omitting the latter would change the result.
"""

import math
from typing import Self

from streamts.kernels.arrays import Cube, Ints, Matrix
from streamts.kernels.compiler.pointers import flatten_array
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    Mask,
    broadcast,
    extract_lane,
    load,
    load_masked,
    sqrt,
    store,
    to_bitmask,
    where,
)
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Shared
from streamts.kernels.regression.gram import Gram
from streamts.kernels.regression.least_squares import factorize_ldl


class DickeyFuller(Record):
    max_lag: int
    lag_penalty: float  # the factor by which a lag must reduce the RSS; 0 for fixed lags
    first_column: int  # 1 if the regression has no constant
    level_column: int
    # [i, column, lane]: the row that is i + 1 before the Gram matrix's first row.
    presample: Shared[Cube]
    column_order: Shared[Ints]
    work_matrix: Shared[Cube]
    pivot_thresholds: Shared[Matrix]

    @classmethod
    def create(cls, max_lag: int, trend_terms: int, row_count: int, criterion: str) -> Self:
        """Create the test for a regression on `row_count` rows.

        `trend_terms` counts the constant and the time trend. Any `criterion` other than "aic" or
        "bic" fixes the number of lags at `max_lag`.
        """
        parameter_penalty = {"aic": 2, "bic": math.log(row_count)}.get(criterion)
        size = max(trend_terms, 1) + max_lag + 2
        return cls(
            max_lag=max_lag,
            lag_penalty=math.exp(parameter_penalty / row_count) if parameter_penalty else 0.0,
            first_column=trend_terms == 0,
            level_column=max(trend_terms, 1),
            presample=(max_lag, size, LANES),
            column_order=size,
            work_matrix=(size, size, LANES),
            pivot_thresholds=(size, LANES),
        )


@inline
def compute_t_ratios(
    test: DickeyFuller, gram: Cube, active_lanes: Mask, noise: Lanes
) -> tuple[Lanes, Lanes]:
    """Return the statistic and the number of lags for each of `active_lanes`.

    If a criterion selects the lags, the caller must fill `test.presample` first.
    """
    lags = _select_lags(test, gram, noise) if test.lag_penalty else broadcast(test.max_lag)
    active_lanes &= lags == lags  # false for NaN
    stats, pending_lanes = broadcast(math.nan), to_bitmask(active_lanes)
    # Adjacent rows usually select the same lags, so one refit tends to cover all eight lanes.
    for i in range(LANES):
        if pending_lanes >> i & 1:
            has_same_lags = lags == extract_lane(lags, i)
            stats = where(
                has_same_lags & active_lanes,
                _compute_t_ratio(test, gram, int(extract_lane(lags, i)), noise),
                stats,
            )
            pending_lanes &= ~to_bitmask(has_same_lags)
    return stats, lags


@inline
def load_presample_value(gram: Gram, index: int, column: int) -> Lanes:
    """Return the centered `column` of the row that is `index` + 1 before each window's first."""
    position = gram.column_offsets[column] + gram.group_start - gram.window - index
    return load_masked(flatten_array(gram.history.values), position, 0.0) - gram.origin[column]


@kernel
def _select_lags(test: DickeyFuller, gram: Cube, noise: Lanes) -> Lanes:
    """Return the number of lags that minimizes the criterion, or NaN if a candidate is singular.

    One factorization ranks all candidates, because each added lag explains part of the RSS.
    """
    matrix, size, level = test.work_matrix, test.column_order.size, test.level_column
    for i in range(size):
        for j in range(i + 1):
            store(matrix, (i, j, 0), load(gram, (i, j, 0)))
    factorize_ldl(matrix, test.first_column, size, level, noise, test.pivot_thresholds)
    residual = best_score = load(matrix, (size - 1, size - 1, 0))
    lags, discount = broadcast(test.max_lag), 1.0
    for column in range(size - 2, level, -1):
        pivot, coefficient = load(matrix, (column, column, 0)), load(matrix, (size - 1, column, 0))
        residual += coefficient * coefficient * pivot
        discount /= test.lag_penalty
        is_better = residual * discount <= best_score
        best_score = where(is_better, residual * discount, best_score)
        lags = where(is_better, column - level - 1, lags)
    return where(_has_full_rank(test, size), lags, math.nan)


@kernel
def _compute_t_ratio(test: DickeyFuller, gram: Cube, lags: int, noise: Lanes) -> Lanes:
    """Return the level's t-ratio, which the factors contain if the level is the last regressor."""
    matrix, level = test.work_matrix, test.level_column + lags
    _build_refit_matrix(test, gram, lags)
    degrees_of_freedom = load(matrix, (0, 0, 0)) - (level + 1 - test.first_column)
    factorize_ldl(
        matrix, test.first_column, level + 2, test.level_column, noise, test.pivot_thresholds
    )
    pivot, residual = load(matrix, (level, level, 0)), load(matrix, (level + 1, level + 1, 0))
    stat = load(matrix, (level + 1, level, 0)) * sqrt(pivot / residual * degrees_of_freedom)
    return where(_has_full_rank(test, level + 2), stat, math.nan)


@inline
def _has_full_rank(test: DickeyFuller, size: int) -> Mask:
    """Return the lanes in which `factorize_ldl` kept all columns of `work_matrix` below `size`."""
    has_full_rank = load(test.work_matrix, (size - 1, size - 1, 0)) > 0.0
    for column in range(test.first_column, size - 1):
        has_full_rank &= load(test.work_matrix, (column, column, 0)) > 0.0
    return has_full_rank


@inline
def _build_refit_matrix(test: DickeyFuller, gram: Cube, lags: int) -> None:
    """Fill `work_matrix` for `lags` lags, adding the presample rows that this model can use."""
    matrix = test.work_matrix
    column_order = test.column_order
    level = test.level_column
    presample = test.presample
    size = level + lags + 2
    for i in range(size - 2):
        column_order[i] = i + (i >= level)
    column_order[size - 2], column_order[size - 1] = level, column_order.size - 1
    for i in range(size):
        for j in range(i + 1):
            high, low = max(column_order[i], column_order[j]), min(column_order[i], column_order[j])
            total = load(gram, (high, low, 0))
            for row in range(test.max_lag - lags):
                total += load(presample, (row, high, 0)) * load(presample, (row, low, 0))
            store(matrix, (i, j, 0), total)
