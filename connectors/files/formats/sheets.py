"""Conversion of a workbook's sheets, and of the tables of an HTML page, to CSV files in memory."""

import csv
import io
from dataclasses import replace
from functools import partial
from typing import IO, Any

lazy import python_calamine

from streamts.connectors.files.errors import ReadError, format_names, quote_cell
from streamts.connectors.files.formats.byte_stream import InputFile
from streamts.connectors.files.formats.html_tables import parse_tables
from streamts.connectors.files.formats.sheet_content import select_sheets

type Sheets = dict[str, list[list[Any]]]


def read_workbook(content: IO[bytes], sheet: str | None) -> Sheets:
    """Return the rows of `sheet` or, by default, of each visible sheet."""
    try:
        with python_calamine.CalamineWorkbook.from_filelike(content) as workbook:
            require_sheet(sheet, workbook.sheet_names)
            visible = python_calamine.SheetVisibleEnum.Visible
            default = [s.name for s in workbook.sheets_metadata if s.visible == visible]
            return {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in ([sheet] if sheet else default)
            }
    except python_calamine.CalamineError as error:
        raise ReadError(f"the workbook cannot be opened ({error}); save it again") from None


def read_html(file: InputFile, sheet: str | None) -> Sheets:
    """Return the rows of each table of `file` by its 1-based number, or only those of `sheet`."""
    tables = parse_tables(chunk.decode() for chunk, _ in file.read_chunks())
    if not tables:
        raise ReadError("the file is HTML without a table; export it as CSV")
    sheets = {str(number): rows for number, rows in enumerate(tables, 1)}
    require_sheet(sheet, list(sheets))
    return {sheet: sheets[sheet]} if sheet else sheets


def convert_sheets(file: InputFile, sheets: Sheets) -> list[InputFile]:
    """Return a CSV file for each of the `sheets` of `file` with a series, or else for all."""
    contents = {}
    for name in select_sheets(sheets):
        text = io.StringIO()
        rows = (list(map(_convert_cell, row)) for row in sheets[name])
        # The writer rejects a row of one None.
        csv.writer(text, quoting=csv.QUOTE_STRINGS).writerows(
            [] if row == [None] else row for row in rows
        )
        contents[name] = text.getvalue().encode()
    return wrap_sheets(file, contents, [n for n in sheets if n not in contents and sheets[n]])


def wrap_sheets(file: InputFile, contents: dict[str, bytes], skipped: list[str]) -> list[InputFile]:
    """Return a file in memory for each of the sheets `contents` of `file`."""
    files, file = [], replace(file, skipped_sheets=tuple(skipped))
    for name, data in contents.items():
        open_raw = partial(lambda data: io.BufferedReader(io.BytesIO(data)), data)
        files.append(replace(file, open_raw=open_raw, size=len(data), encoding="utf-8", sheet=name))
    return files if len(files) > 1 else [replace(sheet, sheet="") for sheet in files]


def require_sheet(sheet: str | None, names: list[str]) -> None:
    if sheet not in (None, *names):
        problem = f"there is no sheet {quote_cell(sheet)} among {format_names(names)}"
        raise ReadError(problem, "sheet")


def _convert_cell(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    if isinstance(cell, str):
        return cell.replace("\n", " ").strip() or None  # so that each line is a row of the sheet
    return cell
