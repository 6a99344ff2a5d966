"""Inference of the value columns: a price, the close of a bar, a quote's mid, or measurements."""

import itertools
import re

import numpy as np

from streamts.connectors.files import aliases, arrays
from streamts.connectors.files.errors import ReadError, format_names
from streamts.connectors.files.inference.sample import (
    Column,
    RowPairs,
    Sample,
    compute_mean_distance,
    drop_columns,
    find_best_matches,
    get_names,
)
from streamts.kernels.arrays import Vector

type Series = list[Column]
"""The columns whose mean is the value: one column, or a bid and an ask."""

NON_MEASUREMENTS = aliases.SIZES + aliases.STATISTICS
NON_PRICES = [*NON_MEASUREMENTS, *aliases.OTHER_PRICES, *aliases.IDENTIFIERS, *aliases.TIME_WORDS]
NON_PRICES += ["prev", "previous", "spread"]
ROW_NUMBER_NAME = re.compile(r"(?i)1|index|row|n[or]?\.?|Unnamed: .*|__index_level.*")
VOLUME_UNIT = re.compile(r"(?i)[(\[](m3|m³|l|gal)[)\]]")  # of gas or water, unlike a traded volume
MAX_BAR_TABLE_COLUMNS = 16  # among more columns, four may resemble a bar by chance
MAX_BAR_RANGE = 0.3  # the mean of high - low, relative to the price
MAX_RANGE_RATIO = 10  # the mean of high - low, relative to the price change over two bars
MIN_SERIAL = 10**6  # consecutive integers of this size are IDs, whatever their name
MIN_ROWS = 10  # fewer rows show nothing about the dynamics of a column


def infer_series(sample: Sample, pairs: RowPairs, quote: Series) -> list[Series]:
    """Return the series of `sample`, which has no time or label column.

    `quote` is the bid and the ask column if an option names them, or else empty.
    """
    numeric = [c for c in sample if c.is_numeric and not _is_identifier(c, c is sample[0])]
    quotes, bar_closes = (
        [quote] if quote else pair_quotes(numeric),
        _find_bar_closes(numeric, pairs),
    )
    # Next to a high and a low, "value" is the turnover.
    names = aliases.PRICES[1:] if find_best_matches(numeric, ["high"]) else aliases.PRICES
    names = [*names, "c"] if {column.stem for column in numeric} >= set("ohlc") else names
    filled = [column for column in sample if column.count]
    populated = [column for column in filled if not column.is_mostly_absent]
    named = find_best_matches(populated, names) or find_best_matches(filled, names)
    if not (named or quotes) and all(c.has_word_in_short_name(NON_MEASUREMENTS) for c in numeric):
        named = find_best_matches(sample, names)  # it is empty, and the error names it
    if named:
        close = require_single_column(named)
        return [[_find_adjusted(close, numeric, pairs) if close in bar_closes else close]]
    if quotes:
        return quotes
    prices = [c for c in sample if (c in numeric or not c.count) and not c.has_word(NON_PRICES)]
    closes = _find_named_closes(prices, bar_closes)
    closes = closes or [_find_adjusted(column, numeric, pairs) for column in bar_closes]
    if closes:
        return [[column] for column in dict.fromkeys(closes)]
    measurements = _find_measurements(sample, numeric, pairs)
    if all(column.name.isdecimal() and len(column.name) < 3 for column in numeric):
        measurements = [c for c in measurements if not c.is_counter] or measurements  # such as IDs
        if price := _find_unnamed_price(measurements, pairs):
            return [price]
    return [[column] for column in measurements]


def require_single_column(columns: Sample) -> Column:
    if len(names := get_names(columns)) > 1:
        problem = f"the value could be any of the columns {format_names(names)}"
        raise ReadError(problem, "value", names[:3])
    return columns[0]


def pair_quotes(numeric: Sample) -> list[Series]:
    """Return the bid and ask column of each instrument. Of a book, return only the first level."""
    bids, asks = dict[str, Column](), dict[str, Column]()
    for side, words in (bids, aliases.BIDS), (asks, aliases.ASKS):
        for column in numeric:
            if column.has_word(words) and not column.has_word(NON_PRICES):
                stem = " ".join(word for word in column.words if word not in words)
                side.setdefault(re.sub(r"\b\d\d?$|(?<=price)\d+", "", stem), column)
    quotes = [[bid, asks[stem]] for stem, bid in bids.items() if stem in asks]
    # Unlike their sizes, the prices are rarely crossed.
    return [[bid, ask] for bid, ask in quotes if (bid.numbers > ask.numbers).mean() < 0.1]


