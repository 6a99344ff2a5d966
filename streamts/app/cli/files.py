"""Opening and reading the files and recordings named on the command line."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from streamts.app.cli.options import ReadFlags
from streamts.app.cli.terminal import show_progress
from streamts.connectors.files import File
from streamts.connectors.files.errors import format_names
from streamts.connectors.files.formats.containers import get_file_stem, is_glob
from streamts.runtime.columns import encode_keys, filter_rows
from streamts.runtime.protocols import FiniteSource
from streamts.runtime.storage.recording import Recording

PROGRESS_BAR_MIN_BYTES = 4 << 20


def open_path(path: Path, read_options: ReadFlags, name: str | None = None) -> FiniteSource:
    if path.is_dir():
        with suppress(FileNotFoundError):  # the directory is not a recording
            return Recording(path)
    return File(path, name=name, **read_options.to_file_arguments())


def open_paths(paths: Sequence[Path], read_options: ReadFlags) -> list[FiniteSource]:
    """Open `paths`. A single-series file is named by its stem, or by its path if stems collide."""
    require_distinct(map(str, map(Path.resolve, paths)))
    stem_counts = Counter(map(get_file_stem, paths))
    return [
        open_path(path, read_options, str(path) if stem_counts[get_file_stem(path)] > 1 else None)
        for path in paths
    ]


def require_distinct(names: Iterable[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{duplicates[0]!r} is specified more than once")


def split_paths_and_symbols(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Split `arguments` into paths (the first one, and any that exist on disk) and symbols."""
    first, *others = arguments
    paths = [argument for argument in others if _is_input_path(Path(argument))]
    symbols = [argument for argument in others if argument not in paths]
    return [Path(first), *map(Path, paths)], symbols


def _is_input_path(path: Path) -> bool:
    """Return whether `path` is a file, a glob or a directory with files, and so not a symbol."""
    return any(path.iterdir()) if path.is_dir() else path.exists() or is_glob(path)


def read_batches(source: FiniteSource, shows_progress: bool = True) -> Generator[pa.RecordBatch]:
    if not (isinstance(source, File) and source.path):
        yield from source.batches()
        return
    is_large = not source.path.is_file() or source.path.stat().st_size > PROGRESS_BAR_MIN_BYTES
    with show_progress(source.name, shows_progress and is_large) as source.progress:
        yield from source.batches()
    source.progress = None


def read_batches_by_key(
    sources: Sequence[FiniteSource], symbols: Sequence[str], max_series: int
) -> Iterator[tuple[str, pa.RecordBatch]]:
    """Yield (key, batch) for each of `symbols`, or for every key if it is empty, oldest first."""
    seen_keys: dict[str, None] = {}
    sources_by_key: dict[str, FiniteSource] = {}
    for source in sources:
        is_empty = True
        for batch in filter(len, read_batches(source)):
            (keys, key_indices), is_empty = encode_keys(batch), False
            seen_keys |= dict.fromkeys(keys)
            for key_index, key in enumerate(keys):
                if symbols and key not in symbols:
                    continue
                if (first_source := sources_by_key.setdefault(key, source)) is not source:
                    raise ValueError(
                        f"{key!r} is in both {first_source.name} and {source.name}; "
                        "pass --no-key to name each series by its file"
                    )
                if len(sources_by_key) > max_series:
                    raise ValueError(
                        f"the input has over {max_series} series; "
                        "list the series to select after the files"
                    )
                yield key, filter_rows(batch, key_indices == key_index)
        if is_empty:
            raise ValueError(f"{source.name} has no ticks")
    for symbol in symbols:
        if symbol not in seen_keys:
            raise ValueError(
                f"{symbol!r} is neither a file nor one of the series {format_names([*seen_keys])}"
            )
