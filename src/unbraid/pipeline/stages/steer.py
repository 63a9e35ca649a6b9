"""Ask one trained model for each value of each axis and, for a verifier, for a spread."""

from contextlib import closing
from pathlib import Path

import torch

from unbraid.axes.axes import Axes
from unbraid.axes.defined import functions_in
from unbraid.model.backbone.loading import Loading
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.factorizations import load_factorization
from unbraid.model.samples import framing_of
from unbraid.model.steering.setup import Setup, setups
from unbraid.model.steering.trials import Generator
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
    explored: int,
    max_new_tokens: int,
    vllm: Vllm | None,
    compute: Compute,
) -> None:
    """`explored` responses go to each prompt, and to each validation prompt to choose the best."""
    loading = Loading.of(compute)
    model, tokenizer = load_factorization(factorization, loading, base)
    engine = vllm_engine(vllm, base, loading, model.settings["lora_rank"])
    responder = Responder(tokenizer, compute["sampling_batch"], engine, framing_of(samples)["stop"])

    def rows_of(setup: Setup) -> list[Row]:
        generator = Generator(setup, model, responder, max_new_tokens, seed)
        rows = [row for axis in range(len(setup.sizes)) for row in generator.fixing(axis, repeats)]
        if explored:
            rows += generator.exploring(setup.prompts, explored)
        if explored and split != "validation":
            rows += generator.exploring(setup.validation, explored)
        return [row | {"variant": variant, "seed": seed} for row in rows]

    limits = most_prompts, compute["tokens_per_pass"]
    axes = Axes.load(found).with_functions(functions_in(define)) if found else None
    groups = list(setups(samples, reference, assignments, axes, model, split, *limits))
    parts = kept_tables(scratch, "steered", rows_of, track(groups, "steering"))
    with closing(responder):
        write_parts(out, "steered", parts, {"split": split})
