"""Groups of command-line options. Each dataclass field defines the flag of the same name."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

# The titles of the panels in --help.
MONITOR_PANEL, FEED_PANEL = "Monitor", "Live feeds"
READ_PANEL, OUTPUT_PANEL = "Reading ticks", "Output and service"
MAX_LAG_HELP = "Maximum lag to test, in bars or as a duration."
DIFFERENCES_HELP = "Use differences instead of log returns."
OFFSET_HELP = "Begin bars this long after midnight, by the wall clock in --tz."
CALENDAR_HELP = "Use only the trading sessions of this exchange, such as XNYS."
FORCE_JSON_HELP = "Print JSON Lines even on a terminal."


def define_option(
    panel: str | None, metavar: str | None, help_text: str, *flags: str, **settings: Any
) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help_text, rich_help_panel=panel, **settings)


def define_argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text, show_default=False)


monitor_option = functools.partial(define_option, MONITOR_PANEL)
feed_option = functools.partial(define_option, FEED_PANEL)
read_option = functools.partial(define_option, READ_PANEL)
output_option = functools.partial(define_option, OUTPUT_PANEL)
general_option = functools.partial(define_option, None)


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expose each dataclass parameter of `command` to typer as one option per field."""
    groups = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(group := parameter.annotation):
            fields = inspect.signature(group).parameters  # type: ignore[arg-type]
            groups[name] = parameter.annotation, list(fields)
            parameters += fields.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def call_command(**arguments: Any) -> None:
        for name, (group, fields) in groups.items():
            arguments[name] = group(**{field: arguments.pop(field) for field in fields})
        command(**arguments)

    keyword_only = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    call_command.__signature__ = inspect.Signature(keyword_only)  # type: ignore[attr-defined]
    call_command.__annotations__ = {p.name: p.annotation for p in parameters}
    return call_command


@dataclass(frozen=True)
class MonitorOptions:
    every: Annotated[
        str | None, monitor_option("DURATION", "Bar length. Default: 1s, or inferred for files.")
    ] = None
    offset: Annotated[str | None, monitor_option("DURATION", OFFSET_HELP)] = None
    calendar: Annotated[str | None, monitor_option("NAME", CALENDAR_HELP)] = None
    max_lag: Annotated[str | None, monitor_option("SPAN", MAX_LAG_HELP)] = None
    window: Annotated[
        str | None, monitor_option("SPAN", "Rolling window of the lead and the correlation.")
    ] = None
    false_alarm_every: Annotated[
        str | None,
        monitor_option(
            "SPAN", "Minimum mean time between false alerts, over all pairs. Default: 30d."
        ),
    ] = None
    differences: Annotated[bool, monitor_option(None, DIFFERENCES_HELP)] = False
    lateness: Annotated[
        str, monitor_option("DURATION", "How long a bar stays open for late ticks.")
    ] = "1s"
    idle_after: Annotated[
        str | None,
        monitor_option("DURATION", "Idle time before a feed alert. Default: 30s or 3 bars."),
    ] = None
    wait: Annotated[
        str | None,
        monitor_option(
            "DURATION", "Timeout for a pair's first ticks. Default: 30s. 0 disables it."
        ),
    ] = None


@dataclass(frozen=True)
class FeedOptions:
    url: Annotated[
        list[str] | None, feed_option("[VENUE=]URL", "Override an exchange's endpoint. Repeatable.")
    ] = None
    rest_url: Annotated[
        list[str] | None,
        feed_option("[VENUE=]URL", "Override an exchange's REST endpoint. Repeatable."),
    ] = None
    backfill: Annotated[bool, feed_option(None, "Fetch an exchange's missed trades.")] = True
    market: Annotated[
        str | None, feed_option("NAME", "Binance: spot or futures. Bybit: spot, linear or inverse.")
    ] = None
    quotes: Annotated[
        bool, feed_option(None, "Use the exchange's mid price instead of its trades.")
    ] = False
    clock: Annotated[
        str | None, feed_option("NAME", "Event time: the exchange's timestamp, or receipt.")
    ] = None
    subscribe: Annotated[
        list[str] | None,
        feed_option("MESSAGE", "Message to send on each websocket connection. Repeatable."),
    ] = None
    reconnect: Annotated[bool, feed_option(None, "Reconnect when a websocket closes.")] = True
    topic: Annotated[
        list[str] | None,
        feed_option("FILTER", "MQTT topic filter. Default: the symbols. Repeatable."),
    ] = None
    client_id: Annotated[
        str | None,
        feed_option("ID", "MQTT client ID, for a session that persists across restarts."),
    ] = None
    password: Annotated[
        str | None,
        feed_option("SECRET", "Password of the user in the MQTT URL.", envvar="STREAMTS_PASSWORD"),
    ] = None