def _is_identifier(column: Column, is_first: bool) -> bool:
    """Return whether `column` has IDs, row numbers, calendar fields or other timestamps."""
    has_row_name = is_first and ROW_NUMBER_NAME.fullmatch(column.name)
    is_numbering = has_row_name or column.has_word(aliases.NUMBERINGS)
    is_numbering = is_numbering or (column.count >= MIN_ROWS and column.numbers[0] >= MIN_SERIAL)
    is_numbering = is_numbering and column.is_unique
    return bool(
        (column.has_word(aliases.CODES) and not (column.numbers % 1 > 0).any())
        or (column.has_word(aliases.TIME_WORDS) and column.is_epoch)
        or column.stem in ("date", "datetime", "version")
        or (column.is_integer and column.stem in aliases.CALENDAR_FIELDS)
        or (has_row_name and column.is_counter and column.numbers[0] <= 1)
        or (is_numbering and column.is_integer and np.ptp(column.numbers) == column.count - 1)
    )


def _find_named_closes(prices: Sample, bar_closes: Sample) -> Sample:
    """Return columns such as "AAPL.Close", each replaced by its "AAPL.Adjusted" if there is one."""
    stems = {c: re.sub(r"(?i)adj(usted)?|close|[\W_]", "", c.name) for c in prices}
    adjusted = {stems[column]: column for column in prices if column.has_word(aliases.ADJUSTED)}
    closes = [column for column in prices if column.has_word(["close"])]
    if bar_closes and not any(c in bar_closes or _is_named(c, "close") for c in closes):
        closes = []  # they are indicators, such as "median_close_high_upper"
    named = [column for column in prices if column.has_word(["price"])]
    # A "price" that is often negative is a change or a component, more likely among many columns.
    max_negative_fraction = max(1.5 / max(len(prices), 1), 0.1)
    levels = [c for c in named if np.sum(c.numbers < 0) <= max_negative_fraction * c.count]
    if not closes and any(_is_named(column, "price") for column in levels):
        closes = [column for column in named if column.has_word(["last"])] or named
    return [adjusted.get(stems[column], column) for column in closes]


def _is_named(column: Column, word: str) -> bool:
    return column.has_word_in_short_name([word]) or column.words[-1:] == [word]


