"""One group's first assignment: each kind of prompt is searched, and the codes are joined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from sklearn.cluster import KMeans
from torch import Tensor

from unbraid.clustering.choice import Clusters, by_frequency, find_clusters
from unbraid.clustering.kinds import joined, kinds_of
from unbraid.clustering.responses import Responses
from unbraid.seeds import stable_seed
from unbraid.tables import Row

if TYPE_CHECKING:
    from unbraid.config.schema import Assign


@dataclass(frozen=True)
class Assignment:
    head: Tensor  # a code for each row
    kmeans: Tensor  # the rival's
    kinds: list[Clusters]


def assign_group(
    rows: Sequence[Row], features: Mapping[str, Tensor], settings: Assign, seed: int
) -> Assignment:
    """`rows` are the group's in the feature index."""
    parts = [features[name] for name in ("states", "gains", "profile")]
    states = _responses(rows, features["states"])
    whole, kinds = states.with_features(torch.cat(parts, dim=1)), kinds_of(states)
    found = [
        find_clusters(
            whole.rows(kinds == kind),
            [part.shape[1] for part in parts],
            settings["most_codes"],
            settings["restarts"],
            stable_seed(seed, rows[0]["group"], kind),
            features["early"][kinds == kind] if "early" in features else None,
        )
        for kind in kinds.unique().tolist()
    ]
    head = _together([each.codes for each in found], states, kinds)
    rivals = [_k_means(each, settings["restarts"], seed) for each in found]
    return Assignment(head, _together(rivals, states, kinds), found)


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
