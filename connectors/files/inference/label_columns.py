"""Inference of the label columns, which together identify the series of each row.

A column whose values repeat is a label if its name or the data shows that. It is ignored only if it
is known to be an attribute of a row. Otherwise it is ambiguous, and the table is rejected.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import aliases
from streamts.connectors.files.errors import ReadError, format_names
from streamts.connectors.files.inference.sample import (
    MAX_CODES,
    Column,
    Sample,
    compute_mean_distance,
    count_distinct_rows,
    drop_columns,
    find_best_matches,
    get_names,
    parse_sample_times,
)
from streamts.connectors.files.inference.split import Split
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.parsers.date_formats import WEEKDAY_PATTERN
from streamts.connectors.files.parsers.date_parser import TIME_PATTERN
from streamts.durations import DAY, EPOCH_UNITS
from streamts.kernels.arrays import Vector

SIDE_PATTERN = "buy|sell|maker|taker"
# An order type, a sale condition, the quality of a reading, or a pair of measurements.
ATTRIBUTE_PATTERN = r"limit|market|@.*|real|est(imat.*|imad.)?|\d+\.\d+-\d+\.\d+|\d+/\d+[kmg]b"
FLAG_PATTERN = "true|false|0|1|yes|no|y|n"
CODE_PATTERN = r"\pL+[-_ ]?\d+|\d+\pL+"  # such as A1, sensor_2 or 5m
TAPE_PATTERN = "[dknpqtz]"  # the largest participants of the US consolidated tape
CALENDAR_FUNCTIONS = pc.year, pc.quarter, pc.month, pc.day, pc.day_of_week, pc.hour
MIN_TAPE_EXCHANGES = 4
SEVERAL_MEASUREMENTS, MANY_MEASUREMENTS = 4, 6
MIN_PANEL_DENSITY = 0.45  # the fraction of the times at which the average series has a row


def find_key_column(sample: Sample) -> Sample:
    """Return a list with the column, such as "symbol", that is in every key. It may be empty."""
    filled = [column for column in sample if column.cells.null_count < len(column.cells)]
    text = [column for column in filled if not (column.is_numeric or column.is_date)]
    discrete = [column for column in filled if column in text or column.is_integer]
    # A name that recurs, but that many rows lack, is an optional tag.
    text = [c for c in text if not (c.is_sparse and 10 * c.distinct_count < c.count)]
    return (find_best_matches(discrete, aliases.KEYS) or find_best_matches(text, aliases.NAMES))[:1]


def infer_label_columns(
    unassigned: Sample, known: Sample, values: Sample, times: Vector, options: ReadOptions
) -> tuple[Sample, Sample]:
    """Return the labels, starting with `known`, and the text attributes among `unassigned`.

    `values` are the value columns that an option selects.
    """
    unassigned, labels = drop_columns(unassigned, known), list(known)
    numeric = values + [column for column in unassigned if column.is_numeric]
    candidates = [column for column in unassigned if _is_categorical(column, numeric)]
    candidates.sort(key=lambda column: (column.is_numeric, not _has_label_name(column)))
    create_split = partial(Split, labels, numeric, values, times)
    for column in candidates:
        if _is_label(create_split(column)):
            labels.append(column)
    others = drop_columns(candidates, labels)
    # The end of a period distinguishes only the rows of an hour that repeats.
    undated = [c for c in others if not (c.is_date or c.matches(TIME_PATTERN))]
    find_dimensions = partial(_find_panel_dimensions, times, labels)
    labels += find_dimensions(undated) or find_dimensions(others)
    others = drop_columns(others, labels)
    if ambiguous := get_names(c for c in others if not _is_attribute(create_split(c), options)):
        problem = f"{format_names(ambiguous)} may identify separate series or only describe rows"
        choices = get_names(labels) + ambiguous, get_names(labels)
        raise ReadError(problem, "key", [n[0] if len(n) == 1 else n or False for n in choices])
    return labels, [c for c in others if c.has_repeats and not (c.is_numeric or c.is_date)]


def is_tape(column: Column) -> bool:
    """Return whether `column` gives the venue of each trade on the US consolidated tape."""
    has_participants = column.distinct_count >= MIN_TAPE_EXCHANGES and column.matches(TAPE_PATTERN)
    return _has_exchange_letters(column) and has_participants


def _is_label(split: Split) -> bool:
    """Return whether the name or the data shows that the column identifies series."""
    column = split.column
    is_flag = not column.is_numeric and column.matches(FLAG_PATTERN, 0.9)
    if is_flag or column.is_date or _has_exchange_letters(column):
        return False  # at most ambiguous
    if _is_declared_attribute(split) or _is_identifier(split) or _is_calendar_part(split):
        return False
    separates = split.separates_levels() and not split.may_be_bounce()
    if column.is_numeric and not column.has_word(aliases.CODES):
        is_code = column.is_integer and column.distinct_count <= MAX_CODES
        return is_code and split.alternates and not split.is_regular and separates
    if column.words[-2:] == ["symbol", "code"] and split.is_regular:
        return separates  # it may be the weather icon of a forecast
    is_code = column.matches(CODE_PATTERN) and not column.is_sparse
    return _has_label_name(column) or is_code or separates


def _is_attribute(split: Split, options: ReadOptions) -> bool:
    """Return whether the column is known to describe rows, or to be a measurement.

    A name counts only if the data does not contradict it.
    """
    column = split.column
    if split.is_redundant() or _is_identifier(split) or _is_calendar_part(split):
        return True
    if split.separates_times():
        return False
    if split.may_be_bounce() and (_is_side(split) or split.has_price_impact()):
        return True
    if (
        _is_declared_attribute(split)
        or _is_related_time(split, options)
        or _describes_regular_series(split)
    ):
        return not (column.has_repeats and split.separates_levels())
    is_quantity = column.is_numeric and not column.has_word(aliases.CODES)
    return is_quantity and not _may_be_numeric_codes(split)


def _describes_regular_series(split: Split) -> bool:
    """Return whether the column is text in the rows of an instrument or device, one per period."""
    has_identity = find_key_column(split.labels) or len(split.numeric) >= MANY_MEASUREMENTS
    is_description = not (split.column.is_numeric or split.has_fixed_cycle())
    return bool(has_identity and split.is_regular and is_description)


def _may_be_numeric_codes(split: Split) -> bool:
    """Return whether the numbers of the column may be labels, rather than a measurement."""
    column, is_wide, separates = split.column, _is_wide(split.numeric), split.separates_levels()
    # In a table of several measurements, some have few values.
    min_count = MANY_MEASUREMENTS if separates else SEVERAL_MEASUREMENTS
    is_regular_or_stepwise = (split.is_regular and (is_wide or not separates)) or (
        is_wide and not split.alternates
    )
    is_sensor_table = is_regular_or_stepwise and len(split.numeric) >= min_count
    may_separate_by_chance = is_wide and (is_sensor_table or split.value.has_repeats)
    if split.has_recurring_codes and (
        split.has_fixed_cycle() or (separates and not may_separate_by_chance)
    ):
        return True
    is_smooth = compute_mean_distance(split.steps, 0) < np.nanstd(column.numbers) / 2
    is_few, is_whole = column.distinct_count <= MAX_CODES, not (column.numbers % 1 > 0).any()
    if is_smooth and not is_few and 0.2 < (split.steps > 0).mean() < 0.8:
        return False  # it rises and falls in small steps, like a measurement
    if separates and split.alternates and not is_smooth and not (is_wide and split.is_regular):
        return True
    if (
        is_sensor_table
        or aliases.is_quantity_name(column.name)
        or (is_wide and split.affects_no_measurement())
    ):
        return False
    if not is_wide:
        return is_whole or column.is_closed_set
    # In a wide table the column is itself a value, unless it has the traits of codes.
    is_code = is_whole and (is_few or not split.alternates)
    is_pegged = np.nanstd(column.numbers) < 0.05 * compute_mean_distance(column.numbers, 0)
    if not split.value.is_closed_set:  # or else both may be stepwise, like policy rates
        is_code |= (is_few and not is_pegged) or separates
    return bool(column.is_closed_set and is_code)


def _is_identifier(split: Split) -> bool:
    """Return whether the column identifies rows. In a cross-section, each row is a series."""
    column = split.column
    is_unique = column.distinct_count > 0.95 * column.count and not split.is_cross_section()
    is_entity = set(column.words) - {"id", "code"} in ({word} for word in aliases.ENTITIES)
    return is_unique and not is_entity and (column.count >= 20 or not _has_label_name(column))


def _is_calendar_part(split: Split) -> bool:
    """Return whether the cells are weekdays, times of day, or a field of the rows' times."""
    column, times = split.column, pa.array(np.nan_to_num(split.times).astype("M8[ns]"))
    if column.is_numeric:
        cells, fields = column.numbers, [extract(times) for extract in CALENDAR_FUNCTIONS]
        fields += [split.times % DAY / scale for scale in EPOCH_UNITS.values()]
    else:
        cells = np.asarray(pc.utf8_capitalize(pc.utf8_slice_codeunits(column.text, 0, 3)))
        fields = [pc.strftime(times, "%b")]
    is_field = any((cells == np.asarray(field)).sum() == column.count for field in fields)
    return is_field or column.matches(f"{WEEKDAY_PATTERN}|{TIME_PATTERN}")


