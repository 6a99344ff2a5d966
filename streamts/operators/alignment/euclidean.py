"""The Euclidean distance between two series, compared row by row with no warping."""

import math
from typing import Any

from streamts.operators.alignment.pair import convert_series_pair, z_normalize


def euclidean(x: Any, y: Any, normalize: bool = False, squared: bool = False) -> float:
    """Return the square root of the sum of squared differences between `x` and `y`.

    Parameters
    ----------
    x, y : array-like
        Series of equal length, with a number or a vector in each row and no missing value.
    normalize : bool, default False
        Whether to z-normalize (ddof=0) each dimension of each series first.
    squared : bool, default False
        Whether to omit the square root. The result then equals `dtw` with a band of 0.

    Returns
    -------
    float
        The distance, or its square.

    Examples
    --------
    >>> euclidean([0, 0], [3, 4]), euclidean([0, 0], [3, 4], squared=True)
    (5.0, 25.0)
    >>> round(euclidean([1, 2, 3, 4], [40, 30, 20, 10], normalize=True), 9)
    4.0
    """
    x, y = convert_series_pair(x, y)
    if len(x) != len(y):
        raise ValueError(f"x and y must have equal lengths, got {len(x)} and {len(y)}: use dtw")
    if normalize:
        x, y = z_normalize("x", x), z_normalize("y", y)
    differences = (x - y).ravel()
    total = float(differences @ differences)
    return total if squared else math.sqrt(total)
