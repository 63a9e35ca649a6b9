"""Sentence embeddings for the peers that need them, computed once and kept on disk."""

import hashlib
import json
from pathlib import Path

import numpy as np

from .labelled import Task

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def plain_and_centred(task: Task, cache: Path) -> dict[str, np.ndarray]:
    """Return the items' embeddings as they are, and less the mean of their prompt's."""
    vectors = embed(task.items["own_text"].to_list(), cache)
    centred = less_prompt_means(vectors, task.items["prompt"].to_list())
    return {"embeddings": vectors, "centred embeddings": centred}


def embed(texts: list[str], cache: Path) -> np.ndarray:
    """Return a vector of length one for each text, of which the encoder reads 256 tokens."""
    digest = hashlib.sha256(json.dumps([ENCODER, texts]).encode()).hexdigest()
    file = cache / f"{digest[:16]}.npy"
    if not file.exists():
        from sentence_transformers import SentenceTransformer

        vectors = SentenceTransformer(ENCODER).encode(texts, batch_size=16)
        cache.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".unfinished.npy")
        np.save(unfinished, vectors)
        unfinished.replace(file)
    return np.load(file)


def less_prompt_means(vectors: np.ndarray, prompts: list[str]) -> np.ndarray:
    """Subtract from each vector the mean of its prompt's vectors, which is mostly the topic."""
    _, places, counts = np.unique(prompts, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), vectors.shape[1]), dtype=vectors.dtype)
    np.add.at(sums, places, vectors)
    return vectors - (sums / counts[:, None]).astype(vectors.dtype)[places]
