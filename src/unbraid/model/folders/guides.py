"""A guided factorization's folder.

unbraid.json        format version, settings, each group's axes, and each axis's strength
base/               the base model, unless it is pinned
head.safetensors    the head, with its tally
readers.json        the axes' readers, which check responses
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from unbraid.model.backbone.loading import Loading, embedding_table, load_base
from unbraid.model.factorization import Factorization
from unbraid.model.folders.factorizations import load_factorization, read_weights
from unbraid.model.guiding.axis_values import AxisValues
from unbraid.model.guiding.fitting import TokenVectors
from unbraid.model.guiding.guided import Guided
from unbraid.model.guiding.head import HEAD_FILE, Head, head_sizes
from unbraid.model.latents.registry import LATENTS
from unbraid.storage.tables import read_manifest


def save_head(head: Head, folder: Path) -> None:
    weights = {name: each.contiguous() for name, each in head.state_dict().items()}
    save_file(weights, folder / HEAD_FILE)


def load_model(
    folder: Path, loading: Loading, base_folder: Path
) -> tuple[Factorization | Guided, PreTrainedTokenizerBase]:
    """Load a model's folder of either kind: with a trained adapter, or with a guide's head."""
    manifest = read_manifest(folder, "factorization")
    if not LATENTS[manifest["settings"]["latent"]].is_guided:
        return load_factorization(folder, loading, base_folder)
    base, tokenizer = load_base(base_folder, loading)
    stored = read_weights(folder, HEAD_FILE)
    is_earlier = "token_vectors" not in stored
    weights = _migrated(stored, embedding_table(base)) if is_earlier else stored
    head = Head.of_weights(weights, head_sizes(manifest["codes"]))
    head.reads_hidden_states = is_earlier
    latent = AxisValues(manifest["codes"], manifest["leading"])
    latent.read_manifest(manifest)
    strengths = torch.tensor(manifest["strengths"], dtype=torch.float32)
    return Guided(base, latent, head.to(base.device), strengths), tokenizer


def _migrated(stored: dict[str, Tensor], embeddings: Tensor) -> dict[str, Tensor]:
    """Convert a head of release 0.5, which standardised its states and embedded its own tokens."""
    vectors = TokenVectors(stored["tokens"], embeddings.shape[1])
    vectors.load_state_dict({name: stored.pop(name) for name in vectors.state_dict()})
    weight = stored["of_state.weight"] / stored.pop("scale")
    bias = stored["of_state.bias"] - weight @ stored.pop("mean")
    table = vectors.to(embeddings.device).table(embeddings).cpu()
    return stored | {"of_state.weight": weight, "of_state.bias": bias, "token_vectors": table}