def _find_bar_closes(numeric: Sample, pairs: RowPairs) -> Sample:
    """Return the close of each group of four nearby columns whose values form bars."""
    remaining, closes = list(numeric), []
    levels = {column: compute_mean_distance(column.numbers, 0) for column in numeric}

    def has_same_level(a: Column, b: Column) -> bool:
        return 0.5 * levels[a] < levels[b] < 2 * levels[a]

    # Bars may be followed by an adjusted close, but only together with a volume.
    is_price = [has_same_level(numeric[0], column) for column in numeric[4:]]
    has_other_prices = sum(is_price) > min(len(is_price) // 2, 1)
    while 4 <= len(remaining) <= MAX_BAR_TABLE_COLUMNS:
        first = remaining.pop(0)
        nearby = [column for column in remaining if has_same_level(first, column)]
        for bar in ([first, *others] for others in itertools.combinations(nearby[:4], 3)):
            prices = np.array([column.numbers for column in bar])
            is_leading = bar == numeric[:4] and not has_other_prices
            if (index := _find_close(prices, pairs, is_leading, len(numeric) > 4)) is not None:
                closes.append(bar[index])
                remaining = drop_columns(remaining, bar)
                break
    return closes


def _find_close(prices: Vector, pairs: RowPairs, is_leading: bool, has_volume: bool) -> int | None:
    """Return the index of the close among the four rows of `prices`, or None if they are not bars.

    Four series at different levels also lie between a low and a high. So either each open must
    continue the previous close, or the order must be open, high, low, close. The latter requires
    `is_leading`: they are the first numeric columns, and no other series is at their level.
    """
    complete = prices[:, np.isfinite(prices).all(axis=0)]
    if not complete.size:
        return None
    are_equal = (complete == complete[0]).all()
    if are_equal and complete.shape[1] >= MIN_ROWS and np.ptp(complete) > 0:
        return 0  # each bar is one trade
    is_high, is_low = complete == complete.max(axis=0), complete == complete.min(axis=0)
    high, low = int(is_high.sum(axis=1).argmax()), int(is_low.sum(axis=1).argmax())
    is_narrow = 0 < np.ptp(complete, axis=0).mean() < MAX_BAR_RANGE * np.abs(complete).mean()
    is_conventional = (is_high[1] & is_low[2]).mean() > 0.97
    high, low = (1, 2) if is_conventional else (high, low)
    if high == low or not is_narrow or (is_high[high] & is_low[low]).mean() <= 0.97:
        return None
    previous, current = pairs
    for open_, close in itertools.permutations({0, 1, 2, 3} - {high, low}):
        gap = compute_mean_distance(prices[open_, current], prices[close, previous])
        span = compute_mean_distance(prices[close, current], prices[open_, previous])
        is_commensurate = compute_mean_distance(prices[high], prices[low]) < MAX_RANGE_RATIO * span
        # Unlike an open and a close, the maturities of a yield curve rarely cross.
        crosses = abs(np.sign(complete[close] - complete[open_]).mean()) < 0.9
        if previous.size >= MIN_ROWS and gap < 0.7 * span and is_commensurate and crosses:
            return close
    touches = (is_high | is_low)[[0, 3]].mean() > 0.05
    if previous.size < MIN_ROWS <= complete.shape[1]:  # one bar of each of many series
        is_leading |= touches
    is_plausible = has_volume or touches or previous.size < MIN_ROWS
    return 3 if is_leading and is_conventional and is_plausible else None


def _find_adjusted(close: Column, numeric: Sample, pairs: RowPairs) -> Column:
    """Return the adjusted close that follows the column `close`, or else `close`.

    Its returns equal those of the close, except at a dividend or a split.
    """
    returns = close.compute_log_changes(pairs)
    has_moved = np.abs(returns) > 0
    for column in [] if close.has_word(aliases.ADJUSTED) else numeric[numeric.index(close) + 1 :]:
        errors = np.abs(column.compute_log_changes(pairs) - returns)[has_moved]
        is_equal = errors < 0.05 * np.abs(returns[has_moved])
        is_candidate = not column.has_word(NON_PRICES, aliases.BIDS, aliases.ASKS)
        # A constant multiple, such as a market capitalization, has no adjustment.
        is_adjusted = errors.size >= MIN_ROWS and (errors > 1e-3).any()
        if is_candidate and is_adjusted and is_equal.mean() > 0.8:
            return column
    return close


def _find_measurements(sample: Sample, numeric: Sample, pairs: RowPairs) -> Sample:
    """Return the columns of `numeric` other than sizes and constants, and the empty columns."""
    measurements = [c for c in numeric if not c.has_word_in_short_name(NON_MEASUREMENTS)]
    measurements += [column for column in numeric if VOLUME_UNIT.search(column.name)]
    caps = [column for column in numeric if column.words[1:] == ["market", "cap"]]
    if caps[1:] and not any(set(m.words) < set(c.words) for m in measurements for c in caps):
        measurements += caps  # each is that of another asset
    if not measurements and (numeric or len(sample) == 1):
        return numeric or sample
    if not measurements:
        suffix = f" among {format_names(get_names(sample))}" if sample else ""
        raise ReadError(f"there is no column of prices or measurements{suffix}", "value")
    if all(column.has_word(aliases.OTHER_PRICES) for column in measurements):
        return [require_single_column(measurements)]
    measurements = [c for c in measurements if not _is_constant(c, pairs)] or measurements
    # The series of an empty column may start after the sampled rows.
    empty = [c for c in sample if not c.count and (c.is_numeric or arrays.is_text(c.cells))]
    empty = [c for c in empty if not (c.name.isdecimal() or c.has_word(NON_MEASUREMENTS))]
    return [column for column in sample if column in measurements or column in empty]


def _is_constant(column: Column, pairs: RowPairs) -> bool:
    """Return whether `column` changes in no series."""
    if (abs(column.numbers[pairs[0]] - column.numbers[pairs[1]]) > 0).any():
        return False  # `is_constant` may refer to the labels of an earlier sample
    is_unchanged = (column.codes[pairs[0]] == column.codes[pairs[1]]).all()
    is_constant_per_label = is_unchanged and column.distinct_count > 1
    return pairs[0].size > 1 and bool(column.is_constant or is_constant_per_label)


def _find_unnamed_price(columns: Sample, pairs: RowPairs) -> Series:
    """Return the price if `columns` are of trades, the bid and ask if of quotes, or else []."""
    prices = []
    for column in columns:
        changes = np.abs(column.compute_log_changes(pairs))
        changes = changes[np.isfinite(changes)]
        if changes.size and np.median(changes) < 0.02 and changes.mean() < 0.1:
            prices.append(column)
        elif not changes.size or changes.mean() < 0.2:  # trade sizes change by a larger factor
            return []
    if len(prices) == 2:
        bid, ask = (column.numbers for column in prices)
        if (bid <= ask).mean() > 0.97 and compute_mean_distance(bid, ask) < 0.005 * np.nanmean(bid):
            return prices
    return prices if len(prices) == 1 else []
