"""A first code for each training sample, without labels: by the head, and by k-means as a rival."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors import safe_open
from sklearn.cluster import KMeans
from torch import Tensor

from unbraid.clustering.choice import Clusters, by_frequency, find_clusters
from unbraid.clustering.kinds import joined, kinds_of
from unbraid.clustering.responses import Responses
from unbraid.progress import track
from unbraid.running.scratch import once
from unbraid.seeds import stable_seed
from unbraid.tables import Row, read_rows, read_table, write_parts, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Assign

logger = logging.getLogger(__name__)
FEATURES = ("states", "gains", "profile", "early")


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
        *parts, early = (file.get_slice(name)[span] for name in FEATURES)
    states = _responses(rows[span], parts[0])
    whole = states.with_features(torch.cat(parts, dim=1))
    kinds = kinds_of(states)
    found = [
        find_clusters(
            whole.rows(kinds == kind),
            [part.shape[1] for part in parts],
            assign["most_codes"],
            assign["restarts"],
            stable_seed(seed, group, kind),
            early[kinds == kind],
        )
        for kind in kinds.unique().tolist()
    ]
    tried = [
        asdict(candidate)
        | {"seed": seed, "group": group, "kind": kind, "chosen": candidate is each.chosen}
        for kind, each in enumerate(found)
        for candidate in each.candidates
    ]
    logger.debug("tried: %s", tried)
    codes = _together([each.codes for each in found], states, kinds)
    if codes.any():
        of_kinds = f", in {len(found)} kinds of prompt" if len(found) > 1 else ""
        logger.info("%s: %d codes%s", group, codes.max() + 1, of_kinds)
    else:
        logger.warning("%s: nothing stable was found, so it gets one code.", group)
    rivals = _together([_k_means(each, assign["restarts"], seed) for each in found], states, kinds)
    write_table(out / "head", "assignments", list(_assignments(rows[span], codes)), {})
    write_table(out / "kmeans", "assignments", list(_assignments(rows[span], rivals)), {})
    write_table(out / "clusters", "clusters", tried, {})


def _responses(rows: Sequence[Row], features: Tensor) -> Responses:
    numbers: dict[str, int] = {}
    prompts = torch.tensor([numbers.setdefault(row["prompt_id"], len(numbers)) for row in rows])
    counts = torch.tensor([float(len(row["sample_ids"])) for row in rows])
    return Responses(features, prompts, counts / prompts.bincount(counts)[prompts])


def _together(codes_by_kind: Sequence[Tensor], states: Responses, kinds: Tensor) -> Tensor:
    if not any(codes.any() for codes in codes_by_kind):
        return torch.zeros_like(kinds)
    return by_frequency(joined(states, kinds, codes_by_kind), states)


def _k_means(found: Clusters, restarts: int, seed: int) -> Tensor:
    """On the features that the head saw, with as many codes."""
    search = KMeans(int(found.codes.max()) + 1, n_init=restarts, random_state=seed)
    codes = search.fit_predict(found.seen.features.numpy(), sample_weight=found.seen.shares.numpy())
    return by_frequency(torch.tensor(codes).long(), found.seen)


def _assignments(rows: Sequence[Row], codes: Tensor) -> Iterator[Row]:
    for row, code in zip(rows, codes.tolist(), strict=True):
        for sample_id in row["sample_ids"]:
            yield {"sample_id": sample_id, "group": row["group"], "code": code}
