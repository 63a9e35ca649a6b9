"""Sample y ~ p for the prompts of every split. Wrong and unfinished responses stay in."""

from __future__ import annotations

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.model.base import load_base, pick_device
from unbraid.model.text import check_context, encode_prompts
from unbraid.sampling.interface import Request
from unbraid.sampling.responses import Responder
from unbraid.seeds import stable_id, stable_seed
from unbraid.tables import Row, read_rows, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Compute, Sample

logger = logging.getLogger(__name__)


def run(
    prompts: Path,
    base: Path,
    out: Path,
    *,
    sample: Sample,
    sampler: str,
    seed: int,
    compute: Compute,
) -> None:
    model, tokenizer = load_base(base, pick_device(compute["device"]))
    rows = read_rows(prompts, "prompts")
    texts = [row["prompt"] for row in rows]
    encoded = encode_prompts(
        tokenizer,
        [json.loads(row["messages"]) if row["messages"] else row["prompt"] for row in rows],
    )
    check_context(model, texts, encoded, sample["max_new_tokens"])
    samples: list[Row] = [
        row | {"sample_id": stable_id(row["prompt"], draw), "prompt_ids": ids}
        for row, ids in zip(rows, encoded, strict=True)
        for draw in range(sample["per_prompt"])
    ]
    requests = [Request(row["prompt_ids"], stable_seed(seed, row["sample_id"])) for row in samples]
    responder = Responder(model, tokenizer, sampler, sample["max_new_tokens"], compute)
    for row, response in zip(samples, responder.respond(requests), strict=True):
        row.update(response)
    if unfinished := sum(not row["finished"] for row in samples):
        logger.warning(
            "%d of %d responses (%.1f%%) reached sample.max_new_tokens. They stay in, flagged.",
            unfinished,
            len(samples),
            100 * unfinished / len(samples),
        )
    write_table(out, "samples", samples, {"sample": sample, "sampler": sampler, "seed": seed})
