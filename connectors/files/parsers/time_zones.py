"""Time zone names, and conversion of local times to UTC with the errors of the file readers."""

import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import arrays
from streamts.connectors.files.errors import CellError
from streamts.graph.arrow.time_zones import NAIVE_TIME_TYPE, LocalTimeError, localize_times
from streamts.kernels.arrays import Ints


def is_zone_name(name: str) -> bool:
    """Return whether `name` is in the time zone database, or is a UTC offset."""
    try:
        pc.assume_timezone(pa.nulls(1, NAIVE_TIME_TYPE), name)
    except pa.ArrowException:
        return False
    return True


def convert_to_utc(
    local: Ints, zone: str, fold: str | None, must_exist: arrays.Mask | bool
) -> Ints:
    """Convert `local` times in `zone` to UTC. `fold` is the option of `File`."""
    try:
        return localize_times(local, zone, fold, must_exist)
    except LocalTimeError as error:
        remedy = ("fold", "earlier", "later") if error.is_repeated else ("tz",)
        raise CellError(error.row, error.problem, *remedy) from None
