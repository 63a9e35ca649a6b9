"""A base model's files: finding them, placing them, and telling one model from another."""

import hashlib
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from unbraid.errors import UserError, first_line
from unbraid.storage.tables import read_settings

# Pickled weights are never fetched. Code is, but it runs only with trust_remote_code.
MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.py"]
UNUSED_FILES = ["*/*", "consolidated*"]  # Mistral publishes its weights in two layouts
BLOCKS_HASHED, BLOCK = 256, 4096


def locate(name: str, revision: str | None) -> tuple[Path, dict[str, str] | None]:
    """Find or download a model. Return its folder and, for a hub model, its name and commit."""
    if Path(name).is_dir():
        return Path(name), None
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    fetch = partial(
        snapshot_download,
        name,
        revision=revision,
        allow_patterns=MODEL_FILES,
        ignore_patterns=UNUSED_FILES,
    )
    try:
        folder = fetch()
    except GatedRepoError as error:
        raise UserError(
            f"{name} is gated. Accept its terms on its Hugging Face page, then run `hf auth login`."
        ) from error
    except Exception as error:  # the HTTP library's errors, such as a proxy's, are not OSErrors
        try:
            folder = fetch(local_files_only=True)
        except (OSError, ValueError):
            raise UserError(
                f"The model {name!r} is not a folder, and could not be fetched from Hugging Face "
                f"({first_line(error)}). Check base.model, base.revision, the network and "
                "any proxy."
            ) from error
    return Path(folder), {"name": name, "revision": Path(folder).name}


def link_or_copy(source: Path | str, target: Path | str) -> None:
    """Hard-link a file, or copy it if that fails. Only for files that nobody edits in place."""
    try:
        os.link(Path(source).resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def place_model(source: Path, target: Path, place: Callable[[Path, Path], object]) -> None:
    """Put a model's files in `target`, by calling `place` to link or copy each."""
    target.mkdir(parents=True, exist_ok=True)
    for pattern in MODEL_FILES:
        for file in source.glob(pattern):
            if file.name != "unbraid.json":
                place(file, target / file.name)


def identity(folder: Path) -> str:
    """Hash a model's tokenizer, its chat template, and blocks from all over its weights."""
    digest = hashlib.sha256()
    for pattern in ("tokenizer.*", "vocab.*", "merges.txt", "chat_template.*"):
        for file in sorted(folder.glob(pattern)):
            digest.update(file.read_bytes())
    for file in sorted(folder.glob("*.safetensors")):
        size = file.stat().st_size
        with file.open("rb") as stream:
            for start in range(0, size, max(BLOCK, size // BLOCKS_HASHED)):
                stream.seek(start)
                digest.update(stream.read(BLOCK))
    return digest.hexdigest()[:16]


def check_sampled_from(base: Path, samples: Path) -> None:
    """Refuse samples that were drawn from another model than `base`."""
    if read_settings(samples, "samples")["model"] not in (None, identity(base)):
        raise UserError(
            f"{samples} was sampled from another model or tokenizer than {base}. "
            "Move it away, and run again to sample afresh."
        )
