"""Everything that evaluation needs from one trained model, on held-out prompts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from unbraid.model.adapters import unwrap
from unbraid.model.base import pick_device
from unbraid.model.batches import Example
from unbraid.model.gaussian import GaussianFactorization
from unbraid.model.likelihood import infer, posterior_draws
from unbraid.model.storage import load_factorization, load_weights
from unbraid.prompts.groups import prompts_by_group, some_of_each_group
from unbraid.sampling.choices import choices_for
from unbraid.sampling.generations import run_trials
from unbraid.sampling.responses import Responder
from unbraid.sampling.trials import Choices, Trial, all_trials, marginal_trials
from unbraid.seeds import stable_seed
from unbraid.tables import Row, read_manifest, read_rows, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Compute, Generate


@torch.no_grad()
def run(
    samples: Path,
    base: Path,
    factorization: Path,
    snapshots: Path,
    out: Path,
    inferences: Path,
    snapshot_generations: Path,
    snapshot_inferences: Path,
    *,
    variant: str,
    seed: int,
    generate: Generate,
    max_new_tokens: int,
    compute: Compute,
) -> None:
    model, tokenizer = load_factorization(factorization, pick_device(compute["device"]), base)
    held_out = [row for row in read_rows(samples, "samples") if row["split"] == generate["split"]]
    generator = unwrap(model.generator)
    responder = Responder(generator, tokenizer, "transformers", max_new_tokens, compute)
    tokens_per_pass = compute["tokens_per_pass"]

    def respond(
        plan: Callable[[Sequence[Row], Choices, int], list[Trial]], draws: int
    ) -> list[Row]:
        trials = []
        for group, prompts in prompts_by_group(held_out).items():
            choices = choices_for(model, prompts, stable_seed(seed, group), tokens_per_pass)
            trials += plan(prompts, choices, draws)
        return run_trials(responder, trials, variant, seed, model)

    write_table(out, "generations", respond(all_trials, generate["draws"]), generate)

    scored = some_of_each_group(held_out, generate["scored_samples"])
    examples = [
        Example(row["prompt_ids"], row["response_ids"], group=model.place_of(row["group"]))
        for row in scored
    ]
    results = infer(model, examples, generate["importance_draws"], seed, tokens_per_pass)
    for row, result in zip(scored, results, strict=True):
        result.update(variant=variant, seed=seed, sample_id=row["sample_id"])
    write_table(inferences, "inferences", results, generate)

    manifest = read_manifest(snapshots, "snapshots")
    folders = {step: snapshots / str(step) for step in manifest["steps"]}
    over_time, latents = [], []
    for step, folder in (folders | {manifest["settings"]["steps"]: factorization}).items():
        load_weights(model, folder)
        rows = respond(marginal_trials, generate["snapshot_draws"])
        over_time += [row | {"step": step} for row in rows]
        if isinstance(model, GaussianFactorization):
            drawn = posterior_draws(model, examples, seed, tokens_per_pass)
            latents += [row | z | {"step": step} for row, z in zip(results, drawn, strict=True)]
    write_table(snapshot_generations, "snapshot_generations", over_time, generate)
    write_table(snapshot_inferences, "snapshot_inferences", latents, generate)
