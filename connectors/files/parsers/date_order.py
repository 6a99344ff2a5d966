"""Inference of the order of the day, the month and the year in dates such as 01/02/03."""

import itertools
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streamts.connectors.files.arrays import match_most_cells
from streamts.connectors.files.errors import CellError
from streamts.connectors.files.parsers.date_cells import DateCells, ParsedTimes
from streamts.durations import DAY
from streamts.kernels.arrays import Ints

DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
DOTTED_DATE_PATTERN = r"[^.]*\d\. ?\d\d?\. ?\d.*"  # month first in no Unicode CLDR locale


def infer_date_order(text: pa.Array, dates: DateCells, all_blocks: Iterable[DateCells]) -> str:
    """Return the order of `dates`, the cells of `text`, reading `all_blocks` while there is a tie.

    The order must parse the most cells. A leading two-digit year is ruled out if only another order
    sorts the dates, as is any order if few dates are ambiguous. Dots imply day first, unless month
    first has much smaller gaps. Months or quarters over several years are not the first days of
    each January.
    """
    orders, results_differ = list(DATE_ORDERS), False
    for block in itertools.chain([dates], all_blocks):
        parsed = {order: block.parse_times(order) for order in orders}
        times = {order: local[valid] for order, (local, valid, *_) in parsed.items()}
        orders = [o for o in orders if times[o].size == max(map(len, times.values()))]
        sorted_orders = [order for order in orders if _is_sorted(times[order] // DAY)]
        must_sort = DATE_ORDERS if block.has_ambiguous_order.mean() < 0.1 else ["ymd"]
        orders = [
            o for o in orders if o not in must_sort or o in sorted_orders or not sorted_orders
        ]
        if len(orders) == 1:
            return orders[0]
        results_differ |= len({times[order].tobytes() for order in orders}) > 1
    gaps = {order: _find_max_gap(dates.parse_times(order)) for order in orders}
    if max(gaps.values()) > 300 * DAY and 28 * DAY <= min(gaps.values()) <= 92 * DAY:
        orders = [order for order in orders if gaps[order] <= 92 * DAY]
    if "dmy" in orders and match_most_cells(text, DOTTED_DATE_PATTERN):
        orders = [o for o in orders if o != "mdy" or gaps[o] < gaps["dmy"] / 2]
    if len(orders) == 1 or not results_differ:  # for example, 05/05/2024
        return orders[0]
    problem = "could be " + " or ".join(DATE_ORDERS[order] for order in orders)
    raise CellError(int(dates.has_ambiguous_order.argmax()), problem, "date_order", *orders)


def _find_max_gap(times: ParsedTimes) -> int:
    return int(np.diff(np.unique(times.local[times.valid])).max(initial=0))


def _is_sorted(days: Ints) -> bool:
    steps = np.diff(days)
    return not ((steps < 0).any() and (steps > 0).any())
