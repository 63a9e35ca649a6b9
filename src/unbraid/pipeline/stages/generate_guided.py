"""Give a guide the trials that the trained variants get, so that the same metrics can judge it."""

from pathlib import Path

import torch

from unbraid.model.backbone.loading import Loading
from unbraid.model.engines.responder import Responder
from unbraid.model.evaluation.guided_trials import AxisChoices, guided_generations
from unbraid.model.evaluation.trials import all_trials
from unbraid.model.folders.guides import load_model
from unbraid.model.guiding.guided import Guided
from unbraid.model.samples import cap_of, framing_of, prompts_by_group
from unbraid.model.steering.generator import CheckedGenerator, Sampling
from unbraid.model.steering.trials import readers_of
from unbraid.progress import track
from unbraid.settings.schema import Compute, Generate
from unbraid.storage.shards import kept_tables
from unbraid.storage.tables import Row, among, read_rows, write_parts


@torch.no_grad()
def run(
    samples: Path,
    base: Path,
    factorization: Path,
    found: Path,
    assignments: Path,
    out: Path,
    scratch: Path,
    *,
    variant: str,
    seed: int,
    generate: Generate,
    define: dict[str, str],
    compute: Compute,
) -> None:
    model, tokenizer = load_model(factorization, Loading.of(compute), base)
    assert isinstance(model, Guided)
    batch, tokens = compute["sampling_batch"], compute["tokens_per_pass"]
    responder = Responder(
        tokenizer, batch, None, framing_of(samples)["stop"], tokens_per_pass=tokens
    )
    readers = readers_of(found, assignments, define, model, tokens)
    generator, how = CheckedGenerator(model, responder, readers), Sampling(cap_of(samples))

    def respond(prompts: list[Row]) -> list[Row]:
        own = read_rows(samples, "samples", among("prompt_id", [e["prompt_id"] for e in prompts]))
        choices = AxisChoices(model, readers, prompts, own, seed)
        trials = all_trials(prompts, choices, generate["draws"], generate["repeats"])
        return guided_generations(generator, trials, variant, seed, how)

    groups = track(prompts_by_group(samples, generate["split"]).values(), "generations")
    write_parts(out, "generations", kept_tables(scratch, "generations", respond, groups), generate)
