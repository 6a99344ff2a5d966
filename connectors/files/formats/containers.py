"""Expansion of a path to the tables it holds: files of a directory, glob or zip, and sheets."""

import glob
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from streamts.connectors.files.errors import MAX_LISTED_NAMES, ReadError, label_errors
from streamts.connectors.files.formats.byte_stream import MAX_LINE_LENGTH, InputFile
from streamts.connectors.files.formats.documents.conversion import convert_document, is_document
from streamts.connectors.files.formats.sheets import (
    convert_sheets,
    read_html,
    read_workbook,
    require_sheet,
)
from streamts.connectors.files.options import ReadOptions

ZIP_MAGIC, XLS_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MARKUP_START = re.compile(rb"(?i)\W*<(!doctype|\?xml|html|head|meta|style|div|table)\b")
HTML_TAG = re.compile(rb"(?i)<(html|style|t[dhr])\b")
MAX_ZIP_DEPTH = 2
COMPRESSION_SUFFIX = r"(\.(gz|bz2|xz|zip|zst|lz4))"
TABLE_SUFFIX = re.compile(
    rf"(?i)(\.([ct]sv|jsonl|ndjson|parquet|arrows?|feather|xls[xmb]?|ods){COMPRESSION_SUFFIX}?|\.zip)$"
)
CONTAINER_SUFFIX = re.compile(r"(?i)\.(xls[xmb]?|ods|html?|zip)\b")
# Hidden files, markers such as _SUCCESS, lock files, documentation and checksums.
AUXILIARY_FILE = re.compile(r"(?i)(^|/)([._~]|readme|license)|\.(md|checksum)$")


def is_glob(path: str | Path) -> bool:
    """Return whether `path` is a glob pattern. A path that exists is always literal."""
    return bool(re.search(r"[*?[]", str(path))) and not Path(path).expanduser().exists()


def get_file_stem(path: Any) -> str:
    """Return the name of `path` without suffixes and wildcards, or else that of its directory."""
    path = Path(path).expanduser()
    if path.is_dir():
        return path.resolve().name
    if is_glob(path):
        return re.split(r"[*?[]", path.stem)[0].rstrip("-_. ") or get_file_stem(path.parent)
    return strip_suffixes(path.name)


def strip_suffixes(name: str) -> str:
    """Remove the compression suffix and then the format suffix from the file name `name`."""
    name = re.sub(rf"(?i)(?<=.){COMPRESSION_SUFFIX}$", "", name)
    return name.removesuffix(PurePath(name).suffix)


def list_files(source: Any, options: ReadOptions) -> list[InputFile]:
    """Return the tables at the path or glob pattern `source`, in order of name."""
    path = Path(source).expanduser().absolute()
    if is_glob(source):
        root = next(parent for parent in path.parents if parent.exists())
        names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)
        names = [name for name in names if (root / name).is_file()]
        if not names:
            raise FileNotFoundError(f"no file matches the pattern {source}")
        names = [name for name in names if not AUXILIARY_FILE.search(name)] or names
    elif path.is_dir():
        root, paths = path, filter(Path.is_file, path.rglob("*"))
        names = _select_tables([file.relative_to(root).as_posix() for file in paths], "directory")
    else:
        root, names = path.parent, [path.name]
        path.stat()  # raises FileNotFoundError if the path does not exist
        if not path.is_file():
            raise ReadError("the path is a pipe or a device, not a regular file")
    files = []
    for name in sorted(names):
        open_raw, size = partial((root / name).open, "rb"), (root / name).stat().st_size
        with label_errors(name if len(names) > 1 else ""):
            file = InputFile(name, open_raw, size, options.encoding, options.line_range)
            files += _expand_file(file, options.sheet and str(options.sheet))
    if options.lines and len(files) > 1:
        raise ReadError(
            f"lines applies to one file or sheet, but there are {len(files):,}: select one"
        )
    return files


def create_sheet_error(problem: str, files: Sequence[InputFile]) -> ReadError:
    """Return an error that suggests selecting one of the sheets or zip members `files`."""
    names = list(dict.fromkeys(file.sheet or file.member for file in files))
    return ReadError(problem, "sheet", names[:MAX_LISTED_NAMES])


def _select_tables(names: list[str], container: str) -> list[str]:
    """Return the `names` with the suffix of a table format, or else all that are not auxiliary."""
    if not (names := [name for name in names if not AUXILIARY_FILE.search(name)]):
        raise ReadError(f"the {container} contains no data file")
    return [name for name in names if TABLE_SUFFIX.search(name)] or names


def _expand_file(file: InputFile, sheet: str | None, depth: int = 0) -> list[InputFile]:
    """Return the sheets of a workbook or a page, the members of a zip, or else `file` itself."""
    with file.open() as (content, _):
        prefix = content.read(256)
        if MARKUP_START.match(prefix.replace(b"\0", b"")):
            prefix += content.read(MAX_LINE_LENGTH)
            if HTML_TAG.search(prefix.replace(b"\0", b"")):
                return convert_sheets(file, read_html(replace(file, lines=None), sheet))
        if is_document(file):
            return convert_document(file, sheet)
        if (magic := prefix[:4]) not in (ZIP_MAGIC, XLS_MAGIC) or depth == MAX_ZIP_DEPTH:
            return [file]
        members = zipfile.ZipFile(content).infolist() if magic == ZIP_MAGIC else []
        sizes = {member.filename: member.file_size for member in members if not member.is_dir()}
        if magic == XLS_MAGIC or not sizes.keys().isdisjoint(["[Content_Types].xml", "mimetype"]):
            content.seek(0)
            return convert_sheets(file, read_workbook(content, sheet))
    names, files = [sheet] if sheet in sizes else _select_tables(sorted(sizes), "archive"), []
    if len(names) > 1 and not any(map(CONTAINER_SUFFIX.search, names)):
        require_sheet(sheet, names)
    for name in names:
        open_raw = partial(_open_zip_member, file, name)
        member = replace(file, open_raw=open_raw, size=sizes[name])
        if len(names) > 1:
            member = replace(member, name=f"{strip_suffixes(file.name)}/{name}", member=name)
        files += _expand_file(member, None if sheet == name else sheet, depth + 1)
    return files


@contextmanager
def _open_zip_member(file: InputFile, name: str) -> Iterator[IO[bytes]]:
    with file.open() as (content, _), zipfile.ZipFile(content) as archive:
        try:
            member = archive.open(name)
        except RuntimeError as error:  # encryption, or an unsupported compression method
            raise ReadError(f"the archive cannot be opened ({error})") from None
        with member:
            yield member
