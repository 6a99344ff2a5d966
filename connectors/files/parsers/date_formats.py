"""The grammar of dates and times of day.

It applies to the shape of a cell, which is its text with "0" for each digit. A column has few
distinct shapes, so the grammar runs once for each, and not for each row.
"""

import re
from functools import lru_cache
from typing import NamedTuple

# The names of each month in the main Germanic and Romance languages, and in Indonesian.
MONTH_NAMES = (
    "jan january januar januari janvier janv gennaio gen janeiro enero ene",
    "feb february febr februar februari février févr fév febbraio fevereiro fev febrero",
    "mar march märz mär mrz maart mrt marts mars marzo março maret",
    "apr april avril avr aprile abril abr",
    "may mai maj mei maggio mag maio mayo",
    "jun june juni juin giugno giu junho junio",
    "jul july juli juillet juil luglio lug julho julio",
    "aug august augusti augustus août agosto ago agustus agu",
    "sep september sept septembre settembre set setembro septiembre",
    "oct october oktober okt octobre ottobre ott outubro out octubre",
    "nov november novembre novembro noviembre",
    "dec december desember des dezember dez décembre déc dicembre dic dezembro diciembre",
)
MONTH_NUMBERS = {name: i for i, names in enumerate(MONTH_NAMES, 1) for name in names.split()}
MONTH_PATTERN = rf"(?:{'|'.join(sorted(MONTH_NUMBERS, key=len, reverse=True))})"
WEEKDAY_PATTERN = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
MONTHS_PER_PERIOD = {"m": 1, "mm": 1, "q": 3, "t": 3, "k": 3, "s": 6}
MAX_SHAPE_LENGTH = 100

ZONE_NAME = re.compile(r"[A-Z][A-Za-z]+(?:/[A-Z][-A-Za-z_]+)+")
WORD = re.compile(r"[^\W\d_]+")
LEADING_WEEKDAY = re.compile(  # before a comma, it may be in any language
    rf"^([^\W\d]+\.?,|{WEEKDAY_PATTERN}[a-z]*\.?) (?=0+\D+0|[^\W\d])"
)
FILLER = re.compile(rf"{WEEKDAY_PATTERN}|st|nd|rd|th|at|de|hrs|uhr|秒")
CLOCK_UNITS = {"h", "时", "時", "分"}

# In the remaining patterns, "M" is the name of a month.
_GAP = r"[-/.,_ 年月년월]+"
_LONG_DATE = (
    rf"0000{_GAP}q?00?{_GAP}00?[.日일]?|0000:00:00"  # 2024-01-31
    rf"|00?{_GAP}00?{_GAP}0000\.?"  # 31.01.2024
)
_DATE = (
    rf"{_LONG_DATE}|00000000"
    r"|00?[-/. ]+00?[-/., ]+00?\.?"  # 1/31/24
    rf"|0{{1,4}}({_GAP})?M({_GAP})?0{{1,4}}\.?"  # 31 Jan 2024
    rf"|M({_GAP})?00?{_GAP}0{{2,4}}\.?"  # Jan 31, 2024
)
_PERIOD = (
    rf"0000|000000|0000{_GAP}00?[月월]?|00?{_GAP}0000"  # 2024, 2024-01
    rf"|0000({_GAP})?M|M({_GAP})?0000"  # Jan 2024
    rf"|0000({_GAP}|:)?(mm?|[qtksw])00?"  # 2024M01, 2024-Q1, 2024-W05
    rf"|([qt]0{_GAP}|0[qt]({_GAP})?)00(00)?"  # Q1 2024, 1Q24
)
_TIME = (
    r"(?P<H>00|0(?!0))"
    r"((?P<colon>[.:_]?|-(?=00-00)|(?<=[-_]00)-)"  # but "09-10" is a range of hours
    r"(?P<M>00|(?<=:)0(?=:0))((?P=colon)(?P<S>00|(?<=:)0)"
    r"(([.,:]?| (?=0{3}$|0{6}))(?P<f>0+))?)?)?:?"
    r"([ -]?(?P<meridiem>[ap])(m|\. ?m\.|\b))?"
)
_ZONE = (
    r" ?((?![ap]m?\b)(?P<zone>[a-z]{1,5}))? ?"
    r"(?(M)((?P<sign>[-+])(?P<Z>00?):?(?P<z>00)?( ?[a-z ]+)?)?)"  # only minutes have an offset
)
_IF_QUALIFIED = r"(?(meridiem)|(?(zone)|(?(sign)|(?!))))"  # the start of an interval is complete
_BEFORE_CLOCK = (
    r"([td ,_@]+| - (?=00?:00)|(?<=00000000)[-t _]*"
    r"|((?<=0000)|(?<=[-/_]00))[-:](?=00?\D?00))"  # but "Jan 31 10:20" has no year
)
_UNTIL = r"( - | ?[/~\N{EN DASH}] ?| to | bis | au )"
LAYOUTS = (
    r"(?P<date>0000|000000|00000000)\.(?P<o>0)",  # an integer that was saved as a float
    rf"(?P<date>{_PERIOD}) yr({_PERIOD})",  # 2024 [YR2024], from the World Bank
    rf"(?P<date>{_PERIOD}|{_DATE})({_UNTIL}({_LONG_DATE})|(?<=M) ?- ?M)?",
    rf"(du|from|vom) (?P<date>{_LONG_DATE}){_UNTIL}({_LONG_DATE})",
    rf"(?P<date>{_DATE}),? (?P<H>00?)(:(?P<M>00)(:(?P<S>00))?)?(-|{_UNTIL})"
    rf"(?P<E>00?)(:00)* ?(?P<meridiem>[ap])(m|\. ?m\.){_ZONE}",  # 1:00 - 1:30 PM
    rf"(?P<date>{_PERIOD})[t ](?=00?:00){_TIME}{_ZONE}",
    rf"(?P<date>{_DATE}){_BEFORE_CLOCK}{_TIME}({_UNTIL}.*?0:00(:00(\.0+)?)?)?{_ZONE}",
    rf"(?P<date>{_DATE}){_BEFORE_CLOCK}{_TIME}{_ZONE}{_IF_QUALIFIED}{_UNTIL}.*0:00.*",
    rf"(?=00?:00){_TIME}{_ZONE}[ ,]+(?P<date>{_DATE})",
    r"(?P<date>M)( to | ?- ?)M (?P<y>0000)",  # Jan-Mar 2024
    rf"(?P<date>M 00?) (?=00?:00){_TIME}{_ZONE} (?P<y>0000)",  # Jan 31 10:20:30 2024
)
DATE_FIELD = re.compile(r"M|0[qt]|[a-z]*0+")


