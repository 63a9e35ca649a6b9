"""A first code for each training sample, without labels: by the head, and by k-means as a rival."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import safe_open
from torch import Tensor

from unbraid.clustering.assignment import assign_group
from unbraid.progress import track
from unbraid.running.scratch import once
from unbraid.tables import Row, read_rows, read_table, write_parts, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Assign

logger = logging.getLogger(__name__)


def run(
    features: Path,
    feature_index: Path,
    head: Path,
    kmeans: Path,
    clusters: Path,
    scratch: Path,
    *,
    assign: Assign,
    seed: int,
) -> None:
    rows = read_rows(feature_index, "feature_index")
    folders = []
    for number, group in enumerate(track(sorted({row["group"] for row in rows}), "assigning")):
        search = partial(_search, features, rows, group, assign, seed)
        folders.append(once(scratch / str(number), search))
    outputs = {"head": head, "kmeans": kmeans, "clusters": clusters}
    for name, path in outputs.items():
        content = "clusters" if name == "clusters" else "assignments"
        parts = (read_table(folder / name, content) for folder in folders)
        write_parts(path, content, parts, {"assign": assign, "seed": seed})


def _search(
    features: Path, rows: Sequence[Row], group: str, assign: Assign, seed: int, out: Path
) -> None:
    """One group's three tables. Its rows stand together."""
    places = [place for place, row in enumerate(rows) if row["group"] == group]
    span = slice(places[0], places[-1] + 1)
    with safe_open(features, "pt") as file:
        names = file.keys()
        tensors = {name: file.get_slice(name)[span] for name in names}
    found = assign_group(rows[span], tensors, assign, seed)
    tried = [
        asdict(candidate)
        | {"seed": seed, "group": group, "kind": kind, "chosen": candidate is each.chosen}
        for kind, each in enumerate(found.kinds)
        for candidate in each.candidates
    ]
    logger.debug("tried: %s", tried)
    if found.head.any():
        of_kinds = f", in {len(found.kinds)} kinds of prompt" if len(found.kinds) > 1 else ""
        logger.info("%s: %d codes%s", group, found.head.max() + 1, of_kinds)
    else:
        logger.warning("%s: nothing stable was found, so it gets one code.", group)
    for name, codes in {"head": found.head, "kmeans": found.kmeans}.items():
        write_table(out / name, "assignments", list(_assignments(rows[span], codes)), {})
    write_table(out / "clusters", "clusters", tried, {})


def _assignments(rows: Sequence[Row], codes: Tensor) -> Iterator[Row]:
    for row, code in zip(rows, codes.tolist(), strict=True):
        for sample_id in row["sample_ids"]:
            yield {"sample_id": sample_id, "group": row["group"], "code": code}
