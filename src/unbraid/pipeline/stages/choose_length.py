"""Set the cap on a response's length from a first few samples, and say what the run will cost."""

import json
import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from transformers import PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.backbone.loading import Loading, load_base, load_outline
from unbraid.model.backbone.text import check_context, context_length, encode_prompt_rows
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.base_folders import identity
from unbraid.model.samples import ENDING_SHARE, NO_FRAMING, STEP, cap_for
from unbraid.pipeline.estimate import estimate
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Compute, Config, Vllm
from unbraid.storage.tables import Row, read_rows, read_settings

logger = logging.getLogger(__name__)
FIRST_SAMPLES = 32
LONGEST = 16384
REMEDY = (
    "Give sample.stop the strings that end a response, or use a model that is tuned to chat. To "
    "work on beginnings alone, set sample.max_new_tokens to a number."
)


def run(
    prompts: Path,
    base: Path,
    out: Path,
    *,
    framing: Row,
    seed: int,
    vllm: Vllm | None,
    compute: Compute,
    earlier: str,
    whole_config: Config,
) -> None:
    """`earlier` is the run's previous table of samples. Its cap is kept when prompts are added."""
    if cap := _earlier_cap(Path(earlier), base, framing):
        out.write_text(json.dumps({"max_new_tokens": cap}))
        return
    loading, rows = Loading.of(compute), read_rows(prompts, "prompts")
    model, tokenizer = (load_outline if vllm else load_base)(base, loading)
    ids = encode_prompt_rows(tokenizer, rows, framing)
    check_context(model, [row["prompt"] for row in rows], ids, 1)
    longest = min(LONGEST, (context_length(model) or 2 * LONGEST) - max(map(len, ids)))
    # Ids are hashes, so the first prompts are a random few.
    training = sorted((e["prompt_id"], n) for n, e in enumerate(rows) if e["split"] == "train")
    first = (training * FIRST_SAMPLES)[:FIRST_SAMPLES]
    requests = [Request(ids[n], stable_seed(seed, draw)) for draw, (_, n) in enumerate(first)]
    engine = vllm_engine(vllm, base, loading)
    with closing(Responder(tokenizer, FIRST_SAMPLES, engine, framing["stop"])) as responder:
        lengths = first_lengths(responder, model, requests, longest)
    cap = min(cap_for(lengths), longest)
    logger.info(
        "The first responses have about %.0f tokens, so the longest will be cut at %d. %s",
        fmean(lengths),
        cap,
        estimate(whole_config, model, rows, ids, fmean(lengths)),
    )
    out.write_text(json.dumps({"max_new_tokens": cap}))


def _earlier_cap(samples: Path, base: Path, framing: Row) -> int | None:
    with suppress(UserError):
        before = read_settings(samples, "samples")
        is_alike = all(before["sample"][key] == framing[key] for key in NO_FRAMING)
        if is_alike and before.get("cap_was_chosen") and before["model"] == identity(base):
            return int(before["sample"]["max_new_tokens"])
    return None


def first_lengths(
    responder: Responder, model: PreTrainedModel, requests: Sequence[Request], longest: int
) -> list[int]:
    """Sample until enough responses have ended, or to `longest` tokens. Return all their lengths.

    Sampling goes in rounds, so that a few responses that never end cost little.
    """
    lengths, going = list[int](), list(requests)
    length, allowed = 0, (1 - ENDING_SHARE) * len(requests)
    while len(going) > allowed and length < longest:
        more = min(max(2 * STEP, length // 2), longest - length)
        drawn = zip(going, responder.respond(model, going, more), strict=True)
        going = []
        for request, row in drawn:
            if row["finished"]:
                lengths.append(length + len(row["response_ids"]))
            else:
                ids = request.prompt_ids + row["response_ids"]
                going.append(replace(request, prompt_ids=ids, seed=request.seed // 2))
        length += more
    if len(going) > len(lengths):
        raise UserError(
            f"{len(going)} of the first {len(requests)} responses did not end within {length:,} "
            f"tokens, so most would be cut off. {REMEDY}"
        )
    return lengths + [length] * len(going)
