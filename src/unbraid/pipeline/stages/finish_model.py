"""Make a model's folder for users, by adding its codes' names or the report's centres.

This is a stage of its own so that renaming does not mean training again.
"""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from unbraid.axes.axes import Axes
from unbraid.model.folders.base_folders import link_or_copy
from unbraid.model.folders.readers import save_readers
from unbraid.pipeline.axis_numbers import number_of_flat_axis
from unbraid.pipeline.model_names import model_names
from unbraid.storage.tables import (
    among,
    read_manifest,
    read_rows,
    read_settings,
    read_table,
    write_manifest,
)

logger = logging.getLogger(__name__)
KEPT_FACTS = ["seed", "pin", "codes", "prefill", "stop", "template", "max_new_tokens"]
KEPT_FACTS += ["leading", "strengths"]  # only a guide has these


def run(
    factorization: Path,
    found: Path | None,
    searched: Path | None,
    named_codes: Path | None,
    labels: Path | None,
    best: Path | None,
    generations: Path | None,
    out: Path,
    *,
    names: dict[str, Any],
    memo: str,
) -> None:
    """With `labels`, the codes in `named_codes` are the supervised ceiling's.

    The run's axes come as `found` if the model has some of them, and else as `searched`.
    """
    manifest = read_manifest(factorization, "factorization")
    facts = {key: manifest[key] for key in KEPT_FACTS if key in manifest}
    if labels and named_codes:
        facts["names"] = _names_from_labels(named_codes, labels)
    elif named_codes:
        known = model_names(found, named_codes, names, memo)
        facts["axes"] = known.axes
        if "leading" not in manifest:  # a guide derives its codes' names from its axes
            facts["names"] = known.codes
    if found and named_codes:
        facts["readers"] = read_settings(named_codes, "assignments")
    if searched:
        facts["flat_axis"] = {e: number_of_flat_axis(searched, e) for e in manifest["codes"]}
    if best:
        facts["best"] = json.loads(best.read_text())
    if generations:
        columns, is_centre = ["kind", "group", "draw", "z"], among("kind", ["centre"])
        facts["centres"] = {}
        for row in read_table(generations, "generations", columns, is_centre).to_pylist():
            centres = facts["centres"].setdefault(row["group"], [])
            if row["draw"] == len(centres):
                centres.append(row["z"])
    not_ours = shutil.ignore_patterns(".snakemake_timestamp")
    shutil.copytree(factorization, out, copy_function=link_or_copy, ignore=not_ours)
    (out / "unbraid.json").unlink()  # a link, which must not be written through
    write_manifest(out, "factorization", manifest["settings"], **facts)
    if found and named_codes:
        save_readers(Axes.load(found), out)
    if "leading" in manifest:
        logger.info("The model is ready for `unbraid generate`. What follows only evaluates it.")


def _names_from_labels(assignments: Path, labels: Path) -> dict[str, list[str]]:
    label_of = {row["sample_id"]: row["label"] for row in read_rows(labels, "labels")}
    names: dict[str, dict[int, str]] = {}
    for row in read_rows(assignments, "assignments"):
        names.setdefault(row["group"], {})[row["code"]] = label_of[row["sample_id"]][0]
    return {group: [own[code] for code in sorted(own)] for group, own in names.items()}
