"""Assign a first code to each training sample, without labels."""

import logging
from functools import partial
from pathlib import Path

from unbraid.model.partition.assignment import GroupSearch
from unbraid.progress import track
from unbraid.settings.schema import Assign
from unbraid.storage.scratch import once
from unbraid.storage.tables import read_rows, read_table, write_parts, write_table

logger = logging.getLogger(__name__)


def run(
    features: Path,
    feature_index: Path,
    head: Path,
    clusters: Path,
    scratch: Path,
    *,
    assign: Assign,
    seed: int,
) -> None:
    index = read_rows(feature_index, "feature_index")

    def search(group: str, out: Path) -> None:
        found = GroupSearch(features, index, group, assign, seed)
        tried = [
            candidate.columns()
            | {"seed": seed, "group": group, "topic": topic, "chosen": candidate is each.chosen}
            for topic, each in enumerate(found.by_topic)
            for candidate in each.candidates
        ]
        logger.debug("tried: %s", tried)
        assigned = found.by_head()
        if last := max(row["code"] for row in assigned):
            topics = f", in {len(found.by_topic)} topics" if len(found.by_topic) > 1 else ""
            logger.info("%s: %d codes%s", group, last + 1, topics)
        else:
            logger.warning("%s: nothing stable was found, so it gets one code.", group)
        write_table(out / "assignments", "assignments", assigned, {})
        write_table(out / "clusters", "clusters", tried, {})

    groups = track(sorted({row["group"] for row in index}), "assigning")
    folders = [once(scratch / str(n), partial(search, group)) for n, group in enumerate(groups)]
    for name, path in {"assignments": head, "clusters": clusters}.items():
        parts = (read_table(folder / name, name) for folder in folders)
        write_parts(path, name, parts, {"assign": assign, "seed": seed})