@dataclass(frozen=True)
class ReadFlags:
    """The field names match the parameters of `File`, so that its errors can name the flags."""

    time: Annotated[
        list[str] | None,
        read_option("NAME", "Timestamp column or JSON path. Repeat to join columns."),
    ] = None
    key: Annotated[
        list[str] | None,
        read_option("NAME", "Symbol column or JSON path. Repeat for several label columns."),
    ] = None
    no_key: Annotated[bool, read_option(None, "The file has no symbol column.", "--no-key")] = False
    value: Annotated[
        list[str] | None,
        read_option("NAME", "Value column or JSON path. Repeat for several series."),
    ] = None
    unit: Annotated[
        str | None, read_option("NAME", "Unit of numeric timestamps: s, ms, us, ns or excel.")
    ] = None
    tz: Annotated[
        str | None, read_option("ZONE", "Time zone of naive timestamps and of day boundaries.")
    ] = None
    fold: Annotated[
        str | None, read_option("WHICH", "Resolve ambiguous local times: earlier or later.")
    ] = None
    date_order: Annotated[str | None, read_option("ORDER", "dmy, mdy or ymd.")] = None
    time_format: Annotated[str | None, read_option("FORMAT", "A strptime format.")] = None
    decimal: Annotated[str | None, read_option("MARK", "Decimal separator: . or ,")] = None
    separator: Annotated[str | None, read_option("CHAR", r"Field delimiter. \t is a tab.")] = None
    sheet: Annotated[str | None, read_option("NAME", "Sheet of a workbook, or file in a zip.")] = (
        None
    )
    lines: Annotated[str | None, read_option("RANGE", "Lines to read, such as 5-90 or 5-.")] = None
    encoding: Annotated[str, read_option("NAME", "Text encoding.")] = "utf-8"
    skip_bad: Annotated[bool, read_option(None, "Skip and count malformed rows.")] = False

    def to_file_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for `File`."""
        arguments = {name: unwrap_singleton(value) for name, value in vars(self).items()}
        if self.separator == r"\t":  # a literal tab is hard to type in a shell
            arguments["separator"] = "\t"
        return arguments | {"key": False} if arguments.pop("no_key") else arguments


def unwrap_singleton(values: Any) -> Any:
    """Return the only element of a one-element list, and any other `values` unchanged."""
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def parse_span(text: str | None) -> Any:
    """Convert `text` to a bar count if it is an integer. Return a duration or None unchanged."""
    return int(text) if text and text.isdecimal() else text


DashboardFlag = Annotated[bool, output_option(None, "Serve a live dashboard on loopback.")]
DashboardPort = Annotated[
    int, output_option("NUMBER", "Dashboard port. 0 selects a free one.", min=0, max=65535)
]


@dataclass(frozen=True)
class ServiceOptions:
    output: Annotated[
        list[Path] | None,
        output_option("PATH", "Write rows to .arrows, .csv, .jsonl or .parquet.", "--output", "-o"),
    ] = None
    json: Annotated[bool, output_option(None, FORCE_JSON_HELP)] = False
    quiet: Annotated[
        bool, output_option(None, "Print nothing on stdout.", "--quiet/--no-quiet", "-q")
    ] = False
    record: Annotated[Path | None, output_option("DIRECTORY", "Record the raw ticks.")] = None
    record_max_age: Annotated[
        str | None, output_option("DURATION", "Delete recorded ticks that are older than this.")
    ] = None
    record_max_size: Annotated[
        str | None, output_option("SIZE", "Delete the oldest recorded ticks above this, as 10GB.")
    ] = None
    checkpoint: Annotated[
        Path | None, output_option("DIRECTORY", "Save the state, and resume from it.")
    ] = None
    warm_up_timeout: Annotated[
        str, output_option("DURATION", "Time limit for warming changed nodes from the recording.")
    ] = "10s"
    history: Annotated[
        list[str] | None,
        output_option(
            "[SYMBOL=]PATH",
            "Warm up on a file, a recording, or a duration of an exchange's trades. Repeatable.",
        ),
    ] = None
    webhook: Annotated[
        str | None, output_option("URL", "Post alerts to this URL.", envvar="STREAMTS_WEBHOOK")
    ] = None
    webhook_format: Annotated[str, output_option("NAME", "plain, slack or alertmanager.")] = "plain"
    metrics: Annotated[
        int | None,
        output_option("NUMBER", "Serve Prometheus metrics on this port.", min=0, max=65535),
    ] = None
    metrics_host: Annotated[str, output_option("ADDRESS", "Bind address for metrics.")] = (
        "127.0.0.1"
    )
    dashboard: DashboardFlag = False
    port: DashboardPort = 8050


@dataclass(frozen=True)
class ReportOptions:
    output: Annotated[
        Path | None, general_option("PATH", "Output file. Default: report.html.", "--output", "-o")
    ] = None
    json: Annotated[bool, general_option(None, "Print the statistics as JSON.", "--json")] = False
    last: Annotated[int | None, general_option("NUMBER", "Use only the last NUMBER rows.")] = None
    every: Annotated[
        str | None, general_option("DURATION", "Bar length. Default: inferred from the ticks.")
    ] = None
    offset: Annotated[str | None, general_option("DURATION", OFFSET_HELP)] = None
    calendar: Annotated[str | None, general_option("NAME", CALENDAR_HELP)] = None
    max_lag: Annotated[str | None, general_option("SPAN", MAX_LAG_HELP)] = None
    differences: Annotated[bool, general_option(None, DIFFERENCES_HELP, "--differences")] = False
    keep_outliers: Annotated[
        bool, general_option(None, "Keep outliers and splits in the statistics.", "--keep-outliers")
    ] = False


@dataclass(frozen=True)
class SearchOptions:
    top: Annotated[int, general_option("NUMBER", "Number of matches.", "--top", "-k", min=1)] = 10
    band: Annotated[
        int | None,
        general_option("NUMBER", "Warping radius. Default: 10% of the query length.", min=0),
    ] = None
    max_cost: Annotated[
        float | None, general_option("NUMBER", "Omit matches whose cost exceeds this value.", min=0)
    ] = None
    raw: Annotated[bool, general_option(None, "Disable z-normalization.", "--raw")] = False
    json: Annotated[bool, general_option(None, FORCE_JSON_HELP, "--json")] = False
    query_value: Annotated[str | None, read_option("NAME", "Value column of the query.")] = None
