"""Generate the base model's responses to the same trials as the variants', as a control."""

from contextlib import closing
from pathlib import Path

from unbraid.model.backbone.loading import Loading, load_base, load_outline
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.evaluation.trials import Choices, all_trials, run_trials
from unbraid.model.samples import cap_of, framing_of, prompts_by_group
from unbraid.progress import track
from unbraid.settings.schema import Compute, Generate, Vllm
from unbraid.storage.shards import kept_tables
from unbraid.storage.tables import Row, write_parts


def run(
    samples: Path,
    base: Path,
    out: Path,
    scratch: Path,
    *,
    generate: Generate,
    labelled: bool,
    max_new_tokens: int | None,
    seed: int,
    vllm: Vllm | None,
    compute: Compute,
) -> None:
    cap = max_new_tokens or cap_of(samples)
    loading = Loading.of(compute)
    model, tokenizer = (load_outline if vllm else load_base)(base, loading)
    prompts_of = prompts_by_group(samples, generate["split"])
    engine, stop = vllm_engine(vllm, base, loading), framing_of(samples)["stop"]
    responder = Responder(
        tokenizer,
        compute["sampling_batch"],
        engine,
        stop,
        tokens_per_pass=compute["tokens_per_pass"],
    )

    def respond(prompts: list[Row]) -> list[Row]:
        trials = all_trials(prompts, Choices(), generate["draws"], labelled=labelled)
        return run_trials(responder, model, trials, "base", seed, cap)

    parts = kept_tables(scratch, "generations", respond, track(prompts_of.values(), "generations"))
    with closing(responder):
        write_parts(out, "generations", parts, generate)
