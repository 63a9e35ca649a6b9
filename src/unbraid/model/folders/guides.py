"""A guided factorization's folder.

unbraid.json        format version, settings, each group's axes, and each axis's strength
base/               the base model, unless it is pinned
head.safetensors    the head, with its tally
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import PreTrainedTokenizerBase

from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.factorization import Factorization
from unbraid.model.folders.factorizations import load_factorization, read_weights
from unbraid.model.guiding.axis_values import AxisValues
from unbraid.model.guiding.guided import Guided
from unbraid.model.guiding.head import Head
from unbraid.model.guiding.tally import Tally
from unbraid.model.latents.registry import LATENTS
from unbraid.storage.tables import read_manifest

HEAD_FILE = "head.safetensors"


def head_sizes(sizes: Mapping[str, Sequence[int]]) -> list[int]:
    """List the sizes of the head's axes: every group's axes, and last one that tells the group."""
    return [*(size for own in sizes.values() for size in own), len(sizes)]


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
    tally = Tally(*(stored[f"tally.{name}"] for name in ("keys", "weights", "biases", "is_rate")))
    widths = (stored[f"{name}.weight"].shape[1] for name in ("of_state", "of_embedding"))
    head = Head(tally, head_sizes(manifest["codes"]), stored["tokens"], *widths)
    head.load_state_dict(stored)
    latent = AxisValues(manifest["codes"], manifest["leading"])
    latent.read_manifest(manifest)
    strengths = torch.tensor(manifest["strengths"], dtype=torch.float32, device=base.device)
    return Guided(base, head.requires_grad_(False).to(base.device), strengths, latent), tokenizer
