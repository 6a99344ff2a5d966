"""Selection of the time, label and value columns, by option or by inference from a sample."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamts.connectors.files.errors import ReadError, format_names, quote_cell
from streamts.connectors.files.formats.unpivot import (
    PERIOD_COLUMN,
    VALUE_COLUMN,
    TransposedReader,
    UnpivotedReader,
)
from streamts.connectors.files.inference.calendar_columns import (
    find_calendar_fields,
    find_period_columns,
    find_time_copies,
)
from streamts.connectors.files.inference.clock_columns import parse_row_times
from streamts.connectors.files.inference.fields import Fields, find_fields
from streamts.connectors.files.inference.label_columns import (
    find_key_column,
    infer_label_columns,
    is_tape,
)
from streamts.connectors.files.inference.sample import (
    Sample,
    drop_columns,
    find_consecutive_rows,
    get_names,
)
from streamts.connectors.files.inference.sampler import Sampler
from streamts.connectors.files.inference.time_columns import (
    find_date_columns,
    find_stated_zone,
    infer_time_columns,
    is_near_times,
)
from streamts.connectors.files.inference.value_columns import infer_series
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.table_reader import FILE_COLUMN, REPEAT_COLUMN, TableReader

_PRICE_WORD = r"(adj(usted)?[-_. ]*)?close|adjusted|(bid[-_. ]*)?price|bid"
PRICE_AFFIX = re.compile(rf"(?i)^({_PRICE_WORD})[-_. :]+(?!\()|[-_. :]+({_PRICE_WORD})$")


@dataclass(frozen=True)
class ColumnSelection:
    """The names of the columns that are read, by role."""

    time: list[str]  # multiple columns are concatenated, such as a date and a time of day
    period_length: int  # in nanoseconds if the second of `time` numbers a day's periods, or else 0
    labels: list[str]  # of two that distinguish the same series, the first is used in keys
    required_labels: list[str]  # the labels that are in every key, even if they are constant
    symbol: str | None  # the label, if any, that must not be empty
    attributes: list[str]  # categorical text columns that are not labels
    is_tape: bool  # whether an attribute gives the venues of a consolidated tape
    series: dict[str, list[str]]  # by key, the columns whose mean is the value
    fields: Fields  # all those that a run can select
    units: dict[str, str]  # by column, the suffix of its numbers
    zone: str | None  # the default of `tz`
    title: str = ""  # a part of each key, in one of several tables that are side by side

    @property
    def values(self) -> list[str]:
        return list(itertools.chain(*self.series.values()))

    def __str__(self) -> str:
        roles = {"times": self.time, "keys": self.labels, "no keys": self.attributes}
        roles["values" if len(self.values) == len(self.series) else "mid prices"] = self.values
        summary = ", ".join(f"{role} from {format_names(n)}" for role, n in roles.items() if n)
        return summary + "; the venues of a consolidated tape form one series" * self.is_tape


type Selection = tuple[TableReader, ColumnSelection]


def select_columns(table: TableReader, sampler: Sampler, options: ReadOptions) -> Selection:
    """Resolve the columns that `options` names, and infer the others from the sample of `table`.

    Also return the table to read, which is the long form of `table` if its columns are periods.
    """
    has_options = options.time or options.time_format or options.value or options.fields
    if not has_options and (dates := find_date_columns(sampler.sample, options)):
        return _select_transposed_columns(table, sampler.sample, dates, options)
    symbols = get_names(find_key_column(sampler.sample)) if options.key is None else []
    sampler.add_changes(symbols)
    while True:  # the labels depend on the sample, and the sample depends on the labels
        selection = _assign_roles(sampler.sample, options)
        time, labels = selection.time, selection.labels
        if not (sampler.add_times(time, labels) or sampler.add_changes(labels)):
            break
    periods = find_period_columns(sampler.sample, *resolve_columns(sampler.sample, time[0], "time"))
    if has_options or len(time) > 1 or periods.keys().isdisjoint(selection.values):
        return table, selection
    options = replace(options, time=[*time, PERIOD_COLUMN], value=VALUE_COLUMN)
    table = UnpivotedReader(table, time + labels, periods)
    return select_columns(table, Sampler(table), options)


def _select_transposed_columns(
    table: TableReader, sample: Sample, dates: list[str], options: ReadOptions
) -> Selection:
    """Select the columns of a table with a row per series and a column for each of `dates`."""
    others = [column for column in sample if column.name not in dates]
    inferred = [column for column in others if not column.is_numeric or column.is_integer]
    inferred.sort(key=lambda column: (column.name == FILE_COLUMN, column.is_numeric))
    labels = get_names(resolve_columns(others, options.key or None, "key") or inferred)
    options = replace(
        options, time=PERIOD_COLUMN, value=VALUE_COLUMN, key=labels if options.key else False
    )
    table = TransposedReader(table, labels, dates)
    table, selection = select_columns(table, Sampler(table), options)
    return table, replace(selection, labels=[*labels, REPEAT_COLUMN])


@np.errstate(over="ignore", invalid="ignore")  # the statistics of extreme values overflow
def _assign_roles(sample: Sample, options: ReadOptions) -> ColumnSelection:
    values = resolve_columns(sample, options.value, "value")
    labels = required = resolve_columns(sample, options.key or None, "key")
    fields = {n: resolve_columns(sample, c, "fields")[0] for n, c in (options.fields or {}).items()}
    unassigned = drop_columns(sample, [*values, *required, *fields.values()])
    time = resolve_columns(sample, options.time, "time") or infer_time_columns(unassigned, options)
    if not time:
        problem = f"none of the columns {format_names(get_names(sample))} contains times"
        raise ReadError(problem, "time")
    times, period_length = parse_row_times(time, options)
    epochs = [c for c in unassigned if c.is_epoch and is_near_times(c, times, options)]
    attributes: Sample = []
    files = [column for column in sample if column.name == FILE_COLUMN]
    if options.key is None:
        unassigned = drop_columns(unassigned, time)
        required = find_key_column(drop_columns(unassigned, epochs))
        labels, attributes = infer_label_columns(
            unassigned, required + files, values, times, options
        )
    labels = drop_columns(labels, files) + files * (options.key is not False)
    remaining = drop_columns(sample, time + labels + files)
    quote = [fields["bid"], fields["ask"]] if fields.keys() >= {"bid", "ask"} else []
    series = [[column] for column in values]
    if not series:
        copies = find_time_copies(remaining, times)
        others = drop_columns(remaining, find_calendar_fields(sample) + copies + epochs)
        series = infer_series(others, find_consecutive_rows(times, labels), quote)
        series = [columns for columns in series if columns[0] not in fields.values()] or series
    by_key = dict(zip(derive_keys([columns[0].name for columns in series]), series, strict=True))
    return ColumnSelection(
        get_names(time),
        period_length,
        get_names(labels),
        get_names(required),
        next((column.name for column in find_key_column(required)), None),
        get_names(attributes),
        any(map(is_tape, attributes)),
        {key: get_names(columns) for key, columns in by_key.items()},
        find_fields(remaining, by_key, fields, times, options),
        {column.name: column.unit for column in remaining},
        find_stated_zone(time, sample, options),
    )


def resolve_columns(sample: Sample, requested: Sequence[str] | int | None, option: str) -> Sample:
    """Return the columns that `requested` identifies by case-insensitive name or 1-based number."""
    resolved = []
    for name in [requested] if isinstance(requested, str | int) else requested or []:
        exact = [column for column in sample if column.name == name]
        matches = exact or [c for c in sample if c.name.casefold() == str(name).strip().casefold()]
        if len(matches) != 1 and str(name).isdecimal():
            matches = sample[int(name) - 1 : int(name)]
        if len(matches) != 1:
            problem = f"there is no column {quote_cell(name)} among "
            raise ReadError(problem + format_names(get_names(sample)), option)
        resolved += matches
    return list(dict.fromkeys(resolved))


def derive_keys(names: list[str]) -> list[str]:
    """Return the keys of a wide table: "BTC" and "ETH" for "BTC close" and "ETH close"."""
    stems = [PRICE_AFFIX.sub("", name, 1) for name in names]
    return stems if len(set(stems)) == len(stems) and all(map(PRICE_AFFIX.search, names)) else names
