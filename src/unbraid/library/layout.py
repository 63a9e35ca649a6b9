"""The files in a folder of results, and the checks that keep a user's own files there safe."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from unbraid.errors import UserError
from unbraid.settings.editing import CONFIG
from unbraid.settings.validation import RESOLVED
from unbraid.settings.yaml_text import read_settings_file

# The files of a search. The workflow's rules use the same names.
RESPONSES, PROMPTS, VALUES = "responses.parquet", "prompts.parquet", "axes/values.parquet"
ASSIGNMENTS, SPANS, UNUSUAL = "assignments.parquet", "spans.parquet", "unusual.parquet"
VERDICTS, METRICS = "verdicts/base.parquet", "axis_metrics.parquet"
PAYOFF, BY_PROMPT = "payoff.parquet", "payoff_by_prompt.parquet"
REPORT, SUMMARY = "report.html", "axes/summary.txt"
AXES_PAGE = "axes.html"  # the page on the axes, in a run whose report is about trained models
EARLIER_AXES = "axes/earlier.json"  # a copy of the fitted axes, while Snakemake makes them again
RELEASE_RECORD = "made_with.json"

# Everything that a run may write at the top of its folder.
TABLES = ["prompts", "responses", "samples", "reference", "labels", "probes", "generations"]
TABLES += ["metrics", "dynamics", "axes", "assignments", "axis_metrics", "steering", "payoff"]
TABLES += ["payoff_by_prompt", "spans", "comparison", "changes", "trends", "score_split"]
TABLES += ["unusual"]
PARQUET = [f"{name}.parquet" for name in TABLES]
CSV = ["metrics.csv", "steering.csv", "payoff.csv", "axis_metrics.csv"]
PAGES = [REPORT, AXES_PAGE, "comparison.html"]
FOLDERS = ["base", "models", "figures", "jobs", "assignments", "inputs", "axes", "verdicts"]
FOLDERS += ["logs", "curves", "states"]
WRITTEN = [*PARQUET, *CSV, *PAGES, *FOLDERS, CONFIG, RELEASE_RECORD, RESOLVED]


def holds_a_run(out: Path) -> bool:
    """Whether `out` is a run's folder. Refuse a folder in which a user's file is in the way."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder.")
    is_ours = (out / CONFIG).is_file() and read_settings_file(out / CONFIG).get("out") == "."
    for file in (out / name for name in WRITTEN):
        if is_ours and file.is_file() and is_the_users(file):
            raise UserError(f"{file} is not unbraid's, and could be overwritten. Move it away.")
        if not is_ours and file.exists():
            raise UserError(
                f"{out} is not a folder of `unbraid run`, and {file.name} in it could be "
                "overwritten. Give --out a new folder."
            )
    return is_ours


def is_the_users(file: Path) -> bool:
    """Whether a table was written by someone else. A damaged table counts as unbraid's."""
    if file.name in CSV:
        with file.open("rb") as stream:
            header = stream.readline()
        return header.endswith(b"\n") and b",metric,value,low,high,n" not in header
    try:
        return file.name in PARQUET and b"unbraid" not in (pq.read_schema(file).metadata or {})
    except (OSError, pa.ArrowException):
        return False


def check_is_outside_results(out: Path) -> None:
    """Refuse to write into a subfolder that another folder of results keeps for itself."""
    for folder in (out := out.resolve(), *out.parents):
        if folder.name in FOLDERS and (folder.parent / RESOLVED).is_file():
            raise UserError(
                f"{folder} belongs to the results in {folder.parent}. Give another folder."
            )


@contextmanager
def naming_the_folder(out: Path) -> Iterator[None]:
    """Turn a failure to use the folder `out` into a message for the user."""
    try:
        yield
    except OSError as error:
        name = error.filename or out
        raise UserError(
            f"{name} cannot be used ({error.strerror}). Give another folder."
        ) from error
