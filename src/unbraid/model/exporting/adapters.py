"""One adapter for each chosen strategy, in a folder with a model card."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unbraid.errors import UserError
from unbraid.model.backbone.adapters import save_adapter, unwrap
from unbraid.model.engines.responder import Responder
from unbraid.model.engines.with_vllm import vllm_applies_whole
from unbraid.model.exporting.cards import adapter_card, index_card
from unbraid.model.exporting.distillation import distilled, prompts_of_the_run
from unbraid.model.factorization import Factorization
from unbraid.model.folders.base_folders import place_model
from unbraid.model.folders.factorizations import base_of
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import read_manifest


@dataclass(frozen=True)
class Export:
    model: Factorization
    responder: Responder
    folder: Path  # the model's
    prompts: Sequence[list[int]] | None
    steps: int

    def write(
        self, out: Path, strategies: Sequence[Any] | None, group: str | None
    ) -> dict[Path, float]:
        chosen = list(self._chosen(strategies, group))
        try:
            if out.exists() and (out.is_file() or any(out.iterdir())):
                raise UserError(f"{out} is not an empty folder. Export to a new one.")
            with atomically(out.absolute()) as partial:
                written = self._write(partial, out.absolute(), chosen)
            return {out / name: kl for name, kl in written.items()}
        except OSError as error:
            raise UserError(
                f"{out} cannot be written ({error.strerror}). Choose another."
            ) from error

    def _write(
        self, out: Path, final: Path, chosen: Sequence[tuple[str, Any, Tensor]]
    ) -> dict[str, float]:
        """Writes into `out`, which will be renamed to `final`."""
        model, manifest = self.model, read_manifest(self.folder, "factorization")
        facts = manifest | {"runs_on_vllm": vllm_applies_whole(model.generator)}
        facts["end_tokens"] = self.responder.end_tokens(model.base)
        # peft's Auto classes look for the base model here, from whichever folder they run in.
        base = manifest["pin"] or {"name": str(final / "base"), "revision": None}
        written: dict[str, dict[str, Any]] = {}
        for group, strategy, z in chosen:
            name = _folder_name(group if len({e[0] for e in chosen}) > 1 else "", strategy, written)
            condition, kl = model.condition(z[None]), 0.0
            if condition.conditioner.is_an_adapter:
                weights = condition.conditioner.as_adapter(
                    unwrap(model.generator), condition.vectors[0]
                )
                save_adapter(model.generator, out / name, base, weights)
            else:
                prompts, longest = prompts_of_the_run(self.folder, group, self.prompts)
                student, kl = distilled(model, self.responder, z, prompts, longest, self.steps)
                save_adapter(student, out / name, base)
            written[name] = {"group": group, "strategy": strategy, "kl": kl}
            written[name]["is_exact"] = condition.conditioner.is_an_adapter
            card = adapter_card(facts | written[name] | {"name": name})
            (out / name / "README.md").write_text(card, encoding="utf-8")
        if manifest["pin"] is None:
            place_model(base_of(self.folder), out / "base", shutil.copyfile)
        (out / "README.md").write_text(index_card(written), encoding="utf-8")
        return {name: each["kl"] for name, each in written.items()}

    def _chosen(
        self, strategies: Sequence[Any] | None, group: str | None
    ) -> Iterator[tuple[str, Any, Tensor]]:
        if isinstance(strategies, str | int | Mapping):
            strategies = [strategies]
        groups = [group] if group else self.model.latent.groups()
        if strategies and len(groups) > 1:
            raise UserError(f"Strategies belong to a group. Name it, from {groups}.")
        for each in groups:
            with torch.no_grad():
                fixed = self.model.latent.fixed_points(each, strategies)
            yield from ((each, described, z) for described, z in fixed)


def _folder_name(group: str, strategy: Any, taken: Mapping[str, Any]) -> str:
    parts = (
        [e for pair in strategy.items() for e in pair] if isinstance(strategy, dict) else [strategy]
    )
    words = dict.fromkeys(re.findall("[A-Za-z0-9]+", " ".join(map(str, [group, *parts]))))
    name = "-".join(words)[:60].lower()
    name = (
        f"strategy-{name}".rstrip("-") if not name or name.isdecimal() or name == "base" else name
    )
    return f"{name}.{len(taken)}" if name in taken else name
