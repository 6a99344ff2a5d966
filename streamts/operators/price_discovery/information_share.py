"""Each venue's share in the discovery of one asset's price, from an error-correction model.

An input's information share is the part of the common innovation's variance which its residual
explains beyond the inputs ordered before it. That depends only on their set, so 2^n subsets replace
the n! orderings.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamts.durations import Span, is_duration
from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.simd import LANES, broadcast, load, maximum, minimum, store, where
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Shared
from streamts.kernels.regression.gram import reserve_group_rows
from streamts.kernels.regression.vector_autoregression import VectorAutoregression, fit_group
from streamts.kernels.status import DEGENERATE, WARMING, get_result_status
from streamts.operators.arguments import validate_integer
from streamts.operators.driver import State
from streamts.operators.fields import Field, Numbers
from streamts.operators.variadic import MIN_INPUTS, VariadicOperator

if TYPE_CHECKING:
    from streamts.graph.nodes import InformationShareNode  # noqa: F401

MAX_INPUTS = 8
MAX_LAGGED_COLUMNS = 256
MEAN, LOW, HIGH, COMPONENT = range(4)  # the first index of `InformationShareState.shares`


class InformationShareResult(NamedTuple):
    share: Numbers
    share_low: Numbers
    share_high: Numbers
    component_share: Numbers


class InformationShareState(State):
    regression: VectorAutoregression
    # [subset]: the fraction of orderings in which exactly these inputs precede another given one.
    subset_weights: Shared[Vector]
    basis: Shared[Cube]  # [vector, input, lane]
    # [subset, i * (n + 1) + j, lane], for j <= i: the covariance of the residuals i and j, given
    # those in the subset. Index n is the common innovation.
    covariances: Shared[Cube]
    shares: Shared[Cube]  # [field, input, lane]


@kernel
def update_information_share(
    state: InformationShareState, prices: Matrix, out: InformationShareResult
) -> int:
    regression, history = state.regression, state.regression.gram.history
    values, shares, input_count = history.values, state.shares, prices.shape[1]
    offset, is_fitted = 0, False
    while offset < len(prices):
        row_count = min(reserve_group_rows(regression.gram), len(prices) - offset, LANES)
        for series in range(input_count):
            for i in range(row_count):
                price = values[series, history.filled + i] = prices[offset + i, series]
                values[2 * input_count + series, history.filled + i] = prices[offset + i, 0] - price
        first_lane = fit_group(regression, state.rows + offset, row_count)
        if history.filled >= history.past:
            _compute_component_shares(state, input_count)
            _compute_covariances(state, input_count)
            _condition_on_subsets(state.covariances, input_count)
            _compute_information_shares(state, input_count)
        for row in range(offset, offset + row_count):
            lane = first_lane + row - offset
            is_fitted = regression.is_fitted[lane] > 0.0
            is_defined = is_fitted and math.isfinite(shares[MEAN, 0, lane])
            nan_mask = 1.0 if is_defined else math.nan
            for i in range(input_count):
                out.share[row, i] = shares[MEAN, i, lane] * nan_mask
                out.share_low[row, i] = shares[LOW, i, lane] * nan_mask
                out.share_high[row, i] = shares[HIGH, i, lane] * nan_mask
                out.component_share[row, i] = shares[COMPONENT, i, lane] * nan_mask
        offset += row_count
    return get_result_status(out.share[-1, 0], DEGENERATE if is_fitted else WARMING)


@inline
def _compute_component_shares(state: InformationShareState, input_count: int) -> None:
    """Orthogonalize the columns of alpha and then a vector of ones, which leaves psi's direction.

    The factors hold the loadings on the orthogonalized spreads, which span the same space as alpha.
    """
    factors, basis = state.regression.gram.matrix, state.basis
    first_response, last = len(factors) - input_count, input_count - 1
    for i in range(input_count):
        store(basis, (last, i, 0), broadcast(1.0))
        for k in range(last):
            store(basis, (k, i, 0), load(factors, (first_response + i, first_response - 1 - k, 0)))
    for k in range(last):
        for later in range(k + 1, input_count):
            product = norm = broadcast(0.0)
            for i in range(input_count):
                element = load(basis, (k, i, 0))
                product += element * load(basis, (later, i, 0))
                norm += element * element
            slope = product / norm  # NaN if the spread was dropped
            for i in range(input_count):
                remainder = load(basis, (later, i, 0)) - slope * load(basis, (k, i, 0))
                store(basis, (later, i, 0), remainder)
    total = broadcast(0.0)
    for i in range(input_count):
        total += load(basis, (last, i, 0))
    for i in range(input_count):
        store(state.shares, (COMPONENT, i, 0), load(basis, (last, i, 0)) / total)


@inline
def _compute_covariances(state: InformationShareState, input_count: int) -> None:
    """Fill the covariances of the empty subset, as L D L' with psi'L appended to the rows of L."""
    factors, covariances, stride = state.regression.gram.matrix, state.covariances, input_count + 1
    first_response, column = len(factors) - input_count, state.basis[0]
    covariances[0] = 0.0
    for k in range(input_count):
        pivot = load(factors, (first_response + k, first_response + k, 0))
        pivot = where(pivot > 0.0, pivot, math.nan)
        common = load(state.shares, (COMPONENT, k, 0))
        store(column, (k, 0), broadcast(1.0))
        for i in range(k + 1, input_count):
            loading = load(factors, (first_response + i, first_response + k, 0))
            store(column, (i, 0), loading)
            common += loading * load(state.shares, (COMPONENT, i, 0))
        store(column, (input_count, 0), common)
        for i in range(k, stride):
            scaled = load(column, (i, 0)) * pivot
            for j in range(k, i + 1):
                entry = (0, i * stride + j, 0)
                store(covariances, entry, load(covariances, entry) + scaled * load(column, (j, 0)))


@inline
def _condition_on_subsets(covariances: Cube, input_count: int) -> None:
    """Derive each subset from the one without its highest input k, for the indices above k."""
    stride = input_count + 1
    for k in range(input_count):
        for subset in range(1 << k):
            source, target = covariances[subset], covariances[subset | 1 << k]
            inverse = 1.0 / load(source, (k * stride + k, 0))
            for i in range(k + 1, stride):
                slope = load(source, (i * stride + k, 0)) * inverse
                for j in range(k + 1, i + 1):
                    entry = (i * stride + j, 0)
                    explained = slope * load(source, (j * stride + k, 0))
                    store(target, entry, load(source, entry) - explained)


@inline
def _compute_information_shares(state: InformationShareState, input_count: int) -> None:
    covariances, common = state.covariances, state.covariances.shape[1] - 1
    inverse_variance = 1.0 / load(covariances, (0, common, 0))
    for i in range(input_count):
        mean, low, high = broadcast(0.0), broadcast(1.0), broadcast(0.0)
        for subset in range(len(covariances)):
            if not subset >> i & 1:
                remainder = load(covariances, (subset | 1 << i, common, 0))
                share = (load(covariances, (subset, common, 0)) - remainder) * inverse_variance
                mean += share * state.subset_weights[subset]
                low, high = minimum(low, share), maximum(high, share)
        store(state.shares, (MEAN, i, 0), mean)
        store(state.shares, (LOW, i, 0), maximum(0.0, low))
        store(state.shares, (HIGH, i, 0), minimum(1.0, high))


class InformationShare(VariadicOperator["InformationShareNode", InformationShareResult]):
    """Each venue's share in price discovery, from 2 to 8 log prices of one asset.

    The prices must be sampled at the same times, so hold each one between its ticks. A constant
    price or a constant spread is degenerate.

    Parameters
    ----------
    window : int or duration
        The number of latest rows to fit or, in a graph with bars, the window's length in time.
        A duration omits each row on which a price or one of its lags is missing.
    lags : int or duration
        The number of lagged changes of each price. `lags` times `inputs` is at most 256.
    inputs : int, optional
        The number of prices. By default, the first call sets it.

    Returns
    -------
    share : numpy.ndarray
        Hasbrouck's information share of each input, averaged over all orderings. They sum to 1.
    share_low, share_high : numpy.ndarray
        Its minimum and maximum over the orderings. Shorter bars narrow this range.
    component_share : numpy.ndarray
        Gonzalo and Granger's weights in the common price. They sum to 1, and can be negative.

    Notes
    -----
    With s the spreads of the first log price over the others, it fits the vector error-correction
    model::

        p[t] - p[t-1] = c + alpha s[t-1] + sum(G[j] (p[t-j] - p[t-j-1]), j = 1..lags) + e[t]

    The component shares psi are orthogonal to the columns of alpha. An input's information share is
    the part of the variance of psi'e that it explains. Moves within one bar are attributed to the
    input that is ordered first, so the bounds are not a confidence interval: more rows do not
    narrow them. The model assumes one asset in one currency; check with `ADF` that the spreads are
    stationary.

    Results start when the window is full, and the rows of a duration must span half of it. With k =
    `inputs` * `lags`, a row takes O(k^3) time and the state is O(`window` * k^2): 3 MB for an hour
    of 1 s bars, 3 venues and 10 lags.

    On real bitcoin prices at 1 s, with 10 lags and a window of one day:

    =========================================== ======== ===== ========= ==========
    Data                                        Venue    share share_low share_high
    =========================================== ======== ===== ========= ==========
    Trades of 2026-01-05, held                  Coinbase 0.863 0.750     0.998
    Trades of 2026-01-05, held                  Kraken   0.038 0.001     0.096
    Trades of 2026-01-05, held                  Bitstamp 0.099 0.001     0.218
    Mids against Kraken, median of 20 days      Coinbase 0.878 0.758     0.999
    =========================================== ======== ===== ========= ==========

    The trades are from richie-ma/pricediscovery. The mids are from
    ryanp2718/crosstick-price-discovery, which publishes the bounds 0.754 and 0.997. One fit over
    all 20 days, joined across 5,283 gaps, gives 0.600 and 1.000.

    Examples
    --------
    >>> steps, *noise = np.random.default_rng(1).normal(size=(4, 2000))
    >>> walk = steps.cumsum()
    >>> prices = [walk[2:], walk[1:-1], walk[:-2]] + 0.1 * np.array(noise)[:, 2:]
    >>> InformationShare(window=1000, lags=2).update_many(*prices).share[-1].round(1)
    array([1., 0., 0.])
    """

    window: Span
    lags: Span

    kernel = update_information_share
    examples = ({"window": 40, "lags": 2, "inputs": 3}, {"window": "25s", "lags": 0, "inputs": 2})
    level_free = scale_free = InformationShareResult._fields

    def new_state(self) -> InformationShareState:
        n = validate_integer("inputs", self.extra_inputs, MIN_INPUTS, MAX_INPUTS)
        lags = self.rows_in("lags", self.lags, 0, MAX_LAGGED_COLUMNS // n)
        columns = [
            *((n + i, lag) for lag in range(1, lags + 1) for i in range(n)),
            *((2 * n + i, 1) for i in range(1, n)),
            *((n + i, 0) for i in range(n)),
        ]
        subset_sizes = [subset.bit_count() for subset in range(2**n - 1)]
        return InformationShareState(
            regression=VectorAutoregression.create(
                n, columns, lags + 1, self.lookback, self.counts_rows
            ),
            subset_weights=np.array([1 / (n * math.comb(n - 1, size)) for size in subset_sizes]),
            basis=(n, n + 1, LANES),
            covariances=(2**n, (n + 1) ** 2, LANES),
            shares=(len(InformationShareResult._fields), n, LANES),
        )

    def recent(self) -> Matrix:
        return self.state.regression.gram.history.recent(self.extra_inputs)

    def get_element_labels(self, field: Field, input_labels: list[Any]) -> list[Any]:
        return input_labels

    def width(self, field: str) -> int:
        return self.extra_inputs

    @property
    def counts_rows(self) -> bool:
        return is_duration(self.window)

    @property
    def lookback(self) -> int:
        return self.rows_in("window", self.window)

    memory = lookback
