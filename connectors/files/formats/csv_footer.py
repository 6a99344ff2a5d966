"""Detection of the totals, footnotes or legend that follow the data of a CSV file."""

import re

from streamts.connectors.files.formats.csv_cells import is_date, is_timestamp, split_rows
from streamts.connectors.files.formats.csv_sniffer import CSVLayout
from streamts.connectors.files.parsers.date_parser import find_periods

MAX_FOOTER_LINES = 100
SUMMARY_LABEL = re.compile(
    r"(?i)(grand )?(totals?|sum(s|me)?|gesamt|averages?|mean|highest|lowest)\b.*"
)
CAPTION = re.compile(r"\D+|[^\W\d]{4,} .*")  # such as "Mean" or "Since 1995"
FOOTNOTE = re.compile(r"[-_=*`]{3,}|#.*[ a-z].*|\W*(\d\W*)?[^\W\d]+(:| +[^\W\d]).*|\D{20}.*")


def split_footer(text: str, head: str, layout: CSVLayout) -> tuple[str, str]:
    """Return the data in `text`, the end of a file, and the first line of its footer, or "".

    `head` is the start of the file.
    """
    lines, footer = text.rstrip().rsplit("\n", MAX_FOOTER_LINES), ""
    contexts = head, "\n".join(lines[1:])
    if len(layout.names) > 1 and (start := _find_legend(lines, contexts, layout.separator)):
        return "\n".join(lines[:start]), lines[start]
    while lines and "\n" not in lines[-1]:
        cells = next(split_rows(lines[-1] + "\n", layout.separator)).cells
        if any(cells) and not _is_footer_row(cells, contexts, layout):
            return "\n".join(lines) + text[len(text.rstrip()) :].partition("\n")[0], footer
        footer = lines[-1] if any(cells) else footer
        lines.pop()
    return "\n".join(lines), footer


def _find_legend(lines: list[str], contexts: tuple[str, ...], separator: str) -> int:
    """Return the index of the captioned rows that end `lines` after a blank one, or else 0."""
    rows = [line.rpartition("\n")[2].replace('"', "").split(separator) for line in lines]
    start = max((index + 1 for index, cells in enumerate(rows) if not any(cells)), default=0)
    has_dates = [any(map(is_timestamp, cells)) for cells in rows]
    is_undated = any(has_dates[:start]) and not any(has_dates[start:])
    captions = [cells[0] for cells in rows[start:]]
    is_data = any(not CAPTION.fullmatch(cell) or _is_key(cell, contexts) for cell in captions)
    return start if is_undated and not is_data and len(captions) > 1 else 0


def _is_footer_row(cells: list[str], contexts: tuple[str, ...], layout: CSVLayout) -> bool:
    """Return whether `cells` are a footnote or a total, or have a caption in place of a time."""
    caption, *others = filter(None, cells)
    if not others and FOOTNOTE.fullmatch(caption):
        return True
    if _is_key(caption, contexts):
        return False
    is_summary, has_date = bool(SUMMARY_LABEL.fullmatch(caption)), any(map(is_date, others))
    if cells.index(caption) == layout.time_index and not re.search(r"\d", caption):
        return is_summary or not has_date
    return is_summary and not (has_date or find_periods(layout.names))


def _is_key(cell: str, contexts: tuple[str, ...]) -> bool:
    """Return whether `cell` starts several lines of a context, as a series "Total" does."""
    return any(len(re.findall(rf'(?m)^[ "]*{re.escape(cell)}(?!\w)', t)) > 1 for t in contexts)
