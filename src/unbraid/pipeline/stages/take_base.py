"""Take a hub model or a folder as the run's base model, without training it."""

import shutil
from pathlib import Path

from unbraid.model.backbone.loading import Loading, load_outline
from unbraid.model.folders.base_folders import link_or_copy, locate, place_model
from unbraid.storage.tables import write_manifest


def run(out: Path, *, model: str, revision: str | None, trust_remote_code: bool = False) -> None:
    source, pin = locate(model, revision)
    # Refuses what later stages could not load.
    load_outline(source, Loading(trust_remote_code=trust_remote_code))
    # A user's folder is copied, so that a later edit of it cannot change this experiment.
    place_model(source, out, link_or_copy if pin else shutil.copyfile)
    write_manifest(out, "base", {"model": model, "revision": revision}, pin=pin)
