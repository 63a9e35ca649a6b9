"""One adapter for each chosen strategy, in a folder with a model card."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor

from unbraid.errors import UserError
from unbraid.model.backbone.adapters import save_adapter, unwrap
from unbraid.model.engines.responder import Responder
from unbraid.model.engines.with_vllm import vllm_applies_whole
from unbraid.model.exporting.cards import Adapter, adapter_card, index_card
from unbraid.model.exporting.distillation import distilled, prompts_of_the_run
from unbraid.model.exporting.teachers import GuidedTeacher, TrainedTeacher
from unbraid.model.factorization import Factorization
from unbraid.model.folders.base_folders import place_model
from unbraid.model.folders.factorizations import base_of
from unbraid.model.guiding.guided import Guided
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import read_manifest


@dataclass(frozen=True)
class Export:
    model: Factorization | Guided
    responder: Responder
    folder: Path  # where the model is stored
    prompts: Sequence[list[int]] | None  # to distil on, in place of the run's
    steps: int

    def write(
        self, out: Path, strategies: Sequence[Any] | None, group: str | None
    ) -> dict[Path, float]:
        """Do the work of `Model.export`. On an error, nothing is left in `out`."""
        if isinstance(strategies, str | int | Mapping):
            strategies = [strategies]
        groups = [group] if group else self.model.latent.groups()
        if strategies and len(groups) > 1:
            raise UserError(f"Strategies belong to a group. Name it, from {groups}.")
        with torch.no_grad():
            points = {name: self.model.latent.fixed_points(name, strategies) for name in groups}
        try:
            if out.exists() and (out.is_file() or any(out.iterdir())):
                raise UserError(f"{out} is not an empty folder. Export to a new one.")
            with atomically(out.absolute()) as partial:
                adapters = self._write(partial, out.absolute(), points)
        except OSError as error:
            message = f"{out} cannot be written ({error.strerror}). Choose another."
            raise UserError(message) from error
        return {out / adapter.name: adapter.kl or 0.0 for adapter in adapters}

    def _write(
        self, out: Path, final: Path, points: Mapping[str, Sequence[tuple[Any, Tensor]]]
    ) -> list[Adapter]:
        """Write each group's strategies into `out`, which will be renamed to `final`."""
        model, manifest = self.model, read_manifest(self.folder, "factorization")
        end_tokens = self.responder.end_tokens(model.base)
        # peft's Auto classes look for the base model here, from whichever folder they run in.
        base = manifest["pin"] or {"name": str(final / "base"), "revision": None}
        adapters: list[Adapter] = []
        for group, strategies in points.items():
            for strategy, z in strategies:
                taken = [adapter.name for adapter in adapters]
                name = _folder_name(group if len(points) > 1 else "", strategy, taken)
                saved, result = self._save(out / name, base, group, z)
                adapter = Adapter(name, group, strategy, saved.active_peft_config.r, *result)
                card = adapter_card(adapter, manifest, end_tokens, vllm_applies_whole(saved))
                (out / name / "README.md").write_text(card, encoding="utf-8")
                adapters.append(adapter)
        if manifest["pin"] is None:
            place_model(base_of(self.folder), out / "base", shutil.copyfile)
        (out / "README.md").write_text(index_card(adapters), encoding="utf-8")
        return adapters

    def _save(
        self, out: Path, base: Mapping[str, Any], group: str, z: Tensor
    ) -> tuple[PeftModel, Sequence[float | None]]:
        """Save the adapter for one z. Return it, and the figures of any distillation."""
        model = self.model
        if isinstance(model, Factorization) and model.conditioner.is_an_adapter:
            (vector,) = model.condition(z[None]).vectors
            weights = model.conditioner.as_adapter(unwrap(model.generator), vector)
            save_adapter(model.generator, out, base, weights)
            return model.generator, ()
        prompts, max_new_tokens = prompts_of_the_run(self.folder, group, self.prompts)
        how = z, self.responder, max_new_tokens
        teacher = (
            GuidedTeacher(*how, model) if isinstance(model, Guided) else TrainedTeacher(*how, model)
        )
        student, *measured = distilled(teacher, prompts, self.steps)
        save_adapter(student, out, base)
        return student, measured


def _folder_name(group: str, strategy: Any, taken: Sequence[str]) -> str:
    """For example, {"approach": "equation"} gives approach-equation, and 2 gives strategy-2."""
    parts = chain(*strategy.items()) if isinstance(strategy, dict) else [strategy]
    words = dict.fromkeys(re.findall("[A-Za-z0-9]+", " ".join(map(str, [group, *parts]))))
    name = "-".join(words)[:60].lower()
    if not name or name.isdecimal() or name == "base":
        name = f"strategy-{name}".rstrip("-")
    return f"{name}.{len(taken)}" if name in taken else name
