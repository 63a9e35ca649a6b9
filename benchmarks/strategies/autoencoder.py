"""A peer: the top-k sparse autoencoder of the `hypothesaes` package, on sentence embeddings."""

from collections.abc import Iterator
from math import ceil
from pathlib import Path

import numpy as np
import torch
from hypothesaes import train_sae

from .embeddings import plain_and_centred
from .labelled import Task
from .rules import under_each_rule
from .scorer import BUDGET

ACTIVE_UNITS = (2, 4)
# The package counts epochs, and its defaults stop short of convergence on a small table.
STEPS, BATCH, LEARNING_RATE = 1000, 256, 3e-3


def variants(task: Task, seed: int, cache: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the marks of each kind of embedding, number of active units and rule."""
    for kind, vectors in plain_and_centred(task, cache).items():
        for active in ACTIVE_UNITS:
            torch.manual_seed(seed)
            model = train_sae(
                vectors,
                M=BUDGET,
                K=active,
                batch_size=BATCH,
                learning_rate=LEARNING_RATE,
                n_epochs=ceil(STEPS / ceil(len(vectors) / BATCH)),
                show_progress=False,
            )
            activations = model.get_activations(vectors, show_progress=False)
            yield from under_each_rule(f"{kind}; {active} active", activations)
