"""A trained factorization as users get it: with its codes' names, or the report's centres.

It is a step of its own so that a new name does not mean training again.
"""

import json
import shutil
from pathlib import Path

from unbraid.model.folders.base_folders import link_or_copy
from unbraid.storage.tables import Row, among, read_manifest, read_table, write_manifest


def run(
    factorization: Path,
    names: Path | None,
    axes: Path | None,
    best: Path | None,
    generations: Path | None,
    out: Path,
) -> None:
    not_ours = shutil.ignore_patterns(".snakemake_timestamp")
    shutil.copytree(factorization, out, copy_function=link_or_copy, ignore=not_ours)
    (out / "unbraid.json").unlink()  # a link, which must not be written through
    manifest = read_manifest(factorization, "factorization")
    facts: Row = {
        key: manifest[key] for key in ("seed", "pin", "codes", "prefill", "stop", "template")
    }
    if names:
        facts["names"] = json.loads(names.read_text())
    if axes:
        facts |= json.loads(axes.read_text())
    if best:
        facts["best"] = json.loads(best.read_text())
    if generations:
        columns, is_centre = ["kind", "group", "draw", "z"], among("kind", ["centre"])
        facts["centres"] = {}
        for row in read_table(generations, "generations", columns, is_centre).to_pylist():
            centres = facts["centres"].setdefault(row["group"], [])
            if row["draw"] == len(centres):
                centres.append(row["z"])
    write_manifest(out, "factorization", manifest["settings"], **facts)
