"""Whether a run may write to a folder: it must overwrite nothing that it did not write itself."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from unbraid.errors import UserError
from unbraid.settings.editing import CONFIG
from unbraid.settings.yaml_text import read_settings_file

# What a run writes, and Snakemake would delete first.
RECORD = "made_with.json"
TABLES = ["prompts", "responses", "samples", "reference", "labels", "probes", "generations"]
TABLES += ["metrics", "dynamics", "axes", "assignments", "axis_metrics", "steering", "payoff"]
TABLES += ["payoff_by_prompt", "spans", "comparison", "changes", "trends", "score_split"]
PARQUET = [f"{name}.parquet" for name in TABLES]
CSV = ["metrics.csv", "steering.csv", "payoff.csv", "axis_metrics.csv"]
PAGES = ["report.html", "axes.html", "comparison.html"]
FOLDERS = ["base", "models", "figures", "jobs", "assignments", "inputs", "axes", "verdicts"]
FOLDERS += ["logs", "curves", "states", ".scratch"]
WRITTEN = [*PARQUET, *CSV, *PAGES, *FOLDERS, CONFIG, RECORD, "resolved_config.yaml"]


def holds_a_run(out: Path) -> bool:
    """Whether `out` is a run's folder. One with a file of the user's in the way is refused."""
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
    """Whether a file in a run's folder is not ours. A damaged one of ours is simply made again."""
    if file.name in CSV:
        with file.open("rb") as stream:
            header = stream.readline()
        return header.endswith(b"\n") and b",metric,value,low,high,n" not in header
    try:
        return file.name in PARQUET and b"unbraid" not in (pq.read_schema(file).metadata or {})
    except (OSError, pa.ArrowException):
        return False
