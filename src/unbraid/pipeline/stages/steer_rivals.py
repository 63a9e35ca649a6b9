"""Ask for the same values in other ways: exactly, and by openings, instructions and vectors."""

from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from unbraid.model.backbone.loading import Loading
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.guides import load_model
from unbraid.model.samples import cap_of, framing_of
from unbraid.model.steering.rivals import Rivals, exact_steering
from unbraid.model.steering.trials import Setup, setups
from unbraid.pipeline.model_names import model_names
from unbraid.progress import track
from unbraid.reading.groups import group_among
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Compute, Steering, Vllm
from unbraid.storage.shards import kept_tables
from unbraid.storage.tables import Row, among, read_rows, write_parts


@torch.no_grad()
def run(
    samples: Path,
    reference: Path,
    prompts: Path,
    base: Path,
    factorization: Path,
    assignments: Path,
    found: Path | None,
    named_codes: Path | None,
    out: Path,
    scratch: Path,
    *,
    seed: int,
    split: str,
    define: dict[str, str],
    steering: Steering,
    instructs: bool,
    names: dict[str, Any],
    memo: str,
    explored: int,
    max_new_tokens: int | None,
    vllm: Vllm | None,
    compute: Compute,
) -> None:
    """`explored` is the number of responses to each prompt at each of the other temperatures."""
    cap = max_new_tokens or cap_of(samples)
    loading, framing = Loading.of(compute), framing_of(samples)
    model, tokenizer = load_model(factorization, loading, base)
    engine = vllm_engine(vllm, base, loading)
    batch, tokens = compute["sampling_batch"], compute["tokens_per_pass"]
    responder = Responder(tokenizer, batch, engine, framing["stop"], tokens_per_pass=tokens)

    def names_in(setup: Setup) -> list[list[str | None]]:
        group = group_among(model.latent.codes, setup.group)
        known = model_names(found, named_codes, names, memo)
        if known.axes:
            return [axis["values"] for axis in known.axes[group]]
        return [known.codes.get(group) or [None] * setup.sizes[0]]

    def unsteered(setup: Setup, method: str, draws: int, temperature: float = 1.0) -> list[Row]:
        """Sample the base model at a temperature, or greedily if the method is `greedy`."""
        labels: list[Row] = [{"method": method, "draw": draw} for draw in range(draws)]
        trials = [prompt | label for prompt in setup.prompts for label in labels]
        requests = [
            Request(e["prompt_ids"], stable_seed(seed, e["prompt_id"], e["draw"]), temperature)
            for e in trials
        ]
        drawn = responder.respond(model.base, requests, cap, greedy=method == "greedy")
        return setup.with_values([a | b for a, b in zip(trials, drawn, strict=True)])

    def rows_of(setup: Setup) -> list[Row]:
        tested = among("prompt_id", [row["prompt_id"] for row in setup.prompts])
        own = read_rows(samples, "samples", tested)
        theirs = among("sample_id", [row["sample_id"] for row in own])
        scores = {row["sample_id"]: row for row in read_rows(reference, "reference", theirs)}
        scored = [row | scores[row["sample_id"]] for row in own]
        rows = exact_steering(setup, scored, steering["repeats"], seed)
        if steering["rivals"]:
            held_out = read_rows(prompts, "prompts", among("split", [split, "validation"]))
            messages = {row["prompt_id"]: row["messages"] for row in held_out if instructs}
            how = responder, tokenizer, cap, seed, names_in(setup), messages
            rows += Rivals(setup, steering, *how, framing).rows()
        if explored and steering["rivals"]:
            for temperature in steering["temperatures"]:
                rows += unsteered(setup, f"temperature {temperature:g}", explored, temperature)
            rows += unsteered(setup, "greedy", 1)
        return rows

    limits = steering["prompts"], tokens
    groups = list(setups(samples, reference, assignments, found, define, model, split, *limits))
    parts = kept_tables(scratch, "steered", rows_of, track(groups, "rivals"))
    with closing(responder):
        write_parts(out, "steered", parts, {"split": split})
