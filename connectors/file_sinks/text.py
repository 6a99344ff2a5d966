"""Encoding of record batches as CSV and JSON Lines."""

from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamts.kernels.arrays import Matrix

FORMULA_PREFIX = r"^(\s*[=+\-@]|[\t\r])"  # a spreadsheet evaluates a cell with this prefix
# Integers are excluded, because numpy converts an integer column that has nulls to floats.
NUMPY_LOSSLESS_TYPES = pa.float64(), pa.bool_(), pa.string()
# Creating Python objects holds the GIL, which blocks the application's event loop.
MAX_CELLS_PER_CHUNK = 40_000


def encode_json_lines(batch: pa.RecordBatch) -> bytes:
    """Encode each row of `batch` as a JSON object on its own line."""
    batch, encoder, chunks = _format_times(batch), msgspec.json.Encoder(), []
    names, step = (
        batch.schema.names,
        max(MAX_CELLS_PER_CHUNK // count_cells_per_row(batch.schema), 1),
    )
    for start in range(0, len(batch), step):
        columns = map(_convert_to_python, batch.slice(start, step).columns)
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        chunks.append(encoder.encode_lines(rows))
    return b"".join(chunks)


def count_cells_per_row(schema: pa.Schema) -> int:
    return sum(getattr(field.type, "list_size", 1) for field in schema)


def convert_to_matrix(vectors: pa.FixedSizeListArray) -> Matrix:
    """Convert `vectors` to a matrix with one row per vector, and NaN for null."""
    width = vectors.type.list_size
    cells = vectors.values.slice(vectors.offset * width, len(vectors) * width)
    return cells.to_numpy(zero_copy_only=False).reshape(-1, width)


def _convert_to_python(column: pa.Array) -> list[Any]:
    """Convert `column` through numpy where possible, which is 10 times as fast as `to_pylist`.

    A null float becomes NaN, which msgspec encodes as null.
    """
    if pa.types.is_fixed_size_list(column.type):
        rows: list[Any] = convert_to_matrix(column).tolist()
        for row in pc.indices_nonzero(column.is_null()).to_numpy() if column.null_count else ():
            rows[row] = None
        return rows
    if column.type in NUMPY_LOSSLESS_TYPES or (column.type == pa.int64() and not column.null_count):
        return column.to_numpy(zero_copy_only=False).tolist()
    return column.to_pylist()


def encode_csv_header(schema: pa.Schema) -> pa.Buffer:
    empty_batch = _prepare_csv_columns(pa.RecordBatch.from_pylist([], schema))
    names = _escape_formulas(pa.array(empty_batch.schema.names)).to_pylist()
    return _encode_csv(empty_batch.rename_columns(names), include_header=True)


def encode_csv_rows(batch: pa.RecordBatch) -> pa.Buffer:
    return _encode_csv(_prepare_csv_columns(batch), include_header=False)


def _encode_csv(batch: pa.RecordBatch, include_header: bool) -> pa.Buffer:
    output = pa.BufferOutputStream()
    pyarrow.csv.write_csv(batch, output, pyarrow.csv.WriteOptions(include_header=include_header))
    return output.getvalue()


def _prepare_csv_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Expand each vector of `batch` to scalar columns, format times, and escape formulas."""
    names, columns = [], []
    for field, column in zip(batch.schema, _format_times(batch).columns, strict=True):
        if pa.types.is_fixed_size_list(field.type):
            names += [f"{field.name}_{i}" for i in range(field.type.list_size)]
            columns += [pc.list_element(column, i) for i in range(field.type.list_size)]
        else:
            names.append(field.name)
            columns.append(_escape_formulas(column) if pa.types.is_string(field.type) else column)
    return pa.RecordBatch.from_arrays(columns, names)


def _escape_formulas(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, FORMULA_PREFIX, r"'\1")


def _format_times(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Replace the time column of `batch` with RFC 3339 strings."""
    # Cast as naive times and insert "T" and "Z", because a timezone-aware cast is much slower.
    text = batch["time"].view(pa.timestamp("ns")).cast(pa.string())
    text = pc.binary_replace_slice(pc.binary_replace_slice(text, 10, 11, "T"), 29, 29, "Z")
    return batch.set_column(batch.schema.get_field_index("time"), "time", text)
