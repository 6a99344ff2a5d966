import pytest

from streamts.connectors.files import external_sort
from streamts.connectors.files.formats import byte_stream, detection


@pytest.fixture
def write_file(tmp_path):
    """A function that writes `text` without newline translation, and returns the path."""

    def write_file(text, name="prices.csv"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write_file


@pytest.fixture
def small_blocks(monkeypatch):
    """Limits so small that a few hundred rows span many blocks and are sorted on disk."""
    monkeypatch.setattr(byte_stream, "CHUNK_LENGTH", 1000)
    monkeypatch.setattr(external_sort, "SPILL_THRESHOLD_BYTES", 2000)
    for module in detection, external_sort:
        monkeypatch.setattr(module, "BLOCK_ROWS", 64)
