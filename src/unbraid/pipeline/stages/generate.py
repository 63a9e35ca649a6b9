"""Generate and score all that evaluation needs from one trained model, on held-out prompts."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from unbraid.model.backbone.batches import Example, in_batches
from unbraid.model.backbone.loading import Loading
from unbraid.model.backbone.logits import score
from unbraid.model.backbone.memory import offload
from unbraid.model.backbone.precision import in_float32
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.evaluation.trials import (
    Choices,
    LatentChoices,
    Trial,
    all_trials,
    marginal_trials,
    run_trials,
)
from unbraid.model.factorization import Factorization
from unbraid.model.folders.factorizations import load_factorization, load_weights
from unbraid.model.samples import cap_of, framing_of, prompts_by_group, some_of_each_group
from unbraid.progress import track
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Compute, Generate, Vllm
from unbraid.storage.shards import kept_table
from unbraid.storage.tables import Row, read_manifest, write_parts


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
    scratch: Path,
    *,
    variant: str,
    seed: int,
    generate: Generate,
    labelled: bool,
    max_new_tokens: int | None,
    vllm: Vllm | None,
    compute: Compute,
) -> None:
    cap = max_new_tokens or cap_of(samples)
    loading, most_tokens = Loading.of(compute), compute["tokens_per_pass"]
    model, tokenizer = load_factorization(factorization, loading, base)
    manifest = read_manifest(snapshots, "snapshots")
    prompts_of = prompts_by_group(samples, generate["split"])
    scored = some_of_each_group(samples, generate["split"], generate["scored_samples"])
    examples = [
        Example(
            row["prompt_ids"], row["response_ids"], group=model.latent.group_index(row["group"])
        )
        for row in scored
    ]
    names = [{"variant": variant, "seed": seed, "sample_id": row["sample_id"]} for row in scored]

    def planned(plan: Callable[[Sequence[Row], Choices], list[Trial]], group: str) -> list[Trial]:
        choices = LatentChoices(model, prompts_of[group], stable_seed(seed, group), most_tokens)
        return plan(prompts_of[group], choices)

    def early_trials(weights: Path) -> list[Trial]:
        load_weights(model, weights)
        plan = partial(marginal_trials, draws=generate["snapshot_draws"])
        return [trial for group in prompts_of for trial in planned(plan, group)]

    def in_full(group: str) -> list[Row]:
        return run_trials(responder, model, trials[group], variant, seed, cap)

    def inferred() -> list[Row]:
        results = infer(model, examples, generate["importance_draws"], seed, most_tokens)
        # marginal_kl is a small difference between these and the generator's, so both are exact.
        with in_float32(model.base):
            scores = score(model.base, examples, most_tokens)
        return [
            each | result | {"log_base": -sum(own["surprisal"])}
            for each, result, own in zip(names, results, scores, strict=True)
        ]

    def early_responses(step: int, weights: Path) -> list[Row]:
        load_weights(model, weights)
        rows = run_trials(responder, model, early[step], variant, seed, cap)
        return [row | {"step": step} for row in rows]

    def early_latents(step: int, weights: Path) -> list[Row]:
        load_weights(model, weights)
        draw = partial(model.latent.snapshot, model, rng=torch.Generator().manual_seed(seed))
        drawn = _as_rows(in_batches(draw, examples, model.device, most_tokens))  # none for codes
        return [each | z | {"step": step} for each, z in zip(names, drawn, strict=False)]

    def write(path: Path, name: str, parts: Sequence[Callable[[], list[Row]]]) -> None:
        numbered = enumerate(track(parts, name.replace("_", " ")))
        tables = (kept_table(scratch / f"{name}.{n}", name, each) for n, each in numbered)
        write_parts(path, name, tables, generate)

    folders = {step: snapshots / str(step) for step in manifest["steps"]}
    folders[manifest["settings"]["steps"]] = factorization
    # Only labels can score a snapshot.
    stages = list(folders.items()) if labelled else []
    # All that needs the model in this process comes first, so that vLLM can have the whole GPU.
    write(inferences, "inferences", [inferred])
    write(snapshot_inferences, "snapshot_inferences", [partial(early_latents, *e) for e in stages])
    early = {step: early_trials(weights) for step, weights in stages}
    load_weights(model, factorization)
    plan = partial(
        all_trials, draws=generate["draws"], repeats=generate["repeats"], labelled=labelled
    )
    trials = {group: planned(plan, group) for group in prompts_of}
    bring_back = offload(model) if vllm else None
    engine = vllm_engine(vllm, base, loading, model.adapter_rank)
    stop = framing_of(samples)["stop"]
    responder = Responder(
        tokenizer,
        compute["sampling_batch"],
        engine,
        stop,
        on_leaving_vllm=bring_back,
        tokens_per_pass=most_tokens,
    )
    with closing(responder):
        write(out, "generations", [partial(in_full, group) for group in prompts_of])
        parts = [partial(early_responses, *each) for each in stages]
        write(snapshot_generations, "snapshot_generations", parts)


@torch.inference_mode()
def infer(
    model: Factorization, examples: Sequence[Example], draws: int, seed: int, tokens_per_pass: int
) -> list[Row]:
    """Return each example's posterior draw of z, KL(q || r), E_q log g and the marginal."""
    rng = torch.Generator().manual_seed(seed)
    longest = max(len(example.response_ids) for example in examples)
    compute = partial(model.latent.score, model, draws=draws, longest=longest, rng=rng)
    return _as_rows(in_batches(compute, examples, model.device, tokens_per_pass, "inferring"))


def _as_rows(columns: dict[str, Tensor]) -> list[Row]:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
