"""What a guided model costs, on the prompts of a finished `unbraid run`. Times are the CPU's."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import torch
from settings import CONFIG
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.model.backbone.loading import PLAIN, load_base
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.folders.guides import load_model
from unbraid.model.guiding.feature_cache import FeatureRecorder
from unbraid.model.guiding.guided import Guided
from unbraid.model.samples import cap_of, framing_of
from unbraid.pipeline.stages import fit_guide
from unbraid.storage.tables import Row, read_rows

BATCH, SAMPLED, EACH = 256, 512, 8
# The plain code runs every row until the last one ends, so a larger batch would not help it.
PLAIN_BATCH = 64
ROUNDS, TOKENS_IN_A_ROUND = 3, 24


def measure(run: Path) -> Iterator[str]:
    samples, base = run / "samples.parquet", run / "base"
    model, tokenizer = load_model(run / "models/guided/0", PLAIN, base)
    assert isinstance(model, Guided)
    rows, cap, stop = read_rows(samples, "samples"), cap_of(samples), framing_of(samples)["stop"]
    requests = [Request(row["prompt_ids"], seed) for seed, row in enumerate(rows[:SAMPLED])]

    def as_in_a_run() -> int:
        recorder = FeatureRecorder(cap)
        responder = Responder(tokenizer, BATCH, stop=stop, keeps_scores=True)
        return _tokens(responder.respond(model.base, requests, cap, recorder=recorder))

    theirs, prompts = load_base(base)[0], [e.prompt_ids for e in requests[:PLAIN_BATCH:EACH]]
    plain, ours = _rate(lambda: _plain(theirs, tokenizer, prompts, cap, stop)), _rate(as_in_a_run)
    yield f"| sampling, tokens/s | {ours:.0f} | plain code | {plain:.0f} | {ours / plain:.2f} |"

    fitting, sampling = 1 / _rate(lambda: _fit(run)), _tokens(rows) / ours
    yield (
        f"| fitting {model.latent.most_axes} axes, s | {fitting:.0f} | sampling all "
        f"| {sampling:.0f} | {fitting / sampling:.3f} |"
    )

    # One response to a prompt, so that neither side shares any work.
    some = [Request(row["prompt_ids"], 0) for row in rows[: PLAIN_BATCH * EACH : EACH]]
    responder = Responder(tokenizer, BATCH, stop=stop)
    z = model.latent.export_points(model.latent.groups()[0], [1])[0][1].expand(len(some), -1)

    def cost(is_steered: bool) -> float:
        guide = model.condition(z) if is_steered else None
        how = TOKENS_IN_A_ROUND, False, guide
        return 1000 / _rate(lambda: _tokens(responder.respond(model.base, some, *how)))

    steered, free = map(
        median, zip(*((cost(True), cost(False)) for _ in range(ROUNDS)), strict=True)
    )
    yield f"| a steered token, ms | {steered:.2f} | unsteered | {free:.2f} | {steered / free:.2f} |"


def _rate(work: Callable[[], int]) -> float:
    start = time.process_time()
    return work() / (time.process_time() - start)


def _tokens(rows: list[Row]) -> int:
    return sum(len(row["response_ids"]) for row in rows)


@torch.inference_mode()
def _plain(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    prompts: list[list[int]],
    cap: int,
    stop: list[str],
) -> int:
    torch.manual_seed(0)
    end, width = tokenizer.eos_token_id, max(map(len, prompts))
    ids = model.generate(
        torch.tensor([[end] * (width - len(p)) + p for p in prompts]),
        attention_mask=torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts]),
        do_sample=True,
        top_k=0,
        num_return_sequences=EACH,
        max_new_tokens=cap,
        pad_token_id=end,
        **({"stop_strings": stop, "tokenizer": tokenizer} if stop else {}),
    )[:, width:]
    return int(((ids != end).sum(1) + 1).clamp(max=cap).sum())


def _fit(run: Path) -> int:
    inputs = ["samples.parquet", "states/samples.json", "axes/found.json", "axes/values.parquet"]
    inputs += ["assignments/axis/guided.parquet", "base"]
    with tempfile.TemporaryDirectory() as folder:
        fit_guide.run(
            *(run / each for each in inputs),
            Path(folder) / "model",
            seed=0,
            training=CONFIG["variants"]["guided"],
            most_kl=CONFIG["guide"]["most_kl"],
            compute=CONFIG["compute"],
        )
    return 1
