"""The base model's responses to the same trials as each variant's: the control."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.model.base import load_base, pick_device
from unbraid.prompts.groups import prompts_by_group
from unbraid.sampling.generations import run_trials
from unbraid.sampling.responses import Responder
from unbraid.sampling.trials import NoLatent, all_trials
from unbraid.tables import read_rows, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Compute, Generate


def run(
    samples: Path,
    base: Path,
    out: Path,
    *,
    generate: Generate,
    sampler: str,
    max_new_tokens: int,
    seed: int,
    compute: Compute,
) -> None:
    model, tokenizer = load_base(base, pick_device(compute["device"]))
    held_out = [row for row in read_rows(samples, "samples") if row["split"] == generate["split"]]
    trials = [
        trial
        for prompts in prompts_by_group(held_out).values()
        for trial in all_trials(prompts, NoLatent(), generate["draws"])
    ]
    responder = Responder(model, tokenizer, sampler, max_new_tokens, compute)
    write_table(out, "generations", run_trials(responder, trials, "base", seed), generate)