class DateFormat(NamedTuple):
    """How to read the cells of one shape."""

    fields: str
    """The field of each digit: y, m, w or d of the date, or else 1, 2 or 3 if their order is
    unknown; H, M, S or f of the time; Z or z for the hours or minutes of its offset; E for the
    hour that ends an interval; o if it must be zero; or "_" if it is ignored."""
    month: int  # the number of the first named month, or 0
    year_offset: int  # -1 for a range of months that ends in the next year: "Nov to Jan 2024"
    months_per_period: int  # such as 3 if the field m is a quarter
    is_compact: bool  # whether the date has no separator
    meridiem: str  # "a", "p" or ""
    sign: int  # of the UTC offset, or 0 if there is none
    zone: str  # the name or abbreviation of a zone, if there is no offset


@lru_cache(4096)
def find_format(shape: str) -> DateFormat | None:
    """Return the format of the cells that have `shape`, or None if they are not dates.

    >>> find_format("00 Jan 0000, 0:00").fields, find_format("0/00/00").fields
    ('ddyyyyHMM', '12233')
    """
    # The digits of a zone such as Etc/GMT+5 are no UTC offset: its sign is the opposite.
    if "0" not in shape or len(shape) > MAX_SHAPE_LENGTH or re.search("/GMT[-+]", shape):
        return None
    zone_name = "".join(ZONE_NAME.findall(shape))
    text = re.sub(r"""[\s()\[\]='"]+""", " ", ZONE_NAME.sub("", shape)).lower()
    text = LEADING_WEEKDAY.sub("", text)
    months = [MONTH_NUMBERS[word] for word in WORD.findall(text) if word in MONTH_NUMBERS] or [0]
    text = " ".join(WORD.sub(_normalize_word, text).split())
    text = text.removeprefix(", ")
    if not (match := next(filter(None, (re.fullmatch(p, text) for p in LAYOUTS)), None)):
        return None
    groups, fields = match.groupdict(""), ["_"] * len(text)
    for name in groups.keys() & set("yHMSfZzEo"):
        fields[slice(*match.span(name))] = name * len(groups[name])
    date = groups["date"]
    if groups.get("colon") == "." and not groups["S"] and "." not in date:
        return None  # it may be a decimal number of hours
    fields[slice(*match.span("date"))] = _label_date_digits(date)
    is_utc = groups.get("zone") in ("z", "utc", "gmt")
    sign = {"+": 1, "-": -1}.get(groups.get("sign", ""), int(is_utc))
    return DateFormat(
        "".join(field for field, char in zip(fields, text, strict=True) if char == "0"),
        months[0],
        -(date == "M" and months[0] > months[-1]),
        MONTHS_PER_PERIOD.get("".join(re.findall("[a-z]", date)), 1),
        date.startswith("0" * 6),
        groups.get("meridiem", ""),
        sign,
        "" if sign else zone_name or groups.get("zone", ""),
    )


def _normalize_word(match: re.Match[str]) -> str:
    word = match[0]
    if word in MONTH_NUMBERS:
        return "M"
    return ":" if word in CLOCK_UNITS else "" if FILLER.fullmatch(word) else word


def _label_date_digits(date: str) -> str:
    """Return the shape `date` with each "0" replaced by the letter of its field."""
    if date.isdecimal():
        return "yyyymmdd"[: len(date)]
    tokens = DATE_FIELD.findall(date)
    if tokens[0] == "0000":
        order = "yw" if "w" in date else "ymd"
    elif tokens[0] == "M":
        order = "mdy" if len(tokens) == 3 or "0000" not in date else "my"
    else:
        order = "my" if len(tokens) == 2 else "dmy" if "M" in tokens else "123"
    letters = iter(order)
    return DATE_FIELD.sub(lambda token: token[0].replace("0", next(letters)), date)
