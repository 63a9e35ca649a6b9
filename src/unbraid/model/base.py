"""The base model's folder: an ordinary Hugging Face model, and a manifest of its origin."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
# No pickled weights and no code.
MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("device is cuda, but torch finds no CUDA device. Set device to auto.")
    device = torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
    logger.debug("device: %s, threads: %d", device, torch.get_num_threads())
    return device


def locate(name: str, revision: str | None) -> tuple[Path, dict[str, str] | None]:
    """A model's folder on this machine and, for a hub model, the name and commit that pin it."""
    if Path(name).is_dir():
        return Path(name), None
    try:
        folder = snapshot_download(
            name, revision=revision, allow_patterns=MODEL_FILES, ignore_patterns=["*/*"]
        )
    except GatedRepoError as error:
        raise UserError(
            f"{name} is gated. Accept its terms on its Hugging Face page, then run `hf auth login`."
        ) from error
    except (OSError, ValueError) as error:
        raise UserError(
            f"The model {name!r} is not a folder, and could not be fetched from Hugging Face "
            f"({_first_line(error)}). Check base.model, base.revision and the network."
        ) from error
    return Path(folder), {"name": name, "revision": Path(folder).name}


def load_base(
    folder: Path, device: torch.device
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    try:
        model = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"{folder} does not load ({_first_line(error)}). The base must be a causal language "
            "model with safetensors weights and a tokenizer, and need no code of its own."
        ) from error
    return model.to(device).eval(), tokenizer


def link_or_copy(source: Path, target: Path) -> None:
    """Share the bytes where the file system can. Only for files that nobody edits in place."""
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def place_model(source: Path, target: Path, place: Callable[[Path, Path], object]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for pattern in MODEL_FILES:
        for file in source.glob(pattern):
            if file.name != "unbraid.json":
                place(file, target / file.name)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
