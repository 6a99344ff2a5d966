"""Concatenation of a time that is spread over several columns."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import aliases, arrays

FRACTION_DIGITS = {"milli": 3, "micro": 6, "nano": 9}
CLOCK_REWRITES = {  # by digit count
    2: (r"^\d\d$", r"\0:00"),
    4: (r"^(\d\d)(\d\d)$", r"\1:\2"),
    6: (r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3"),
}


def count_fraction_digits(name: str) -> int:
    """Return the digits of the fractional seconds in a column such as "time_nanos", or else 0."""
    words = "".join(w for w in aliases.split_words(name) if w not in aliases.TIME_WORDS)
    match = re.fullmatch("(milli|micro|nano)s(ec(ond)?s?)?", words)
    return FRACTION_DIGITS[match[1]] if match else 0


class TimeJoiner:
    """Joins the time columns of consecutive blocks."""

    def __init__(self) -> None:
        self._last_fields: list[pa.Array] = []  # the year and so on, in the previous block
        self._clock_width = 0

    def join_columns(self, columns_by_name: dict[str, pa.Array]) -> pa.Array:
        """Concatenate a date and a time of day, or else a year, a month, a day and so on."""
        columns = list(columns_by_name.values())
        if len(columns) == 1:
            return columns[0]
        *_, last_name = columns_by_name
        if digit_count := count_fraction_digits(last_name):
            whole = self.join_columns({n: c for n, c in columns_by_name.items() if n != last_name})
            return _join_fraction(whole, columns[-1], digit_count)
        columns = [c.cast(pa.date32()) if pa.types.is_timestamp(c.type) else c for c in columns]
        texts = [pc.utf8_trim_whitespace(column.cast(pa.string())) for column in columns]
        names = [aliases.normalize_name(name) for name in columns_by_name]
        has_years = names[0] == "year" or arrays.match_most_cells(texts[0], r"\d{4}(\.0)?")
        if has_years or self._last_fields:
            fields = [*self._fill_forward(texts[:-1]), texts[-1]]
            return _join_calendar_fields(fields, is_quarterly=names[1] == "quarter")
        if names[1] in aliases.DAYS and arrays.match_most_cells(texts[0], r"\d{4}-\d\d"):
            return pc.binary_join_element_wise(*texts[:2], "-")
        if names[2:] and names[2] in aliases.MINUTES:
            hours, minutes = (pc.ascii_lpad(text, 2, "0") for text in texts[1:3])
            texts[1:3] = [pc.binary_join_element_wise(hours, minutes, ":")]
        date = pc.replace_substring_regex(texts[0], r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
        return pc.binary_join_element_wise(date, self._expand_clocks(texts[1]), *texts[2:], " ")

    def _expand_clocks(self, text: pa.Array) -> pa.Array:
        """Pad the integers in `text` to the longest so far: HH, HHMM or HHMMSS."""
        is_integer = pc.ascii_is_decimal(text)
        lengths = pc.binary_length(text).filter(is_integer)
        if not len(lengths := lengths.filter(pc.less_equal(lengths, 6))):
            return text
        self._clock_width = width = max(self._clock_width, (pc.max(lengths).as_py() + 1) // 2 * 2)
        text = pc.if_else(is_integer, pc.ascii_lpad(text, width, "0"), text)
        pattern, replacement = CLOCK_REWRITES[width]
        return pc.replace_substring_regex(text, pattern, replacement)

    def _fill_forward(self, fields: list[pa.Array]) -> list[pa.Array]:
        """Replace each empty cell of `fields` with the one above it."""
        previous = self._last_fields or [pa.nulls(1, pa.string())] * len(fields)
        filled = [
            pc.fill_null_forward(pa.concat_arrays(p)) for p in zip(previous, fields, strict=True)
        ]
        self._last_fields = [field[-1:] for field in filled]
        return [field[1:] for field in filled]


def _join_calendar_fields(fields: list[pa.Array], is_quarterly: bool) -> pa.Array:
    # 2024.0, M01, Q01 and Jan. become 2024, 01, Q1 and Jan.
    fields = [pc.replace_substring_regex(f, r"(?i)^(?:m|(q)0)(\d)|\.0?$", r"\1\2") for f in fields]
    if is_quarterly:
        fields[1] = pc.replace_substring_regex(fields[1], r"^\d$", r"q\0")
    padded = [pc.utf8_lpad(text, 2, "0") for text in fields] + ["01", "00", "00"][len(fields) - 2 :]
    year, month, day, hour, minute = padded[:5]
    return pc.binary_join_element_wise(year, "-", month, "-", day, " ", hour, ":", minute, "")


def _join_fraction(whole: pa.Array, fraction: pa.Array, digit_count: int) -> pa.Array:
    """Append `fraction` to the times `whole`. One of over `digit_count` digits makes it invalid."""
    whole, fraction = (pc.utf8_trim_whitespace(c.cast(pa.string())) for c in (whole, fraction))
    fraction = pc.utf8_lpad(fraction.fill_null(""), digit_count, "0")
    separators = pc.if_else(pc.greater(pc.utf8_length(fraction), digit_count), " and ", ".")
    return pc.binary_join_element_wise(whole, fraction, separators)