def _is_related_time(split: Split, options: ReadOptions) -> bool:
    """Return whether the cells stay near the rows' times, like a receipt or a period's end."""
    if not (split.column.is_date or split.column.is_epoch):
        return False
    distances = abs(parse_sample_times([split.column], options) - split.times)
    return bool((distances > 7 * DAY + split.interval).sum() < split.column.count / 2)


def _is_categorical(column: Column, numeric: Sample) -> bool:
    if not column.count or column.stem in aliases.PRICES + aliases.SIZES:
        return False
    is_filled = np.asarray(column.text.is_valid())
    others = [other for other in numeric if other is not column]
    if column.distinct_count == 1 and not is_filled.all():
        # One value, such as a unit, that is present exactly where a number is, describes it.
        if any((np.isfinite(other.numbers) == is_filled).all() for other in others):
            return False
    elif column.is_constant:
        return False
    if not column.is_numeric:
        is_id = column.has_word(aliases.IDENTIFIERS) and not _has_label_name(column)
        is_cell_data = is_id or column.is_date or column.has_word(aliases.MEASUREMENTS)
        return column.has_repeats or not is_cell_data
    is_value = not others or (column.is_sparse and _is_wide(numeric))
    is_field = column.has_word(aliases.MEASUREMENTS, aliases.BIDS, aliases.ASKS)
    is_calendar_field = set(column.words) <= {*aliases.CALENDAR_FIELDS, "of"}
    if is_value or is_calendar_field or (is_field and "strike" not in column.words):
        return False
    return column.has_repeats or _has_label_name(column)


