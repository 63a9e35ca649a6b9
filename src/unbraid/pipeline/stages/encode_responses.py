"""Tokenize a user's responses, which then serve as the run's samples."""

from pathlib import Path

from unbraid.errors import UserError
from unbraid.model.backbone.loading import Loading, load_outline
from unbraid.model.backbone.text import check_context, encode_prompt_rows, encode_responses
from unbraid.model.folders.base_folders import identity
from unbraid.model.samples import NO_FRAMING
from unbraid.reading.transcripts import ONLY_SINGLE_REPLIES, has_tools_or_turns
from unbraid.storage.tables import Row, read_parts, read_table, write_parts


def run(responses: Path, base: Path, out: Path, *, template: Row, trust_remote_code: bool) -> None:
    spans = read_table(responses, "responses", ["spans"])["spans"].drop_null().to_pylist()
    if any(map(has_tools_or_turns, spans)):
        raise UserError(f"The table has tool calls or several turns. {ONLY_SINGLE_REPLIES}")
    model, tokenizer = load_outline(base, Loading(trust_remote_code=trust_remote_code))
    framing = NO_FRAMING | {"template": template}

    def encoded(rows: list[Row]) -> list[Row]:
        prompts = encode_prompt_rows(tokenizer, rows, framing)
        for row, x in zip(rows, prompts, strict=True):
            # A cut-off response gets no end token, or the model would learn to stop there.
            finished = row["finished"] is not False or not row["response"]
            (y,) = encode_responses(tokenizer, [row["response"]], finished, template)
            check_context(model, [row["prompt"]], [x], len(y), "the response's length")
            row |= {"prompt_ids": x, "response_ids": y, "finished": finished}
        return rows

    parts = (encoded(part.to_pylist()) for part in read_parts(responses, "responses"))
    settings = {"model": identity(base), "sampler": None, "sample": framing}
    write_parts(out, "samples", parts, settings)
