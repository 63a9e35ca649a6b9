"""Model cards. Users' text stands only in indented blocks, as Python or JSON literals."""

import json
from collections.abc import Mapping
from textwrap import indent
from typing import Any

from unbraid import __version__
from unbraid.settings.yaml_text import as_yaml

MOVED = (
    "`AutoPeftModelForCausalLM` finds `base` by the path in `adapter_config.json`. "
    "If you move the folder, change that path, or load it as above."
)


def adapter_card(facts: Mapping[str, Any]) -> str:
    pin, name = facts["pin"], facts["name"]
    header = {
        "library_name": "peft",
        "pipeline_tag": "text-generation",
        "tags": ["lora", "unbraid"],
    }
    header |= {"base_model": pin["name"]} if pin else {}
    base = f"{pin['name']!r}, revision={pin['revision']!r}" if pin else "'base'"
    stop = f", stop_strings={facts['stop']!r}, tokenizer=tokenizer" if facts.get("stop") else ""
    prefill = f" + {facts['prefill']!r}" if facts.get("prefill") else ""
    template = facts.get("template") or {}
    is_plain = "not tokenizer.chat_template" if template.get("apply", True) else "True"
    arguments = "".join(f", {key}={each!r}" for key, each in template.get("arguments", {}).items())
    code = f"""\
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

tokenizer = AutoTokenizer.from_pretrained({base})
base = AutoModelForCausalLM.from_pretrained({base})
# The adapter is for plain sampling, without the model's own temperature, top-p or penalties.
base.generation_config = GenerationConfig(eos_token_id={list(facts["end_tokens"])})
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
    rank = max(8, 2 ** (facts["settings"]["lora_rank"] - 1).bit_length())
    serving = (
        f"vllm serve {served} --enable-lora --max-lora-rank {rank} --lora-modules {name}={name}"
        " --generation-config vllm"
    )
    parts = [
        f"---\n{as_yaml(header)}---",
        f"# {name}",
        "A LoRA adapter that makes its base model follow one strategy:",
        _block(_described(facts)),
        "Any axis that is not named there is left to the model. " + _fidelity(facts),
        "## Use",
        "From the folder above this one:",
        _block(code),
        _block(serving)
        if facts["runs_on_vllm"]
        else "vLLM would apply only a part of this adapter.",
        *([] if pin else [MOVED]),
        "## Training and limits",
        f"unbraid {__version__} found the strategy without labels, and trained on responses to one "
        "set of prompts. It steers less on others, and does not always steer on those: the run's "
        "report says how often. The base model's licence applies.",
    ]
    return "\n\n".join(parts) + "\n"


def index_card(adapters: Mapping[str, Mapping[str, Any]]) -> str:
    parts = ["# Adapters", "Each folder is a plain peft adapter, with a card that shows its use."]
    for name, facts in adapters.items():
        parts += [f"## [{name}]({name}/README.md)", _block(_described(facts)), _fidelity(facts)]
    return "\n\n".join(parts) + "\n"


def _described(facts: Mapping[str, Any]) -> str:
    return json.dumps({key: facts[key] for key in ("group", "strategy")}, ensure_ascii=False)


def _fidelity(facts: Mapping[str, Any]) -> str:
    if facts["is_exact"]:
        return "It is exactly the trained generator under this strategy."
    return (
        "It was distilled from the trained generator, from which it is "
        f"{facts['kl']:.3f} nats a response away (the KL, on held-out prompts)."
    )


def _block(text: str) -> str:
    return indent(text, "    ")
