"""A whole guided run on many long responses, with the time and the memory of each stage.

python benchmarks/long_responses.py FOLDER OUT.csv

The run is a tenth of a large one: 1,600 responses of 8,000 tokens, with a tenth of a GPU run's
`guide.megabytes`. Its model is tiny and random, but a kept position takes as much room as a 7B's.
The axis is whether one rare word comes anywhere in the response.
"""

import re
import sys
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import polars as pl
import torch
from transformers import AutoModelForCausalLM, MistralConfig

import unbraid
from unbraid.research.benchmark.small_llama import word_tokenizer

PROMPTS, TOKENS, MEGABYTES = 200, 8000, 800
WORDS, COMMON = [f"{a}{b}{c} " for a, b, c in product(ascii_lowercase[:11], repeat=3)][:1021], 40
WIDTH, FIRST_WORD = 16, 3


def save_model(folder: Path) -> None:
    """Make a model that never ends. It writes the common words, and seldom the one after them."""
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 1, "num_key_value_heads": 1, "sliding_window": 16}
    config = MistralConfig(vocab_size=FIRST_WORD + len(WORDS), eos_token_id=0, **sizes)
    model = AutoModelForCausalLM.from_config(config).requires_grad_(False)
    # One dimension of the state is constant, so its column of the output layer acts as a bias.
    model.model.embed_tokens.weight.normal_(0, 0.2)[:, 0] = 4
    bias = model.lm_head.weight.normal_(0, 0.3)[:, 0].fill_(-8)
    bias[FIRST_WORD : FIRST_WORD + COMMON], bias[FIRST_WORD + COMMON] = 0, -1.45
    model.save_pretrained(folder)
    word_tokenizer(WORDS).save_pretrained(folder)


def main(folder: Path, out: Path) -> None:
    save_model(folder / "model")
    (folder / "prompts.txt").write_text("\n".join(f"prompt {n}" for n in range(PROMPTS)))
    settings = {"sample.max_new_tokens": TOKENS, "guide.megabytes": MEGABYTES}
    settings |= {"define.rare": WORDS[COMMON].strip()}
    unbraid.run(
        model=folder / "model",
        prompts=folder / "prompts.txt",
        out=folder / "run",
        settings=settings | {"train.axes": ["rare"], "discover.use_model": False},
        cores=1,
    )
    rows = [
        {"stage": log.stem, "seconds": float(found[1]), "megabytes": int(found[2])}
        for log in sorted((folder / "run/logs").glob("*.log"), key=lambda e: e.stat().st_mtime)
        if (found := re.search(r"took (\S+) s and (\d+) MB", log.read_text()))
    ]
    pl.DataFrame(rows).write_csv(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
