"""A named model or a folder, as it is."""

import shutil
from pathlib import Path

import torch

from unbraid.model.base import link_or_copy, load_base, locate, place_model
from unbraid.tables import write_manifest


def run(out: Path, *, model: str, revision: str | None) -> None:
    source, pin = locate(model, revision)
    load_base(source, torch.device("cpu"))  # refuses what later stages could not load
    # A user's folder is copied, so that a later edit of it cannot change this experiment.
    place_model(source, out, link_or_copy if pin else shutil.copyfile)
    write_manifest(out, "base", {"model": model, "revision": revision}, pin=pin)
