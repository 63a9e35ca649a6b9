"""Finds the tables in a folder."""

import os
from pathlib import Path

from unbraid.errors import UserError

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".zst")
TABLE_SUFFIXES = (".jsonl", ".ndjson", ".parquet", ".csv", ".tsv", ".eval")
# Beside tables, tools keep their settings and summaries in these.
OTHER_SUFFIXES = (".json", ".txt")
# Beside SWE-agent's runs, even a table is only a list of their patches.
RUN_SUFFIXES = (".traj",)
SUMMARIES = ("aggregated_results.jsonl",)  # SkyRL's


def format_of(path: Path) -> str:
    """Return the file's suffix, in lower case and without that of any compression."""
    inner = path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path
    return inner.suffix.lower()


def files_in(path: Path) -> list[Path]:
    """Return the file itself, or every file below a folder except hidden files and results."""
    if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return [path]
    found: list[Path] = []
    for parent, folders, names in os.walk(path):
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and not Path(parent, name, ".snakemake/unbraid.launched").exists()
        ]
        found += (Path(parent, name) for name in names if name[0] != ".")
    return sorted(found)


def tables_among(files: list[Path], where: Path) -> list[Path]:
    """Return those of a folder's files that hold its rows."""
    for suffixes in (RUN_SUFFIXES, TABLE_SUFFIXES, *zip(OTHER_SUFFIXES, strict=True)):
        if tables := [
            file for file in files if format_of(file) in suffixes and file.name not in SUMMARIES
        ]:
            return tables
    known = ", ".join(TABLE_SUFFIXES + RUN_SUFFIXES + OTHER_SUFFIXES)
    raise UserError(f"{where} holds no table. Give a folder with files that end in {known}.")
