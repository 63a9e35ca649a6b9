"""A peer: the topics of the `bertopic` package, on sentence embeddings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
from bertopic import BERTopic
from sklearn.cluster import KMeans
from umap import UMAP

from .embeddings import plain_and_centred
from .labelled import Task
from .scorer import BUDGET

OUTLIER = -1


class Projection:
    """BERTopic's default UMAP with a seed, fitted once for all the variants that share it."""

    def __init__(self, vectors: np.ndarray, seed: int) -> None:
        umap = UMAP(n_components=5, min_dist=0.0, metric="cosine", random_state=seed, n_jobs=1)
        self.points = umap.fit_transform(vectors)

    def fit(self, vectors: np.ndarray, y: None = None) -> Self:
        """Do nothing, since these vectors were fitted at the start."""
        return self

    def transform(self, vectors: np.ndarray) -> np.ndarray:
        """Return the points of the vectors that were given at the start."""
        return self.points


def variants(task: Task, seed: int, cache: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the marks of each kind of embedding, under three recipes from BERTopic's guide."""
    texts = task.items["own_text"].to_list()
    for kind, vectors in plain_and_centred(task, cache).items():
        projection = Projection(vectors, seed)

        # `nr_topics` counts the outliers as a topic.
        model = BERTopic(umap_model=projection, nr_topics=BUDGET + 1)
        topics, _ = model.fit_transform(texts, vectors)
        if OUTLIER not in topics and len(set(topics)) > BUDGET:
            topics = model.reduce_topics(texts, nr_topics=BUDGET).topics_
        yield f"{kind}; HDBSCAN", _marks(topics)

        if OUTLIER in topics:
            topics = model.reduce_outliers(texts, topics, strategy="embeddings", embeddings=vectors)
        yield f"{kind}; HDBSCAN without outliers", _marks(topics)

        model = BERTopic(umap_model=projection, hdbscan_model=KMeans(BUDGET, random_state=seed))
        topics, _ = model.fit_transform(texts, vectors)
        yield f"{kind}; k-means", _marks(topics)


def _marks(topics: list[int]) -> np.ndarray:
    return np.equal.outer(topics, np.arange(BUDGET))
