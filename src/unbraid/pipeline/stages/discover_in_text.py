"""The whole of `unbraid discover`, for a table of responses without a model."""

import os
from pathlib import Path

from unbraid.library.discovering import Options, Workspace, discover_axes
from unbraid.library.layout import RESPONSES
from unbraid.library.table_checks import Columns
from unbraid.reading.responses import ResponseTable
from unbraid.reading.stored_responses import store_responses
from unbraid.settings.schema import Config
from unbraid.storage.atomic import transaction


def run(file: Path, scratch: Path, *, config: Config, folder: str, searches_again: bool) -> None:
    options, out = Options(workers=int(os.environ.get("OMP_NUM_THREADS", "1"))), Path(folder)
    keeps_axes = not searches_again and _continues(file, config, out, scratch)
    with transaction(out) as staging:
        discover_axes(file, config, options, Workspace(out, staging, keeps_axes)).write(staging)


def _continues(file: Path, config: Config, out: Path, scratch: Path) -> bool:
    """Whether `file` still has all of the folder's responses or, in a comparison, some of them.

    Plain Snakemake keeps no copy of the file, so the responses themselves are compared.
    """
    if not len(before := Workspace(out).stored(RESPONSES, ["sample_id"])["sample_id"]):
        return False
    table = ResponseTable(file, *Columns.in_config(config), keeps_prompts=False)
    now = store_responses(table, None, scratch / RESPONSES).frame(["sample_id"])["sample_id"]
    is_kept = before.is_in(now.implode())
    return is_kept.any() if config["compare"]["by"] else is_kept.all()
