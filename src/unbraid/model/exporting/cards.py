"""The model cards of exported adapters.

A user's or a model's text appears only in indented blocks, so that it cannot be read as Markdown.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from unbraid import __version__
from unbraid.model.exporting.effects import Effects
from unbraid.settings.yaml_text import as_yaml
from unbraid.storage.tables import Row

HEADER = {"library_name": "peft", "pipeline_tag": "text-generation", "tags": ["lora", "unbraid"]}
# The name and the format of each of `Figures`.
ROWS = {
    "follow the strategy": ".0%",
    "mean tokens": ".0f",
    "end in time": ".0%",
    "mean score": ".2f",
}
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
    # A distilled adapter has these, which were measured on held-out prompts.
    kl: float | None = None
    effects: Effects | None = None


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
        *(_effects(adapter.effects) if adapter.effects else []),
        "## Use",
        "From the folder above this one:",
        _block(code),
        _block(serving) if runs_on_vllm else "vLLM would apply only a part of this adapter.",
        *([] if pin else [MOVED]),
        *(_samples(adapter.effects.samples) if adapter.effects else []),
        "## Training and limits",
        f"unbraid {__version__} trained the adapter on one set of prompts. It steers less on "
        "others, and nothing checks its responses. "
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
    return _block(_literal({"group": adapter.group, "strategy": adapter.strategy}))


def _fidelity(adapter: Adapter) -> str:
    if adapter.kl is None:
        return "It is exactly the trained generator under this strategy."
    said = (
        "It was distilled from the generator, from which it is "
        f"{adapter.kl:.3f} nats a response away (the KL, on held-out prompts)."
    )
    if not adapter.effects or (control := adapter.effects.figures["adapter"].control) is None:
        return said
    count = adapter.effects.responses
    return f"{said} Of {count} responses to those, {control:.0%} follow the strategy."


def _effects(effects: Effects) -> list[str]:
    lines = ["| | " + " | ".join(effects.figures) + " |", "|---" * (1 + len(effects.figures)) + "|"]
    for (name, style), cells in zip(
        ROWS.items(), zip(*effects.figures.values(), strict=True), strict=True
    ):
        if None not in cells:
            lines.append(f"| {name} | " + " | ".join(format(e, style) for e in cells) + " |")
    parts = [
        "## Side effects",
        f"Each model gave {effects.responses} responses to the same held-out prompts. The axis's "
        "own reader says which follow the strategy, so read the samples below too.",
        "\n".join(lines),
    ]
    if effects.precision is not None:
        parts.append(f"That reader was taught, and its precision is {effects.precision:.0%}.")
    if effects.moves:
        moves = (
            f"{each.before:4.0%} to {each.after:4.0%}  {_literal({each.axis: each.value})}"
            for each in effects.moves
        )
        parts += [
            "On other axes, these shares rose from the base model's:",
            _block("\n".join(moves)),
        ]
    elif effects.moves is not None:
        parts.append("No other axis moved clearly.")
    return parts


def _samples(texts: Sequence[str]) -> list[str]:
    parts = ["## Sample responses", "These are the adapter's first responses to held-out prompts."]
    for number, text in enumerate(texts, 1):
        parts += [
            f"Response {number}:",
            _block(text.strip("\n") if text.strip() else _literal(text)),
        ]
    return parts


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _block(text: str) -> str:
    return indent(text, "    ")
