"""A user's responses as the model's tokens, in place of samples. Each counts as finished."""

import json
from pathlib import Path

from unbraid.backbone.loading import Loading, load_outline
from unbraid.backbone.text import check_context, encode_prompts, encode_responses
from unbraid.storage.base_folders import identity
from unbraid.storage.tables import Row, read_parts, write_parts


def run(responses: Path, base: Path, out: Path, *, template: Row, trust_remote_code: bool) -> None:
    model, tokenizer = load_outline(base, Loading(trust_remote_code=trust_remote_code))

    def encoded(rows: list[Row]) -> list[Row]:
        turns = [json.loads(row["messages"]) if row["messages"] else row["prompt"] for row in rows]
        prompts = encode_prompts(tokenizer, turns, None, template)
        answers = encode_responses(tokenizer, [row["response"] for row in rows], True, template)
        for row, x, y in zip(rows, prompts, answers, strict=True):
            check_context(model, [row["prompt"]], [x], len(y), "the response's length")
            row |= {"prompt_ids": x, "response_ids": y, "finished": True}
        return rows

    parts = (encoded(part.to_pylist()) for part in read_parts(responses, "responses"))
    write_parts(
        out,
        "samples",
        parts,
        {"model": identity(base), "sampler": None, "sample": {"template": template}},
    )
