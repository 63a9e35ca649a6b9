"""Model cards. Users' text stands only in indented blocks, as Python or JSON literals."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from unbraid import __version__
from unbraid.model.exporting.distillation import HELD_OUT
from unbraid.settings.yaml_text import as_yaml
from unbraid.storage.tables import Row

HEADER = {"library_name": "peft", "pipeline_tag": "text-generation", "tags": ["lora", "unbraid"]}
MOVED = (
    "`AutoPeftModelForCausalLM` finds `base` by the path in `adapter_config.json`. "
    "If you move the folder, change that path, or load it as above."
)


@dataclass(frozen=True)
class Adapter:
    name: str  # of its folder
    group: str
    strategy: Any
    rank: int
    # If it was distilled, what was measured on held-out prompts.
    kl: float | None = None
    control: float | None = None
    generators_control: float | None = None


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
