"""One group's first assignment of responses to codes.

A group may mix *topics*, which are sets of plainly different prompts. One head would have to get
every topic right at once, which random restarts rarely achieve. So each topic is searched alone.
Codes that turn out alike in two topics are then joined, so splitting too finely does no harm.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from safetensors import safe_open
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph
from torch import Tensor
from torch.nn.functional import normalize

from unbraid.model.partition.choice import Clusters, by_frequency, find_clusters
from unbraid.model.partition.responses import Responses
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Assign
from unbraid.storage.tables import Row

MIN_COSINE_TO_JOIN = 0.7  # between the codes of two topics
MIN_PROMPTS, NEIGHBOURS = 50, 25


class GroupSearch:
    """Searches one group. `index` is the whole feature index, in which groups are contiguous."""

    def __init__(
        self, features: Path, index: Sequence[Row], group: str, settings: Assign, seed: int
    ) -> None:
        places = [place for place, row in enumerate(index) if row["group"] == group]
        span = slice(places[0], places[-1] + 1)
        with safe_open(features, "pt") as file:
            names = file.keys()
            tensors = {name: file.get_slice(name)[span] for name in names}
        self._rows, self._settings, self._seed = index[span], settings, seed
        self._states = _responses(self._rows, tensors["states"])
        self._topics = topics_of(self._states)
        self.by_topic = list(self._search(tensors, group))

    def by_head(self) -> list[Row]:
        """Return the head's codes, as rows of the assignments table."""
        return self._assignments([found.codes for found in self.by_topic])

    def by_k_means(self) -> list[Row]:
        """Return the baseline's codes: k-means on the head's features, with as many codes."""
        return self._assignments([self._k_means(found) for found in self.by_topic])

    def _search(self, features: Mapping[str, Tensor], group: str) -> Iterator[Clusters]:
        parts = [features[name] for name in ("states", "gains", "profile")]
        whole = self._states.with_features(torch.cat(parts, dim=1))
        for topic in self._topics.unique().tolist():
            yield find_clusters(
                whole.rows(self._topics == topic),
                [part.shape[1] for part in parts],
                self._settings,
                stable_seed(self._seed, group, topic),
                features["early"][self._topics == topic],
            )

    def _k_means(self, found: Clusters) -> Tensor:
        count, seen = int(found.codes.max()) + 1, found.seen
        search = KMeans(count, n_init=self._settings["restarts"], random_state=self._seed)
        codes = search.fit_predict(seen.features.numpy(), sample_weight=seen.shares.numpy())
        return by_frequency(torch.tensor(codes).long(), seen)

    def _assignments(self, by_topic: Sequence[Tensor]) -> list[Row]:
        codes = torch.zeros_like(self._topics)
        if any(of_topic.any() for of_topic in by_topic):
            together = joined(self._states, self._topics, by_topic, MIN_COSINE_TO_JOIN)
            codes = by_frequency(together, self._states)
        return [
            {"sample_id": sample_id, "group": row["group"], "code": code}
            for row, code in zip(self._rows, codes.tolist(), strict=True)
            for sample_id in row["sample_ids"]
        ]


def _responses(rows: Sequence[Row], features: Tensor) -> Responses:
    numbers: dict[str, int] = {}
    prompts = torch.tensor([numbers.setdefault(row["prompt_id"], len(numbers)) for row in rows])
    counts = torch.tensor([float(len(row["sample_ids"])) for row in rows])
    return Responses(features, prompts, counts / prompts.bincount(counts)[prompts])


def topics_of(responses: Responses) -> Tensor:
    """Number each row's topic: a connected component of the prompts' nearest-neighbour graph.

    Prompts in too small a component join the nearest topic.
    """
    means = responses.prompt_means(responses.features)
    if len(means) < 2 * MIN_PROMPTS:
        return torch.zeros_like(responses.prompts)
    _, labels = connected_components(kneighbors_graph(means.numpy(), NEIGHBOURS), directed=False)
    sets = torch.tensor(labels).long()
    is_large = sets.bincount()[sets] >= MIN_PROMPTS
    if not is_large.any():
        return torch.zeros_like(responses.prompts)
    nearest = torch.cdist(means[~is_large], means[is_large]).argmin(1)
    sets[~is_large] = sets[is_large][nearest]
    topics: Tensor = sets.unique(return_inverse=True)[1]
    return topics[responses.prompts]


def joined(
    responses: Responses, topics: Tensor, codes_by_topic: Sequence[Tensor], min_cosine: float
) -> Tensor:
    """Number all topics' codes as one set, joining those that move the features the same way."""
    residuals = responses.shares[:, None] * responses.residuals()
    known = residuals.new_zeros(0, residuals.shape[1])
    result = torch.zeros_like(topics)
    for topic, codes in enumerate(codes_by_topic):
        totals = residuals.new_zeros(int(codes.max()) + 1, residuals.shape[1])
        directions = normalize(totals.index_add(0, codes, residuals[topics == topic]))
        if len(directions) == 1:
            directions = torch.zeros_like(directions)  # a lone code moves nothing
        cosines = directions @ known.T
        numbers = torch.full((len(directions),), -1)
        for new, old in zip(*linear_sum_assignment(cosines.numpy(), maximize=True), strict=True):
            if cosines[new, old] >= min_cosine:
                numbers[new] = int(old)
        is_new = numbers < 0
        numbers[is_new] = len(known) + torch.arange(int(is_new.sum()))
        known = torch.cat([known, directions[is_new]])
        result[topics == topic] = numbers[codes]
    return result
