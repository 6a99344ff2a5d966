"""Conversion of two prices to bounded scores, one per lag and step, whose mean peaks at the lead.

A step ends once both prices have changed. Its score at a lag is the sum of the Hayashi-Yoshida
products that it added at that lag, so each product counts once. Increments are corrected for
bid-ask bounce, divided by their recent mean magnitude and clipped, so that a short burst cannot
outweigh a long period of low volatility.

The scores have two views. UNSMOOTHED treats each lag separately. SMOOTHED applies an exponential
kernel across lags, and has more power if the response is spread over many. It also uses padding
lags beyond `max_lag`, without which it would cover only one side of a peak near the edge.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.compiler.prefix_sum import reduce_sum
from streamts.kernels.compiler.simd import (
    LANES,
    broadcast,
    fma,
    load_masked,
    maximum,
    minimum,
    store_masked,
)
from streamts.kernels.correlation.hayashi_yoshida import PRODUCT_DELTA, OverlapSums, add_increment
from streamts.kernels.correlation.price_increments import PriceIncrements, update_price
from streamts.kernels.correlation.robust_mean import update_robust_mean
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Saved, Shared

UNSMOOTHED, SMOOTHED = range(2)  # indices into the view axis of an array
INCREMENT_LIMIT = 2.5  # in units of the mean absolute increment
SCORE_LIMIT = 1.5  # in units of the root mean square score
INCREMENT_MEMORY = 32
SCORE_MEMORY = 256
BOUNCE_MEMORY = 2048
MAX_BOUNCE = 0.9
# The ring buffer's capacity beyond the lag count. It limits how many increments of one price are
# paired with one increment of the other.
EXTRA_INCREMENT_CAPACITY = 256


class LagScores(Record):
    max_lag: int
    step_count: Saved[int]
    last_step_row: Saved[int]
    step_duration: Saved[float]  # of the latest step, in rows
    mean_step_duration: Saved[float]  # in rows
    bandwidth: Saved[float]  # the lag distance over which smoothing weights decay by a factor of e
    awaiting_increment: Saved[Ints]  # [series]: 1 until its price changes in this step
    increment_scale: Saved[Vector]  # [series]
    previous_increment: Saved[Vector]  # [series]: normalized
    bounce: Saved[Vector]  # [series]: the fraction of an increment that the next one reverses
    mean_square: Saved[Vector]  # [view]: of a score before it is scaled
    autocovariance: Saved[Matrix]  # [view]: of the scores from step to step, at lags 1 and 0
    latest: Saved[Matrix]  # [view, lag + max_lag], and a last column that stays 0
    raw: Shared[Matrix]  # [view]: unscaled scores, including the padding lags
    increments: PriceIncrements
    overlaps: OverlapSums

    stored_keys = {
        "step_count": "steps",
        "last_step_row": "stepped_at",
        "step_duration": "span",
        "mean_step_duration": "pace",
        "bandwidth": "width",
        "awaiting_increment": "waiting",
        "increment_scale": "move_size",
        "previous_increment": "previous",
        "autocovariance": "echo",
        "increments": "moves",
    }

    @classmethod
    def create(cls, max_lag: int, increments: PriceIncrements) -> Self:
        lag_count, padding = 2 * max_lag + 1, max_lag // 2
        scores = cls(
            max_lag=max_lag,
            awaiting_increment=2,
            increment_scale=2,
            previous_increment=2,
            bounce=2,
            mean_square=2,
            autocovariance=(2, 2),
            latest=(2, lag_count + 1),
            raw=(2, lag_count + 2 * padding),
            increments=increments,
            overlaps=OverlapSums.create(max_lag + padding, lag_count + EXTRA_INCREMENT_CAPACITY),
        )
        scores.awaiting_increment[:], scores.overlaps.has_only_products = 1, True
        return scores

    def get_saved_fields(self) -> dict[str, Any]:
        return {**super().get_saved_fields(), "unscored": self.overlaps.deltas[:, PRODUCT_DELTA]}

    def load(self, saved: dict[str, Any]) -> None:
        """Load `saved`, whose unscored products may omit the padding lags."""
        padding = max(len(self.overlaps.deltas) - len(saved["unscored"]), 0) // 2
        super().load({**saved, "unscored": np.pad(saved["unscored"], padding)})


@inline
def consume_prices(scores: LagScores, x: float, y: float, row: int) -> bool:
    """Record the prices `x` and `y` of `row`, and return whether they complete a step."""
    for series in range(2):
        start, increment = update_price(scores.increments, series, y if series else x, row)
        if not math.isnan(increment):
            add_increment(
                scores.overlaps, series, start, row, _normalize_increment(scores, series, increment)
            )
            scores.awaiting_increment[series] = 0
    return not (scores.awaiting_increment[0] or scores.awaiting_increment[1])


@inline
def _normalize_increment(scores: LagScores, series: int, increment: float) -> float:
    """Return `increment` corrected for bid-ask bounce, scaled and clipped.

    Bounce reverses a fraction of the previous increment, which is added back. That fraction is
    estimated by stochastic approximation, so that consecutive results are uncorrelated.
    """
    sample_count, scale = scores.overlaps.tail[series], scores.increment_scale[series]
    bounce, previous = scores.bounce[series], scores.previous_increment[series]
    increment += bounce * previous * scale
    scale = scores.increment_scale[series] = update_robust_mean(
        scale, abs(increment), sample_count, INCREMENT_MEMORY
    )
    normalized = scores.previous_increment[series] = min(
        max(increment / scale, -INCREMENT_LIMIT), INCREMENT_LIMIT
    )
    bounce -= normalized * previous / min(sample_count + INCREMENT_MEMORY, BOUNCE_MEMORY)
    scores.bounce[series] = min(max(bounce, 0.0), MAX_BOUNCE)
    return normalized


@kernel
def compute_step_scores(scores: LagScores, row: int, update_bandwidth: bool) -> None:
    """Complete the step that ends on `row`, and write its scores into `scores.latest`."""
    scores.step_duration = row - scores.last_step_row if scores.step_count else 0.0
    scores.mean_step_duration = update_robust_mean(
        scores.mean_step_duration, scores.step_duration, scores.step_count, SCORE_MEMORY
    )
    scores.last_step_row, scores.awaiting_increment[0], scores.awaiting_increment[1] = row, 1, 1
    if update_bandwidth:
        scores.bandwidth = min(max(scores.mean_step_duration, 1.0), scores.max_lag / 2)
    _collect_products(scores.overlaps.deltas, math.exp(-1 / scores.bandwidth), scores.raw)
    _extend_edge_lags(scores)
    for view in range(2):
        _scale_scores(scores, view)
    scores.step_count += 1


@inline
def _collect_products(deltas: Matrix, decay: float, raw: Matrix) -> None:
    """Move the products from `deltas` to `raw`, and smooth them in two passes over the lags."""
    lag_count = raw.shape[1]
    total = smoothed = 0.0
    for i in range(lag_count):
        total += deltas[i, PRODUCT_DELTA]
        smoothed = fma(decay, smoothed, total)
        raw[UNSMOOTHED, i], raw[SMOOTHED, i], deltas[i, PRODUCT_DELTA] = total, smoothed, 0.0
    deltas[lag_count, PRODUCT_DELTA] = smoothed = 0.0
    for i in range(lag_count - 1, -1, -1):
        raw[SMOOTHED, i] = fma(decay, smoothed, raw[SMOOTHED, i])
        smoothed = fma(decay, smoothed, raw[UNSMOOTHED, i])


@inline
def _extend_edge_lags(scores: LagScores) -> None:
    """Center the first and last smoothed lags in the padding, as they represent all beyond."""
    smoothed, padding = scores.raw[SMOOTHED], scores.overlaps.max_lag - scores.max_lag
    center = min(max(padding - int(1.5 * scores.bandwidth), 0), padding)
    smoothed[padding], smoothed[-1 - padding] = smoothed[center], smoothed[-1 - center]


@inline
def _scale_scores(scores: LagScores, view: int) -> None:
    latest = scores.latest[view]
    autocovariance = scores.autocovariance[view]
    sample_count = scores.step_count
    padding = scores.overlaps.max_lag - scores.max_lag
    raw = scores.raw[view, padding : scores.raw.shape[1] - padding]
    squares = products = zero = broadcast(0.0)
    for i in range(0, raw.size, LANES):
        squares += load_masked(raw, i, 0.0) * load_masked(raw, i, 0.0)
    mean_square = update_robust_mean(
        scores.mean_square[view], reduce_sum(squares) / raw.size, sample_count, SCORE_MEMORY
    )
    scores.mean_square[view] = mean_square
    factor = 1 / math.sqrt(mean_square) if mean_square else 0.0
    squares, limit = zero, broadcast(SCORE_LIMIT)
    for i in range(0, raw.size, LANES):
        score = minimum(maximum(load_masked(raw, i, 0.0) * factor, -limit), limit)
        products += score * load_masked(latest, i, 0.0)
        squares += score * score
        store_masked(latest, i, score)
    weight = 1 / min(sample_count + 1, 4 * SCORE_MEMORY)
    autocovariance[0] += (reduce_sum(products) - autocovariance[0]) * weight
    autocovariance[1] += (reduce_sum(squares) - autocovariance[1]) * weight
