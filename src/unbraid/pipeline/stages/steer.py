"""Ask one model for each value of each axis and, if there is a verifier, for diverse responses."""

from contextlib import closing
from pathlib import Path

import torch

from unbraid.model.backbone.loading import Loading
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.guides import load_model
from unbraid.model.samples import cap_of, framing_of
from unbraid.model.steering.generator import CheckedGenerator, Sampling
from unbraid.model.steering.trials import GeneratorTrials, Setup, setups
from unbraid.progress import track
from unbraid.settings.schema import Compute, Vllm
from unbraid.storage.shards import kept_tables
from unbraid.storage.tables import Row, write_parts


@torch.no_grad()
def run(
    samples: Path,
    reference: Path,
    base: Path,
    factorization: Path,
    assignments: Path,
    found: Path | None,
    out: Path,
    scratch: Path,
    *,
    variant: str,
    seed: int,
    split: str,
    define: dict[str, str],
    most_prompts: int,
    repeats: int,
    dial: list[float],
    draws: int,
    most_draws: int,
    explored: int,
    max_new_tokens: int | None,
    vllm: Vllm | None,
    compute: Compute,
) -> None:
    """`explored` is the number of diverse responses to each test and validation prompt."""
    cap = max_new_tokens or cap_of(samples)
    loading = Loading.of(compute)
    model, tokenizer = load_model(factorization, loading, base)
    # A guide samples the base model itself, so its sampler's scores can judge plausibility.
    is_guided = model.adapter_rank is None
    engine = None if is_guided else vllm_engine(vllm, base, loading, model.adapter_rank)
    stop = framing_of(samples)["stop"]
    batch, tokens = compute["sampling_batch"], compute["tokens_per_pass"]
    responder = Responder(tokenizer, batch, engine, stop, is_guided, tokens_per_pass=tokens)
    how = Sampling(cap, draws if is_guided else 1, most_draws)

    def rows_of(setup: Setup) -> list[Row]:
        generator = GeneratorTrials(
            setup, CheckedGenerator(model, responder, setup.readers), how, seed
        )
        rows = generator.with_each_value(repeats, dial)
        if explored:
            rows += generator.exploring(setup.prompts, explored)
        if explored and split != "validation":
            rows += generator.exploring(setup.validation, explored)
        return [row | {"variant": variant, "seed": seed} for row in rows]

    limits = most_prompts, tokens
    groups = list(setups(samples, reference, assignments, found, define, model, split, *limits))
    parts = kept_tables(scratch, "steered", rows_of, track(groups, "steering"))
    with closing(responder):
        write_parts(out, "steered", parts, {"split": split})
