"""Ask for the same values in other ways: exactly, and by openings, instructions and vectors."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import torch

from unbraid.model.backbone.loading import Loading
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.factorizations import load_factorization
from unbraid.model.samples import framing_of
from unbraid.model.steering.rivals import Rivals, exact_steering
from unbraid.model.steering.setup import Setup, setups
from unbraid.progress import track
from unbraid.reading.groups import UNGROUPED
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
    readers: Path | None,
    names: Path | None,
    axes: Path | None,
    out: Path,
    scratch: Path,
    *,
    seed: int,
    split: str,
    steering: Steering,
    instructs: bool,
    explored: int,
    max_new_tokens: int,
    vllm: Vllm | None,
    compute: Compute,
) -> None:
    """`explored` responses go to each prompt at each higher temperature."""
    loading, framing = Loading.of(compute), framing_of(samples)
    model, tokenizer = load_factorization(factorization, loading, base)
    engine = vllm_engine(vllm, base, loading)
    responder = Responder(tokenizer, compute["sampling_batch"], engine, framing["stop"])

    def names_in(setup: Setup) -> list[list[str | None]]:
        key = setup.group if setup.group in model.latent.codes else UNGROUPED
        if axes:
            return [axis["values"] for axis in json.loads(axes.read_text())["axes"][key]]
        return [json.loads(names.read_text())[key] if names else [None] * setup.sizes[0]]

    def hotter(setup: Setup) -> Iterator[Row]:
        trials: list[Row] = [
            row | {"draw": draw} for row in setup.prompts for draw in range(explored)
        ]
        for heat in steering["temperatures"] if trials else ():
            requests = [
                Request(e["prompt_ids"], stable_seed(seed, e["prompt_id"], e["draw"]), heat)
                for e in trials
            ]
            drawn = responder.respond(model.base, requests, max_new_tokens)
            how = {"method": f"temperature {heat:g}"}
            yield from setup.with_values([a | b | how for a, b in zip(trials, drawn, strict=True)])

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
            how = responder, tokenizer, max_new_tokens, seed, names_in(setup), messages
            rows += Rivals(setup, steering, *how, framing).rows()
        return [*rows, *hotter(setup)]

    limits = steering["prompts"], compute["tokens_per_pass"]
    groups = list(setups(samples, reference, assignments, readers, model, split, *limits))
    parts = kept_tables(scratch, "steered", rows_of, track(groups, "rivals"))
    with closing(responder):
        write_parts(out, "steered", parts, {"split": split})
