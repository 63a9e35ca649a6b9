"""A factorization's folder.

unbraid.json          format version, settings, and the hub model's pin where there is one
base/                 the base model, unless it is pinned
generator/            a peft adapter: the router's and the generator's
posterior/            a peft adapter, for a Gaussian latent
latent.safetensors    the heads, and the codes or the projection of z
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from peft import set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from unbraid.errors import UserError, first_line
from unbraid.model.backbone.adapters import ADAPTER_FILE, save_adapter
from unbraid.model.backbone.loading import PLAIN, Loading, load_base
from unbraid.model.factorization import Factorization
from unbraid.model.folders.base_folders import link_or_copy, locate, place_model
from unbraid.model.samples import NO_FRAMING
from unbraid.settings.schema import Training
from unbraid.storage.migration import current_weight_name
from unbraid.storage.tables import read_manifest, write_manifest

LATENT_FILE = "latent.safetensors"


def save_factorization(
    model: Factorization,
    folder: Path,
    base_folder: Path,
    settings: Training,
    seed: int,
    **facts: Any,
) -> None:
    """Write a model's folder. `facts` go into its manifest, such as its samples' stop strings."""
    folder.mkdir(parents=True, exist_ok=True)
    describe_folder(folder, base_folder, settings, seed, codes=model.latent.codes, **facts)
    save_weights(model, folder, read_manifest(base_folder, "base")["pin"])


def describe_folder(
    folder: Path, base_folder: Path, settings: Training, seed: int, **facts: Any
) -> None:
    """Write a model's manifest, and put the base model beside it unless that is pinned."""
    pin = read_manifest(base_folder, "base")["pin"]
    if pin is None:
        place_model(base_folder, folder / "base", link_or_copy)
    facts = NO_FRAMING | facts
    write_manifest(folder, "factorization", settings, seed=seed, pin=pin, **facts)


def base_of(folder: Path) -> Path:
    """Find the folder of a stored factorization's base model."""
    pin = read_manifest(folder, "factorization")["pin"]
    if pin is None:
        return folder / "base"
    # A model that is still inside its run can use the run's copy, and needs no hub or cache.
    runs_base = folder.resolve().parent.parent.parent / "base"
    with suppress(UserError):
        if read_manifest(runs_base, "base")["pin"] == pin and any(runs_base.glob("*.safetensors")):
            return runs_base
    return locate(**pin)[0]


def load_factorization(
    folder: Path, loading: Loading = PLAIN, base_folder: Path | None = None
) -> tuple[Factorization, PreTrainedTokenizerBase]:
    """Load a trained model. Giving its `base_folder` saves a look-up on the hub."""
    manifest = read_manifest(folder, "factorization")
    base, tokenizer = load_base(base_folder or base_of(folder), loading)
    model = Factorization(base, manifest["settings"], manifest["codes"])
    model.latent.read_manifest(manifest)
    load_weights(model, folder)
    return model, tokenizer


def save_weights(model: Factorization, folder: Path, pin: Mapping[str, str] | None = None) -> None:
    """Save only the weights that training changes. A snapshot holds nothing else."""
    for role, adapter in model.adapters().items():
        save_adapter(adapter, folder / role, pin)
    save_file(_latent_weights(model), folder / LATENT_FILE)


def load_weights(model: Factorization, folder: Path) -> None:
    for role, adapter in model.adapters().items():
        set_peft_model_state_dict(adapter, read_weights(folder, f"{role}/{ADAPTER_FILE}"))
    stored = {current_weight_name(key): w for key, w in read_weights(folder, LATENT_FILE).items()}
    for name, weight in _latent_weights(model).items():
        weight.data.copy_(stored[name])


def read_weights(folder: Path, name: str) -> dict[str, Tensor]:
    try:
        return load_file(folder / name)
    except (OSError, SafetensorError) as error:
        raise UserError(
            f"{folder} is incomplete ({first_line(error)}). Give its run's command again, "
            "or copy the whole folder again."
        ) from error


def _latent_weights(model: Factorization) -> dict[str, Tensor]:
    heads = {name: weight for name, (weight, _) in model.heads().items()}
    return dict(model.conditioner.named_buffers()) | heads
