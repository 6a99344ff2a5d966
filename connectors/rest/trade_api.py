"""The declaration of an exchange's REST endpoint for past trades."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any, NamedTuple

from streamts.connectors.rate_limiter import RateLimit
from streamts.errors import StreamtsError

type Request = tuple[str, dict[str, Any]]
"""A path and a query. A parameter whose value is None is omitted."""


class Trade(NamedTuple):
    id: int  # as on the websocket; the last one if it aggregates several
    time: int
    price: float
    size: float
    is_buy: bool  # whether the buyer was the aggressor
    id_count: int = 1
    cursor: int | None = None  # identifies it in the next request, if `id` does not
    is_tick: bool = True


class Paging(Enum):
    BACKWARD = auto()  # from an ID, or from the latest trade
    FORWARD = auto()  # from a time
    LATEST_ONLY = auto()  # one page, whose IDs have no order


class ErrorKind(Enum):
    RATE_LIMIT = auto()
    TRANSIENT = auto()
    PERMANENT = auto()


class FetchError(StreamtsError):
    """Trades cannot be fetched. The message contains no secret."""


class TradeAPI(ABC):
    url: str
    paging: Paging
    page_size = 1_000
    rate_limit: RateLimit
    """For all sources of a process. It leaves a part of the venue's limit to other clients."""
    is_stream_aggregated = False
    """Whether the websocket merges the fills of an order at one price, and this API does not."""

    @abstractmethod
    def build_request(self, symbol: str, bound: Trade | None) -> Request:
        """Return the request for the page next to `bound`, in the direction of `paging`."""

    @abstractmethod
    def parse_page(self, body: Any) -> list[Trade]:
        """Return the trades in the decoded `body`, oldest first."""

    def classify_error(self, body: Any) -> ErrorKind | None:
        """Return the kind of the error that `body` reports with HTTP 200, if it reports one."""
        return None
