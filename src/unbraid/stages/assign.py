"""A first code for each training sample, without labels: by the head, and by k-means as a rival."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file
from sklearn.cluster import KMeans
from torch import Tensor

from unbraid.clustering.choice import Clusters, by_frequency, find_clusters
from unbraid.clustering.kinds import joined, kinds_of
from unbraid.clustering.responses import Responses
from unbraid.progress import track
from unbraid.seeds import stable_seed
from unbraid.tables import Row, read_rows, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Assign

logger = logging.getLogger(__name__)


def run(
    features: Path,
    index: Path,
    head: Path,
    kmeans: Path,
    clusters: Path,
    *,
    assign: Assign,
    seed: int,
) -> None:
    tensors, rows = load_file(features), read_rows(index, "feature_index")
    by_head: list[Row] = []
    by_kmeans: list[Row] = []
    tried: list[Row] = []
    for group in track(sorted({row["group"] for row in rows}), "assigning"):
        places = [place for place, row in enumerate(rows) if row["group"] == group]
        members = [rows[place] for place in places]
        parts = [tensors[name][places] for name in ("states", "gains", "profile")]
        states = _responses(members, parts[0])
        whole = states.with_features(torch.cat(parts, dim=1))
        kinds = kinds_of(states)
        found = [
            find_clusters(
                whole.rows(kinds == kind),
                [part.shape[1] for part in parts],
                assign["most_codes"],
                assign["restarts"],
                stable_seed(seed, group, kind),
            )
            for kind in kinds.unique().tolist()
        ]
        for kind, each in enumerate(found):
            for candidate in each.candidates:
                logger.debug("%s, kind %d: %s", group, kind, candidate)
                where = {"seed": seed, "group": group, "kind": kind}
                tried.append(asdict(candidate) | where | {"chosen": candidate.chosen})
        codes = _together([each.codes for each in found], states, kinds)
        if codes.any():
            of_kinds = f", in {len(found)} kinds of prompt" if len(found) > 1 else ""
            logger.info("%s: %d codes%s", group, codes.max() + 1, of_kinds)
        else:
            logger.warning("%s: nothing stable was found, so it gets one code.", group)
        by_head += _assignments(members, codes)
        rivals = [_k_means(each, assign["restarts"], seed) for each in found]
        by_kmeans += _assignments(members, _together(rivals, states, kinds))
    settings = {"assign": assign, "seed": seed}
    write_table(head, "assignments", by_head, settings)
    write_table(kmeans, "assignments", by_kmeans, settings)
    write_table(clusters, "clusters", tried, settings)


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
