"""Sample y ~ p for some of the prompts, of every split. Wrong and unfinished responses stay in."""

import json
import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from unbraid import __version__
from unbraid.errors import UserError
from unbraid.model.backbone.loading import Loading, load_base, load_outline
from unbraid.model.backbone.text import check_context, encode_prompt_rows
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.base_folders import identity
from unbraid.model.guiding.feature_cache import FeatureCache, FeatureRecorder, dense_for
from unbraid.seeds import stable_id, stable_seed
from unbraid.settings.schema import Compute, Sample, Vllm
from unbraid.storage.shards import SAMPLES_IN_A_PART, Shard
from unbraid.storage.tables import Row, among, count_rows, read_settings, read_table, write_parts

logger = logging.getLogger(__name__)
RESPONSE = ["response", "response_ids", "finished", "sampler_scores"]


def run(
    prompts: Path,
    base: Path,
    out: Path,
    scratch: Path,
    length: Path | None = None,
    *,
    sample: Sample,
    seed: int,
    shard: int,
    vllm: Vllm | None,
    compute: Compute,
    earlier: str | None = None,
    code: str | None = None,
    keeps_states: tuple[str, int] | None = None,
) -> None:
    """Sample one shard, and reuse what an earlier run drew.

    `earlier` is the run's previous table of samples. `code` is this stage's fingerprint, so that
    nothing is reused after an edit. `length` holds the cap, if that was left to be chosen.
    `keeps_states` has the folder and the megabytes of the guide's feature cache.
    """
    loading = Loading.of(compute)
    cap = sample["max_new_tokens"] or json.loads(Path(length or "").read_bytes())["max_new_tokens"]
    model, tokenizer = (load_outline if vllm else load_base)(base, loading)
    size = max(1, SAMPLES_IN_A_PART // sample["per_prompt"])
    own = Shard(prompts, "prompts", size, shard, compute["shards"])

    def encoded(rows: list[Row]) -> list[list[int]]:
        ids = encode_prompt_rows(tokenizer, rows, sample)
        check_context(model, [row["prompt"] for row in rows], ids, cap)
        return ids

    def respond(rows: list[Row]) -> list[Row]:
        samples: list[Row] = [
            row | {"sample_id": stable_id(row["prompt"], draw), "prompt_ids": ids}
            for row, ids in zip(rows, encoded(rows), strict=True)
            for draw in range(sample["per_prompt"])
        ]
        responses = kept.responses(samples)
        new = [row for row in samples if row["sample_id"] not in responses]
        requests = [Request(e["prompt_ids"], stable_seed(seed, e["sample_id"])) for e in new]
        drawn = draw_responses(new, requests)
        responses |= zip([row["sample_id"] for row in new], drawn, strict=True)
        return [row | responses[row["sample_id"]] for row in samples]

    def draw_responses(new: list[Row], requests: list[Request]) -> list[Row]:
        if not keeps_states:
            return responder.respond(model, requests, cap)
        folder, megabytes = keeps_states
        count = count_rows(prompts, "prompts") * sample["per_prompt"]
        recorder = FeatureRecorder(dense := dense_for(megabytes, count, cap, model))
        drawn = responder.respond(model, requests, cap, recorder=recorder)
        if all_features := recorder.by_request():  # vLLM records none
            whole = (row | response for row, response in zip(new, drawn, strict=True))
            FeatureCache(Path(folder), settings["model"], dense).add(whole, all_features)
        return drawn

    prompt_ids = []
    for part in own.parts():  # so that a prompt too long is refused at once
        encoded(part.to_pylist())
        prompt_ids += part["prompt_id"].to_pylist()
    engine = vllm_engine(vllm, base, loading)
    settings: Row = {"sample": sample | {"max_new_tokens": cap}, "cap_was_chosen": bool(length)}
    settings |= {"seed": seed, "model": identity(base)}
    settings["sampler"] = "vllm" if vllm else "transformers"
    settings |= {"precision": compute["precision"], "version": __version__, "code": code}
    kept = EarlierSamples(Path(earlier) if earlier else None, settings, prompt_ids)
    batch, tokens = compute["sampling_batch"], compute["tokens_per_pass"]
    responder = Responder(tokenizer, batch, engine, sample["stop"], True, tokens_per_pass=tokens)
    with closing(responder):
        write_parts(out, "samples", own.results(respond, "samples", scratch, "sampling"), settings)


class EarlierSamples:
    """The samples in `path` to these prompts, if they were drawn under the same `settings`."""

    def __init__(self, path: Path | None, settings: Row, prompt_ids: Sequence[str]) -> None:
        self._table = None
        try:
            if path and path.exists() and _same_sampling(read_settings(path, "samples"), settings):
                columns = ["sample_id", "prompt_id", "prompt_ids", *RESPONSE]
                table = read_table(path, "samples", columns, among("prompt_id", prompt_ids))
                self._table = table.combine_chunks()
                logger.info("Up to %d samples that were drawn before are kept.", len(table))
        except UserError:
            logger.info("The earlier samples cannot be read, so all are drawn afresh.")

    def responses(self, samples: Sequence[Row]) -> dict[str, Row]:
        """Return the reusable responses by `sample_id`. A prompt whose tokens changed has none."""
        if self._table is None:
            return {}
        ids_of = {row["sample_id"]: row["prompt_ids"] for row in samples}
        rows = self._table.filter(among("sample_id", ids_of)).to_pylist()
        kept = (row for row in rows if row["prompt_ids"] == ids_of[row["sample_id"]])
        return {row["sample_id"]: {name: row[name] for name in RESPONSE} for row in kept}


def _same_sampling(before: Row, now: Row) -> bool:
    """Tell whether two tables' settings mean the same distribution and the same sampling code."""
    if any(before[key] != now[key] for key in ("model", "sampler")):  # None for a user's own table
        return False
    endings = [(e["sample"]["max_new_tokens"], e["sample"]["stop"]) for e in (before, now)]
    is_edited = before["version"] == now["version"] and before["code"] != now["code"]
    return (
        endings[0] == endings[1]
        and before["seed"] == now["seed"]
        and before["precision"] in (None, now["precision"])
        and not is_edited
    )
