"""Column names that data vendors use, normalized. Each list is in order of preference."""

# ruff: noqa: SIM905

import re
import unicodedata

# A bar is labeled by its start, so the opening time takes precedence over other times.
TIMES = (
    "periodstart timeperiodstart "
    "opentime timeopen starttime timestamp datetime time date unix unixtime epoch ts eventtime "
    "tradetime transacttime tradedate gmttime localtime snappedat observationdate timeperiod datum "
    "zeit zeitstempel fecha data t dt ds index period day month year 日付 日期 时间"
).split()
TIME_WORDS = "time timestamp ts epoch unix date".split()
RECEIPTS = "received receipt receive recv arrival ingested local".split()
CALENDAR_FIELDS = (
    "year month day hour minute second quarter week weekday dayofweek timezone".split()
)
MONTHS, DAYS = "month mm mo mes monat mois maand".split(), "day dd dy dia tag jour dag".split()
HOURS = "hour hh hr hora stunde heure uur".split()
MINUTES = "minute min mm mn minuto".split()
PRICES = (
    "value obsvalue adjclose adjustedclose closeadj close closelast closeprice closingprice last "
    "lastprice price lastpx tradeprice mid midprice settle schluss schlusskurs kurs zuletzt "
    "cloture dernier cierre ultimo precio prix 終値 收盘 收盘价 最新价 价格"
).split()
OTHER_PRICES = "open high low vwap".split()
BIDS, ASKS, ADJUSTED = ["bid", "bids"], ["ask", "asks", "offer"], ["adj", "adjusted"]
SIZES = (
    "size qty quantity volume amount vol sz sx basevolume baseamount lastsize tradesize volumen "
    "wolumen 成交量 出来高"
).split()
SIDES = "takerside aggressorside aggressor isbuyermaker buyermaker makerside side".split()
SIDE_WORDS = "side sign direction maker taker aggressor".split()
STATISTICS = "tickvol count trades cap change".split()
MEASUREMENTS = [*PRICES, *OTHER_PRICES, *SIZES, *STATISTICS, "spread"]
NUMBERINGS = "no nr record".split()  # identifiers only if the values are consecutive
IDENTIFIERS = "id uuid guid seq sequence".split()
CODES = [*IDENTIFIERS, "code"]  # never values
# A column of KEYS, or else of NAMES, is part of every key. One of SCOPES is part only if needed.
KEYS = "key symbol ticker sym instrument instid productid pair topic sensor sensorid".split()
NAMES = "name asset coin market series seriesid uniqueid device deviceid station variable".split()
SCOPES = (
    "exchange exch venue source location host entity metric field parameter freq frequency interval"
).split()
ENTITIES = "sensor device station host".split()  # their IDs are labels even if each has one row
LABELS = KEYS + NAMES + SCOPES
# A column of ATTRIBUTES describes its row, and one of QUANTITIES has no codes.
ATTRIBUTES = (
    "action order status flag flags flagcodes cond condition conditions quality estimated geschat "
    "peak piek holiday weekend weather note notes comment remark seq sequence complete"
).split()
PREDICATES = "is has indicator".split()  # a column of Boolean values with one is an attribute too
QUANTITIES = (
    "rate yield interest fee notional shares factor div dividend dividends split splits gains temp "
    "temperature humidity pressure rain precipitation wind speed power energy usage load voltage "
    "current battery rssi"
).split()


def split_words(name: str) -> list[str]:
    """Split the column name `name` into lowercase words, without accents or a bracketed unit.

    >>> split_words("Adj Close*"), split_words("adjClose (USD)"), split_words("<ADJ_CLOSE>")
    (['adj', 'close'], ['adj', 'close'], ['adj', 'close'])
    >>> split_words("设备ID")
    ['设备', 'id']
    """
    name = re.sub(r"(?<=\S) *(\(.*\)|\[.*\])", "", name)
    name = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z\u2e80-\ud7ff])(?=[A-Z])", " ", name).lower())


def is_quantity_name(name: str) -> bool:
    """Return whether `name` has a word of `QUANTITIES`, a percent sign, or a unit in brackets."""
    return bool(set(split_words(name)) & set(QUANTITIES) or re.search(r"%|[(\[]\D.*[)\]]", name))


def normalize_name(name: str) -> str:
    return "".join(split_words(name))
