"""Export one peft adapter for each chosen strategy, with a model card.

In a card, a user's text appears only in indented blocks, as a Python or JSON literal, so that it
cannot be read as Markdown.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from textwrap import indent
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor

from unbraid import __version__
from unbraid.errors import UserError
from unbraid.model.backbone.adapters import save_adapter, unwrap
from unbraid.model.engines.responder import Responder
from unbraid.model.engines.with_vllm import vllm_applies_whole
from unbraid.model.exporting.distillation import (
    HELD_OUT,
    GuidedTeacher,
    TrainedTeacher,
    distilled,
    prompts_of_the_run,
)
from unbraid.model.factorization import Factorization
from unbraid.model.folders.base_folders import place_model
from unbraid.model.folders.factorizations import base_of
from unbraid.model.guiding.guided import Guided
from unbraid.settings.yaml_text import as_yaml
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import Row, read_manifest

HEADER = {"library_name": "peft", "pipeline_tag": "text-generation", "tags": ["lora", "unbraid"]}
MOVED = (
    "`AutoPeftModelForCausalLM` finds `base` by the path in `adapter_config.json`. "
    "If you move the folder, change that path, or load it as above."
)


@dataclass(frozen=True)
class Adapter:
    name: str  # the name of its folder
    group: str
    strategy: Any
    rank: int
    # For a distilled adapter, these were measured on held-out prompts.
    kl: float | None = None
    control: float | None = None
    generators_control: float | None = None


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
        """Save the adapter for one z. Return it, with the measurements of any distillation."""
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
    """Name a strategy's folder: {"approach": "equation"} gives approach-equation."""
    parts = chain(*strategy.items()) if isinstance(strategy, dict) else [strategy]
    words = dict.fromkeys(re.findall("[A-Za-z0-9]+", " ".join(map(str, [group, *parts]))))
    name = "-".join(words)[:60].lower()
    if not name or name.isdecimal() or name == "base":
        name = f"strategy-{name}".rstrip("-")
    return f"{name}.{len(taken)}" if name in taken else name


def adapter_card(adapter: Adapter, manifest: Row, end_tokens: list[int], runs_on_vllm: bool) -> str:
    """Write one adapter's card. `manifest` is that of the model that it was exported from."""
    pin, name, template = manifest["pin"], adapter.name, manifest["template"] or {}
    header = HEADER | ({"base_model": pin["name"]} if pin else {})
    base = f"{pin['name']!r}, revision={pin['revision']!r}" if pin else "'base'"
    stop = f", stop_strings={manifest['stop']!r}, tokenizer=tokenizer" if manifest["stop"] else ""
    prefill = f" + {manifest['prefill']!r}" if manifest["prefill"] else ""
    is_plain = "not tokenizer.chat_template" if template.get("apply", True) else "True"
    arguments = "".join(f", {key}={arg!r}" for key, arg in template.get("arguments", {}).items())
    code = f"""\
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

tokenizer = AutoTokenizer.from_pretrained({base})
base = AutoModelForCausalLM.from_pretrained({base})
# The adapter is for plain sampling, without the model's own temperature, top-p or penalties.
base.generation_config = GenerationConfig(eos_token_id={end_tokens})
model = PeftModel.from_pretrained(base, {name!r})
text = "Your prompt"
is_plain = {is_plain}
if not is_plain:
    chat = [{{"role": "user", "content": text}}]
    text = tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, tokenize=False{arguments}
    )
inputs = tokenizer(text{prefill}, add_special_tokens=is_plain, return_tensors="pt")
ids = model.generate(**inputs, do_sample=True, top_k=0, max_new_tokens=128{stop})
print(tokenizer.decode(ids[0]))"""
    served = f"{pin['name']} --revision {pin['revision']}" if pin else "base"
    rank = max(8, 2 ** (adapter.rank - 1).bit_length())
    serving = (
        f"vllm serve {served} --enable-lora --max-lora-rank {rank} --lora-modules {name}={name}"
        " --generation-config vllm"
    )
    parts = [
        f"---\n{as_yaml(header)}---",
        f"# {name}",
        "A LoRA adapter that makes its base model follow one strategy:",
        _strategy(adapter),
        "Any axis that is not named there is left to the model. " + _fidelity(adapter),
        "## Use",
        "From the folder above this one:",
        _block(code),
        _block(serving) if runs_on_vllm else "vLLM would apply only a part of this adapter.",
        *([] if pin else [MOVED]),
        "## Training and limits",
        f"unbraid {__version__} trained the adapter on one set of prompts. It steers less on "
        "others, and does not always steer on those: the run's report says how often. "
        "The base model's licence applies.",
    ]
    return "\n\n".join(parts) + "\n"


def index_card(adapters: Sequence[Adapter]) -> str:
    parts = ["# Adapters", "Each folder is a plain peft adapter, with a card that shows its use."]
    for adapter in adapters:
        link = f"## [{adapter.name}]({adapter.name}/README.md)"
        parts += [link, _strategy(adapter), _fidelity(adapter)]
    return "\n\n".join(parts) + "\n"


def _strategy(adapter: Adapter) -> str:
    described = {"group": adapter.group, "strategy": adapter.strategy}
    return _block(json.dumps(described, ensure_ascii=False))


def _fidelity(adapter: Adapter) -> str:
    if adapter.kl is None:
        return "It is exactly the trained generator under this strategy."
    said = (
        "It was distilled from the generator, from which it is "
        f"{adapter.kl:.3f} nats a response away (the KL, on held-out prompts)."
    )
    if adapter.control is None:
        return said
    return (
        f"{said} Of {HELD_OUT} responses to those, {adapter.control:.0%} follow the strategy, "
        f"against {adapter.generators_control:.0%} of the generator's, as the model's `infer` "
        "reads them."
    )


def _block(text: str) -> str:
    return indent(text, "    ")