def _is_wide(numeric: Sample) -> bool:
    """Return whether no name denotes the value, so that each measurement becomes a series."""
    return not any(
        column.has_word_in_short_name(aliases.PRICES, aliases.BIDS) for column in numeric
    )


def _has_label_name(column: Column) -> bool:
    """Return whether the name denotes a label. Numbers need a name such as "sensor id"."""
    is_code = not column.is_numeric or column.has_word(["id", "code", "no", "number"])
    return is_code and column.has_word(aliases.LABELS)


def _has_exchange_letters(column: Column) -> bool:
    return column.has_word(["exchange", "ex"]) and column.matches("[a-z]", 1)


def _is_declared_attribute(split: Split) -> bool:
    """Return whether the name or the cells of the column are those of an attribute of a row."""
    column = split.column
    has_name = column.has_word(aliases.ATTRIBUTES) or column.stem.endswith("status")
    is_predicate = column.has_word(aliases.PREDICATES) and column.matches(FLAG_PATTERN, 0.9)
    is_known = is_predicate or is_tape(column) or column.matches(ATTRIBUTE_PATTERN, 0.9)
    return has_name or is_known or _is_declared_side(column) or _is_provenance(split)


def _is_provenance(split: Split) -> bool:
    """Return whether the column, like "solar_source", describes one of many measurements."""
    subject = set(split.column.words) - {"source"}
    if not (split.column.has_word(["source"]) and subject):
        return False
    has_subject = any(subject <= set(c.words) for c in drop_columns(split.numeric, [split.column]))
    return has_subject and len(split.numeric) >= MANY_MEASUREMENTS and _is_wide(split.numeric)


def _is_declared_side(column: Column) -> bool:
    is_maker = column.has_word(["m"]) and column.matches("true|false")  # in Binance's streams
    return is_maker or column.has_word(aliases.SIDE_WORDS) or column.matches(SIDE_PATTERN, 0.9)


def _is_side(split: Split) -> bool:
    """Return whether the column is declared a side, or is the flag of a dump of numbered trades."""
    column = split.column
    is_unnamed_flag = column.name.isdecimal() and column.matches("true|false")
    has_trade_ids = any(other.is_counter and other.numbers[0] > 1 for other in split.numeric)
    return _is_declared_side(column) or (is_unnamed_flag and has_trade_ids)


def _find_panel_dimensions(times: Vector, labels: Sample, candidates: Sample) -> Sample:
    """Return the `candidates` that give each series one row per time, if `labels` do not."""

    def count_rows(columns: Sample) -> int:
        return count_distinct_rows(columns, times)

    if count_rows([]) == 1:  # then any quantities distinguish the rows
        candidates = [c for c in candidates if not aliases.is_quantity_name(c.name)]
    row_count = count_rows(labels + candidates)
    if row_count < 0.9 * times.size or count_rows(labels) > 0.75 * row_count:
        return []
    for column in reversed(candidates):
        others = drop_columns(candidates, [column])
        candidates = others if count_rows(labels + others) == row_count else candidates
    series_count = count_distinct_rows(labels + candidates, np.zeros(times.size))
    return candidates if row_count > MIN_PANEL_DENSITY * series_count * count_rows([]) else []
