"""Selection of the columns and keys of each of the tables that stand side by side in an input."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamts.connectors.files.errors import ReadError, format_names
from streamts.connectors.files.inference.adjacent_tables import (
    find_adjacent_tables,
    find_joined_columns,
    find_titles,
    have_separate_layouts,
)
from streamts.connectors.files.inference.columns import (
    Selection,
    derive_keys,
    resolve_columns,
    select_columns,
)
from streamts.connectors.files.inference.sample import Sample, drop_columns, get_names
from streamts.connectors.files.inference.sampler import Sampler
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.table_reader import RowBlock, SpecGetter, TableReader


class ColumnSubsetReader(TableReader):
    """Reads the columns `names` of `table`."""

    def __init__(self, table: TableReader, names: list[str]) -> None:
        self._table, self.names = table, names
        self.prefers_decimal_point = table.prefers_decimal_point

    def read_blocks(self, names: Sequence[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        return self._table.read_blocks(names, get_spec)


def select_all_columns(table: TableReader, options: ReadOptions) -> list[Selection]:
    """Return the selection of each table in `table` that has values."""
    sampler = Sampler(table, options.value)
    tables = find_adjacent_tables(table, sample := sampler.sample, options)
    if len(tables) == 1:
        return [select_columns(table, sampler, options)]
    if any(have_separate_layouts(a, b, options) for a, b in itertools.pairwise(tables)):
        return _select_in_tables(table, sample, tables, [], options)
    # Other evidence also fits two times of one event, so it must not change which series exist.
    try:
        whole = _, selection = select_columns(table, sampler, options)
    except ReadError as error:
        if error.option not in ("time", "value"):
            raise
        return _select_in_tables(table, sample, tables, [], options)
    names = [set(get_names(columns)) for columns in tables]
    if not all(any(own >= set(series) for own in names) for series in selection.series.values()):
        return [whole]  # such as the mid of a bid and an ask, each with its time
    labels = [column for column in sample if column.name in selection.labels]
    options = replace(options, value=selection.values)
    return _select_in_tables(table, sample, tables, labels, options)


def _select_in_tables(
    table: TableReader, sample: Sample, tables: list[Sample], labels: Sample, options: ReadOptions
) -> list[Selection]:
    """Select the columns of each of `tables` that has values. One without `labels` shares them."""
    values = resolve_columns(sample, options.value, "value")
    selected = [columns for columns in tables if not values or set(columns) & set(values)]
    titles = find_titles(table, tables) if selected[1:] else [""] * len(tables)
    unread = [resolve_columns(sample, c, "fields")[0] for c in (options.fields or {}).values()]
    selections = list[Selection]()
    for own in selected:
        shared = labels * set(own).isdisjoint(labels)
        for other in tables if len(selected) == 1 else ():
            shared += find_joined_columns(table, own, other, options) if other is not own else []
        columns = list(dict.fromkeys(own + shared))
        reader: TableReader = ColumnSubsetReader(table, get_names(columns))
        own_options = _restrict_options(options, sample, columns)
        reader, selection = select_columns(reader, Sampler(reader), own_options)
        selections.append((reader, replace(selection, title=titles[tables.index(own)])))
        unread = drop_columns(unread, columns)
    if unread:
        problem = f"the field {format_names(get_names(unread))} is in a table with other times"
        raise ReadError(f"{problem}, so it is a series of its own", "value", get_names(unread))
    return selections if titles[0] or not selected[1:] else _distinguish_keys(selections)


def _restrict_options(options: ReadOptions, sample: Sample, columns: Sample) -> ReadOptions:
    """Return `options` without those columns of `sample` that are not among `columns`."""

    def select_names(requested: Sequence[str] | int | None, option: str) -> list[str]:
        return get_names(c for c in resolve_columns(sample, requested, option) if c in columns)

    return replace(
        options,
        time=select_names(options.time, "time") or None,
        key=options.key and (select_names(options.key, "key") or False),
        value=select_names(options.value, "value") or None,
        fields={f: n for f, c in (options.fields or {}).items() for n in select_names(c, "fields")},
    )


def _distinguish_keys(selections: list[Selection]) -> list[Selection]:
    """Give the series of several tables the keys that they would have in one wide table."""
    keys = iter(derive_keys([names[0] for _, s in selections for names in s.series.values()]))
    results = []
    for reader, selection in selections:
        series = {next(keys): names for names in selection.series.values()}
        title = next(iter(series)) if len(series) == 1 else ""
        results.append((reader, replace(selection, series=series, title=title)))
    return results
