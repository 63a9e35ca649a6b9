"""The whole of `unbraid discover`, for a table of responses without a model."""

import os
from pathlib import Path

from unbraid.library.discovering import Options, Workspace, discover_axes
from unbraid.settings.schema import Config
from unbraid.storage.atomic import transaction


def run(file: Path, *, config: Config, folder: str) -> None:
    """Search afresh if the table has changed, except in a comparison, whose table may grow."""
    options = Options(workers=int(os.environ.get("OMP_NUM_THREADS", "1")))
    newer_than_axes = [] if config["compare"]["by"] else [file]
    with transaction(Path(folder)) as staging:
        space = Workspace(Path(folder), staging, keeps_axes=True, data=newer_than_axes)
        discover_axes(file, config, options, space).write(staging)
