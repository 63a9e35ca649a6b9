"""Open what `Model` works with: a fitted model's folder, or a run's base model and axes."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import axes_of_codes
from unbraid.axes.defined import Definition, functions_in
from unbraid.defaults import MAX_NEW_TOKENS
from unbraid.errors import UserError
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.factorization import Factorization
from unbraid.model.folders.factorizations import base_of
from unbraid.model.folders.guides import load_model
from unbraid.model.folders.readers import READERS_FILE
from unbraid.model.guiding.axis_values import AxisValues
from unbraid.model.guiding.guided import Unguided
from unbraid.model.samples import NO_FRAMING, cap_of, framing_in, framing_of
from unbraid.model.steering.readers import Readers
from unbraid.storage.tables import Row, read_manifest


class Opened(NamedTuple):
    model: Factorization | Unguided
    tokenizer: PreTrainedTokenizerBase
    readers: Readers | None  # None if the strategies are not axes, or release 0.5 wrote the folder
    base_folder: Path
    folder: Path | None  # the fitted model's
    framing: Row
    cap: int  # the default of max_new_tokens


def open_fitted(folder: Path, loading: Loading, define: Mapping[str, Definition]) -> Opened:
    manifest, base, readers = read_manifest(folder, "factorization"), base_of(folder), None
    model, tokenizer = load_model(folder, loading, base)
    if "readers" in manifest:
        fitted = Axes.load(folder / READERS_FILE).with_functions(functions_in(define))
        axes = axes_of_codes(fitted, manifest["readers"], with_others=True)
        readers = Readers(fitted, {group: axes[group] for group in model.latent.codes}, model.base)
    cap = max(MAX_NEW_TOKENS, manifest.get("max_new_tokens", 0))
    return Opened(model, tokenizer, readers, base, folder, framing_in(manifest), cap)


def open_exact(run: Path, loading: Loading, define: Mapping[str, Definition]) -> Opened:
    fitted = Axes.of_folder(run).with_functions(functions_in(define))
    if not (run / "base").is_dir():
        raise UserError(f"{run} has no model to draw from. Run it again with --model.")
    axes = {name: group.axes for name, group in fitted.groups.items() if group.axes}
    if not axes:
        raise UserError(f"No axis was found in {run}. Its report says what to try.")
    sizes = {group: [len(axis.values) for axis in own] for group, own in axes.items()}
    latent = AxisValues(sizes, {group: len(own) for group, own in axes.items()})
    latent.read_manifest({"axes": {group: fitted.as_named()[group] for group in axes}})
    framing, cap = NO_FRAMING, MAX_NEW_TOKENS
    if (samples := run / "samples.parquet").exists():
        framing, cap = framing_of(samples), max(cap, cap_of(samples))
    base, tokenizer = load_base(run / "base", loading)
    readers = Readers(fitted, axes, base)
    return Opened(Unguided(base, latent), tokenizer, readers, run / "base", None, framing, cap)
