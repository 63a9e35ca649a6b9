"""The small table of responses that comes with the package, for a first try."""

from pathlib import Path


def example() -> Path:
    """Return the path of a small table to try, which `unbraid example` also prints.

    SmolLM2-135M-Instruct and SmolLM2-360M-Instruct each wrote four Python functions for each of 233
    tasks. `parses` says whether a function is valid Python.

    Example:
        >>> polars.read_parquet(unbraid.example()).columns
        ['prompt', 'response', 'model', 'parses', 'finished']
    """
    return Path(__file__).with_name("example.parquet")
