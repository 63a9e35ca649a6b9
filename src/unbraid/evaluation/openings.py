"""A cheap rival to steering by a code: the base model, made to begin as that cluster does."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from transformers import PreTrainedModel

from unbraid.discovery.names import OPENING_TOKENS
from unbraid.engines.interface import Request
from unbraid.engines.responder import Responder
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row


def typical_openings(
    clustered: Sequence[Row], length: int = OPENING_TOKENS
) -> dict[int, list[int]]:
    """For each code, the opening that it has most often beyond all other codes together.

    The plain commonest may be the same for two codes, which would make the rival too weak.
    """
    counts: dict[int, Counter[tuple[int, ...]]] = defaultdict(Counter)
    for row in clustered:
        ids = row["response_ids"][:-1] if row["finished"] else row["response_ids"]
        counts[row["code"]][tuple(ids[:length])] += 1
    overall = sum(counts.values(), Counter())
    return {
        code: list(max(sorted(own), key=lambda ids: 2 * own[ids] - overall[ids]))
        for code, own in sorted(counts.items())
    }


def with_forced_openings(
    responder: Responder,
    base: PreTrainedModel,
    prompts: Sequence[Row],
    openings: dict[int, list[int]],
    repeats: int,
    seed: int,
    max_new_tokens: int,
) -> list[Row]:
    """Rows of the generations table, less the variant."""
    trials = [(row, code, n) for row in prompts for code in openings for n in range(repeats)]
    requests = [
        Request(row["prompt_ids"] + openings[code], stable_seed(seed, row["prompt_id"], code, n))
        for row, code, n in trials
    ]
    rests = responder.respond(base, requests, max(1, max_new_tokens - OPENING_TOKENS))
    rows = []
    for (prompt, code, _), rest in zip(trials, rests, strict=True):
        ids = openings[code] + rest["response_ids"]
        rows.append(
            {column: prompt[column] for column in ("prompt_id", "group", "prompt")}
            | {"seed": seed, "kind": "opening", "draw": code, "code": code, "response_ids": ids}
            | {"response": responder.text(ids, rest["finished"])}
            | {"finished": rest["finished"]}
        )
    return rows
