"""Export one peft adapter for each chosen strategy, with a model card."""

import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, cast

import torch
from peft import PeftModel
from torch import Tensor

from unbraid.axes.strategies import fixed_values
from unbraid.defaults import MAX_NEW_TOKENS, UNGROUPED
from unbraid.errors import UserError
from unbraid.model.backbone.adapters import save_adapter, unwrap
from unbraid.model.engines.interface import Request
from unbraid.model.engines.with_vllm import vllm_applies_whole
from unbraid.model.exporting.cards import Adapter, adapter_card, index_card
from unbraid.model.exporting.distillation import GuidedTeacher, TrainedTeacher, distilled
from unbraid.model.exporting.effects import Effects, effects
from unbraid.model.factorization import Factorization
from unbraid.model.folders.base_folders import place_model
from unbraid.model.folders.factorizations import base_of
from unbraid.model.protocol import FactoredModel
from unbraid.model.samples import cap_of, prompts_by_group
from unbraid.model.steering.generator import CheckedGenerator
from unbraid.settings.declaring import defaults_of
from unbraid.settings.schema import Verifier
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import Row, read_manifest, read_rows, read_settings
from unbraid.user_functions import load_function

logger = logging.getLogger(__name__)
FEWEST_PROMPTS = 5


@dataclass(frozen=True)
class Export:
    generator: CheckedGenerator
    folder: Path  # where the model is stored
    prompts: Sequence[Row] | None  # to distil on, in place of the run's
    steps: int
    verifier: str | None = None  # FILE.py:FUNCTION

    @property
    def model(self) -> FactoredModel:
        return self.generator.model

    @property
    def _run(self) -> Path:
        """The folder of the model's run, if the model is still in it."""
        return self.folder.resolve().parent.parent.parent

    def write(
        self, out: Path, strategies: Sequence[Any] | None, group: str | None
    ) -> dict[Path, float]:
        """Do the work of `Model.export`. On an error, nothing is left in `out`."""
        if isinstance(strategies, str | int | Mapping):
            strategies = [strategies]
        groups = [group] if group else self.model.latent.groups()
        if strategies and len(groups) > 1:
            raise UserError(f"Strategies belong to a group. Name it, from {groups}.")
        if self.verifier:
            load_function(self.verifier, "verifier")  # refuses a wrong name before any distilling
        with torch.no_grad():
            points = {name: self.model.latent.export_points(name, strategies) for name in groups}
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
        end_tokens = self.generator.responder.end_tokens(model.base)
        # peft's Auto classes look for the base model here, from whichever folder they run in.
        base = manifest["pin"] or {"name": str(final / "base"), "revision": None}
        adapters: list[Adapter] = []
        for group, strategies in points.items():
            for strategy, z in strategies:
                taken = [adapter.name for adapter in adapters]
                name = _folder_name(group if len(points) > 1 else "", strategy, taken)
                saved, kl, measured = self._save(out / name, base, group, strategy, z)
                adapter = Adapter(name, group, strategy, saved.active_peft_config.r, kl, measured)
                card = adapter_card(adapter, manifest, end_tokens, vllm_applies_whole(saved))
                (out / name / "README.md").write_text(card, encoding="utf-8")
                adapters.append(adapter)
        if manifest["pin"] is None:
            place_model(base_of(self.folder), out / "base", shutil.copyfile)
        (out / "README.md").write_text(index_card(adapters), encoding="utf-8")
        return adapters

    def _save(
        self, out: Path, base: Mapping[str, Any], group: str, strategy: Any, z: Tensor
    ) -> tuple[PeftModel, float | None, Effects | None]:
        """Save the adapter for one z. Return it, with the measurements of any distillation."""
        model, readers = self.model, self.generator.readers
        if isinstance(model, Factorization) and model.conditioner.is_an_adapter:
            (vector,) = model.condition(z[None]).vectors
            weights = model.conditioner.as_adapter(unwrap(model.generator), vector)
            save_adapter(model.generator, out, base, weights)
            return model.generator, None, None
        index, samples = model.latent.group_index(group), self._run / "samples.parquet"
        axes = model.latent.axes_of(index) if readers else []
        asked = fixed_values(strategy, axes) if readers else {}
        if readers and not asked.keys() <= {*readers.readable(index)}:
            logger.warning("An axis that is a function is not checked. Give it again, with define.")
            asked = {}
        stored = read_manifest(self.folder, "factorization").get("max_new_tokens", MAX_NEW_TOKENS)
        cap, prompts = cap_of(samples) if samples.exists() else stored, self._prompts(group)
        if readers:  # so that a reader that fails does so before the distilling
            trial = prompts[0] | {"response": "a", "response_ids": prompts[0]["prompt_ids"][-1:]}
            readers.values(index, readers.readable(index), [trial])
        how = self.generator, z, asked, cap
        teacher = (
            TrainedTeacher(*how, model) if isinstance(model, Factorization) else GuidedTeacher(*how)
        )
        student, kl, held_out = distilled(teacher, prompts, self.steps)
        save_adapter(student, out, base)
        requests = [Request(row["prompt_ids"], seed) for seed, row in enumerate(held_out)]
        # A guide's engine takes no adapter, so these responses are drawn in this process.
        responder = self.generator.responder.without_vllm()
        unsteered, adapted = (
            [a | b for a, b in zip(held_out, responder.respond(each, requests, cap), strict=True)]
            for each in (model.base, student)
        )
        verifier = self._verifier()
        return (
            student,
            kl,
            effects(unsteered, held_out, adapted, readers, index, axes, asked, verifier),
        )

    def _prompts(self, group: str) -> list[Row]:
        """Default to the run's training prompts, so that its test prompts can judge the adapter."""
        rows = list(self.prompts or [])
        if self.prompts is None and (self._run / "samples.parquet").exists():
            by_group = prompts_by_group(self._run / "samples.parquet", "train").items()
            stored = read_rows(self._run / "prompts.parquet", "prompts")
            columns = {row["prompt_id"]: row["columns"] for row in stored}
            rows = [
                {key: row[key] for key in ("prompt", "prompt_ids")}
                | {"columns": columns[row["prompt_id"]]}
                for name, own in by_group
                for row in own
                if group in (name, UNGROUPED)
            ]
        distinct = {tuple(row["prompt_ids"]): row for row in rows}
        if len(distinct) < FEWEST_PROMPTS:
            raise UserError(
                f"This model has to be distilled, on at least {FEWEST_PROMPTS} prompts. "
                "Give --prompts."
            )
        return [distinct[ids] for ids in sorted(distinct)]

    def _verifier(self) -> Verifier | None:
        """Return the function that was given, or else the run's answers, which run no code."""
        settings, verdicts = dict(defaults_of(Verifier)), self._run / "verdicts/base.parquet"
        if self.verifier:
            settings["function"] = self.verifier
        elif self.prompts is None and verdicts.exists():
            settings["answers"] = read_settings(verdicts, "verdicts")["answers"]
        return cast(Verifier, settings) if settings["function"] or settings["answers"] else None


def _folder_name(group: str, strategy: Any, taken: Sequence[str]) -> str:
    """Name a strategy's folder: {"approach": "equation"} gives approach-equation."""
    parts = chain(*strategy.items()) if isinstance(strategy, dict) else [strategy]
    words = dict.fromkeys(re.findall("[A-Za-z0-9]+", " ".join(map(str, [group, *parts]))))
    name = "-".join(words)[:60].lower()
    if not name or name.isdecimal() or name == "base":
        name = f"strategy-{name}".rstrip("-")
    return f"{name}.{len(taken)}" if name in taken else name
