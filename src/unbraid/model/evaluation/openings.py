"""A cheap rival to steering by a code: the base model, made to begin as that cluster does."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from transformers import PreTrainedModel

from unbraid.axes.names import OPENING_TOKENS
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row


def typical_openings(
    clustered: Sequence[Row], length: int = OPENING_TOKENS
) -> dict[int, list[int]]:
    """For each code, the opening whose share most exceeds its shares in all other codes together.

    The plain commonest may be the same for two codes, and by counts a rare code would get an
    opening that it had once. Either would make the rival too weak.
    """
    counts: dict[int, Counter[tuple[int, ...]]] = defaultdict(Counter)
    for row in clustered:
        ids = row["response_ids"][:-1] if row["finished"] else row["response_ids"]
        counts[row["code"]][tuple(ids[:length])] += 1
    totals = {code: own.total() for code, own in counts.items()}

    def lead(code: int, ids: tuple[int, ...]) -> float:
        shares = {other: own[ids] / totals[other] for other, own in counts.items()}
        return 2 * shares[code] - sum(shares.values())

    return {
        code: list(max(sorted(own), key=partial(lead, code)))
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
