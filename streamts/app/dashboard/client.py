"""The messages for one browser. static/types.d.ts describes their fields."""

import heapq
import time
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from streamts.app.dashboard.model import RunModel
from streamts.app.dashboard.throttle import Throttle
from streamts.durations import SECOND

MAX_SEARCH_RESULTS = 50
# The fraction of a core that all clients together may use for unrequested updates of each section.
CPU_FRACTIONS = {"market": 0.005, "alerts": 0.002, "series": 0.012}

# Most of the cost of a flush is per row, and postponing it would save none of that.
FLUSH_CPU_FRACTION, MAX_FLUSH_DELAY = 0.005, 0.4

type Message = dict[str, Any]
Seconds = Annotated[float, msgspec.Meta(ge=-9e9, le=9e9)]


class View(msgspec.Struct, frozen=True, rename="camel"):
    """What a browser requests: `start` to `end`, or else the last `span` seconds, or everything."""

    key: str | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    span: Annotated[float, msgspec.Meta(gt=0, le=9e9)] | None = None
    alert: str | None = None
    search: str = ""
    point_count: Annotated[int, msgspec.Meta(ge=10, le=2000)] = 600


class ClientSession:
    """Builds the messages for one client, from sections that each have a throttle.

    A section is sent at once if its part of the view has changed, and otherwise when it is due.
    """

    def __init__(self, model: RunModel, title: str) -> None:
        self._model, self._title = model, title
        self._throttles = {name: Throttle(fraction) for name, fraction in CPU_FRACTIONS.items()}
        self._throttles["flush"] = Throttle(FLUSH_CPU_FRACTION, max_delay=MAX_FLUSH_DELAY)
        self._sent_requests: dict[str, Any] = {}
        self._sent_versions: dict[str, Any] = {}

    def build_message(self, view: View, client_count: int) -> bytes:
        """Return the due sections as JSON, always with "clock" as a heartbeat. This may block."""
        model, has_ended = self._model, self._model.has_ended
        message: Message = {} if self._sent_requests else {"layout": self._build_layout()}

        def add_section(
            name: str, request: Any, version: Any, build: Callable[[], Message]
        ) -> None:
            """Call `build` at once for a new `request`, and for a new `version` when it is due."""
            throttle, request = self._throttles[name], (request, has_ended)
            is_outdated = self._sent_versions.get(name) != version and throttle.is_due
            if is_outdated or self._sent_requests.get(name) != request:
                self._sent_requests[name], self._sent_versions[name] = request, version
                with throttle.measure_cost(client_count):
                    for field, value in build().items():
                        message[field] = msgspec.Raw(msgspec.json.encode(value))

        add_section("flush", None, model.last_write_time, self._flush_rows)
        key = model.get_default_key() if view.key is None else view.key
        has_rows = key in model.rows.key_ids
        add_section("market", (key, has_rows), time.monotonic(), lambda: self._build_market(key))
        add_section("alerts", None, model.alerts.version, self._build_alerts)
        add_section(
            "series", (view, has_rows), model.version, lambda: self._build_series(view, key)
        )
        row_time = model.last_row_time
        message["clock"] = {
            "hasEnded": has_ended,
            "rowAge": model.row_age,
            "rowTime": None if row_time is None else row_time / SECOND,
        }
        return msgspec.json.encode(message)

    def _flush_rows(self) -> Message:
        self._model.flush()
        return {}

    def _build_layout(self) -> Message:
        model = self._model
        return {
            "title": self._title,
            "panels": model.panels,
            "isKeyed": model.rows.is_keyed,
            "barSeconds": model.market and model.market.bar_length / SECOND,
            "vectorLengths": model.rows.vector_lengths,
        }

    def _build_market(self, key: str) -> Message:
        model, health = self._model, self._model.read_health()
        pair = model.market.pairs.get(key, ()) if model.market else ()
        return {
            "health": health.convert_for_page([key, *pair]),
            "overview": model.build_overview(health),
            "latest": {"key": key, "values": model.rows.get_latest_values(key)},
        }

    def _build_alerts(self) -> Message:
        return {"alerts": [entry.convert_for_page() for entry in self._model.alerts.get_entries()]}

    def _build_series(self, view: View, key: str) -> Message:
        rows = self._model.rows
        keys = list(rows.key_ids)
        matches = _search_keys(keys, view.search)
        message: Message = {"keys": {"count": len(keys), "matches": matches}, "series": None}
        if key not in rows.key_ids or not (extent := rows.history.find_extent(rows.key_ids[key])):
            return message
        start, end = extent
        if view.start is not None and view.end is not None:
            start, end = sorted(round(seconds * SECOND) for seconds in (view.start, view.end))
        elif view.span is not None:
            start = max(end - round(view.span * SECOND), start)
        series = rows.read_series(key, start, end, view.point_count)
        message["series"] = series | {"key": key, "extent": [t / SECOND for t in extent]}
        message["evidence"] = view.alert and self._model.build_evidence(view.alert, key)
        return message


def _search_keys(keys: list[str], search: str) -> list[str]:
    """Return keys that contain every word of `search`, in any case. The shortest are first."""
    if not (words := search.casefold().split()):
        return sorted(keys[:MAX_SEARCH_RESULTS])
    matches = [key for key in keys if all(word in key.casefold() for word in words)]
    return heapq.nsmallest(MAX_SEARCH_RESULTS, matches, key=lambda key: (len(key), key))
