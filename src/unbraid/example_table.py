"""The small table of responses that comes with the package, for a first try."""

from pathlib import Path


def example() -> Path:
    """Return the path of the example table, which `unbraid example` also prints."""
    return Path(__file__).with_name("example.parquet")
