"""Conversion of a JSON or XML document to an Arrow file in memory for each of its tables."""

import json
import re
from collections import Counter, defaultdict
from typing import Any
lazy from xml.etree import ElementTree

import pyarrow as pa

from streamts.connectors.files.errors import ReadError
from streamts.connectors.files.formats.byte_stream import MAX_LINE_LENGTH, InputFile, count_byte
from streamts.connectors.files.formats.documents.tables import DocumentTables
from streamts.connectors.files.formats.sheets import require_sheet, wrap_sheets

MAX_DOCUMENT_LENGTH = 1 << 28  # in bytes
PREFIX_LENGTH = 1024
PREAMBLE = re.compile(rb"(\xef\xbb\xbf)?(\s*(```|//|#).*)*")  # a byte order mark, and comments
JSON_START = re.compile(r'\s*(\[\s*[\[{]|\{\s*")')
JSON_LINES_BREAK = re.compile(r"[}\]][ \t]*[\r\n]\s*[^\s,\]}]")  # it cannot occur in one value
JSON_LINES_NAME = re.compile(r"(?i)\.(jsonl|ndjson)\b")
XML_START = re.compile(r"(?s)\s*<([?!]|\w[^<>]*>\s*<.*(</|/>))")
XML_DECLARATION = re.compile(r"<\?xml .*?\?>")  # it gives the encoding, unless the option does
# JSON Lines whose first line is invalid, or CSV whose first line resembles XML.
OTHER_FORMAT = re.compile(rb'(?s)\{.*\n\{"[^\n]*\}|<.*\n\d[^\n<>]*')
RRD_TIME_COMMENT = re.compile(r".* / (\d+) *")  # RRDtool gives the time of a row only in a comment


def is_document(file: InputFile) -> bool:
    """Return whether `file` starts like XML, or like one JSON value rather than one per line."""
    with file.open() as (content, _):
        prefix = content.read(PREFIX_LENGTH)
        if file.lines or not re.match(rb"[^\w<\[{]*[<\[{]", _strip_preamble(prefix)):
            return False
        prefix = _strip_preamble(prefix + content.read(MAX_LINE_LENGTH)).rstrip(b"`\n")
    head = prefix.decode(file.encoding, "ignore").lstrip("\ufeff")
    is_json_lines = JSON_LINES_NAME.search(file.name) or JSON_LINES_BREAK.search(head)
    return bool((JSON_START.match(head) and not is_json_lines) or XML_START.match(head))


def convert_document(file: InputFile, sheet: str | None) -> list[InputFile]:
    """Return a file for the table `sheet` of the document `file`, or for each with a series.

    A single row becomes JSON Lines. Return `file` itself if it is JSON Lines or CSV after all.
    """
    with file.open() as (content, _):
        if len(data := content.read(MAX_DOCUMENT_LENGTH + 1)) > MAX_DOCUMENT_LENGTH:
            problem = f"the document is longer than {MAX_DOCUMENT_LENGTH:,} bytes"
            raise ReadError(f"{problem}; export it as CSV or JSON Lines")
        if file.encoding != "utf-8":
            data = XML_DECLARATION.sub("", data.decode(file.encoding), 1).encode()
        data = _strip_preamble(data).strip().removesuffix(b"```")
        if not sheet and (lines := _convert_flat_array(data)):
            return wrap_sheets(file, {"": lines}, [])
        try:
            tables = DocumentTables(_parse_document(data))
        except RecursionError:
            raise ReadError("the document is nested too deeply") from None
        except ReadError:
            if OTHER_FORMAT.fullmatch(data):
                return [file]
            raise
    require_sheet(sheet := sheet if tables.parts else None, list(tables.parts))
    if not (paths := [sheet] if sheet else tables.find_series_paths()):
        if tables.is_root_a_row and data.startswith(b"{"):
            return wrap_sheets(file, {"": re.sub(rb"[\r\n]", b"", data)}, [])
        if not tables.parts and b"[]" in data:  # a response without rows, which a directory omits
            return wrap_sheets(file, {"": b""}, [])
        raise ReadError("the document has no array of records with times and numbers")
    skipped = [] if sheet else [path for path in tables.parts if path not in paths]
    contents = {path: _serialize_table(tables.build_table(path)) for path in paths}
    return wrap_sheets(file, contents, skipped)


def _strip_preamble(data: bytes) -> bytes:
    return PREAMBLE.sub(b"", data, 1)


def _convert_flat_array(data: bytes) -> bytes | None:
    """Return a one-line array of objects without nesting as JSON Lines, which is read faster."""
    if not (data.startswith(b'[{"') and data.endswith(b"}]")) or b"\n" in data:
        return None
    separator = b'},{"' if b'},{"' in data[:PREFIX_LENGTH] else b'}, {"'
    lines = data[1:-1].replace(separator, b'}\n{"')
    is_flat = b"[" not in lines and count_byte(lines, b"{") == count_byte(lines, b"\n") + 1
    return lines if is_flat else None


def _serialize_table(table: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _parse_document(data: bytes) -> Any:
    try:
        return _parse_xml(data) if data.startswith(b"<") else json.loads(data)
    except UnicodeError:
        raise
    except (ValueError, LookupError, ElementTree.ParseError) as error:
        raise ReadError(f"the document is invalid or truncated ({error})") from None


def _parse_xml(data: bytes) -> Any:
    """Return the XML `data` as JSON would give it. A tag that ever repeats becomes an array."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    root = ElementTree.fromstring(data, parser)
    pairs = (Counter((parent.tag, child.tag) for child in parent) for parent in root.iter())
    repeated = {pair for counts in pairs for pair, count in counts.items() if count > 1}
    return _convert_element(root, repeated)


def _convert_element(element: ElementTree.Element, repeated: set[tuple[str, str]]) -> Any:
    fields: dict[str, Any] = defaultdict(list)
    time = None
    for child in element:
        if not isinstance(child.tag, str):
            time = RRD_TIME_COMMENT.fullmatch(child.text or "")
            continue
        child.attrib |= {"time": time[1]} if time else {}
        name, value, time = child.tag.rpartition("}")[2], _convert_element(child, repeated), None
        if (element.tag, child.tag) in repeated:
            fields[name].append(value)
        else:
            fields[name] = value
    for name, cell in element.items():
        name = name.rpartition("}")[2]
        fields[f"@{name}" if name in fields else name] = cell
    text = (element.text or "").strip() or None
    return dict(fields, **{"": text} if text else {}) if fields else text
