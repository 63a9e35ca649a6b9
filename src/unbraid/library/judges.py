"""The sources of a taught axis's labels: a function, a server, a person, a column or a file."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from unbraid.axes.defined import COLUMN, labels_in_column
from unbraid.axes.server import Client, question_for_a_verdict
from unbraid.axes.teaching.labels import Label, as_flag, text_key
from unbraid.axes.teaching.session import Judge, Question
from unbraid.errors import UserError, first_line, for_a_terminal
from unbraid.reading.columns import folded, lookup
from unbraid.reading.formats import read_records
from unbraid.reading.response_frames import searched_frames
from unbraid.reading.sources import as_a_source
from unbraid.report.excerpts import both_ends
from unbraid.seeds import stable_id
from unbraid.storage.frames import Table

logger = logging.getLogger(__name__)
PROMPT_SHOWN = 2000  # characters, at a prompt's end
FEWEST_UNANSWERED = 5  # a server is given up if it answers none of this many questions in a row


def by_function(function: Callable[[str, str], Any]) -> Judge:
    def judge(questions: Sequence[Question]) -> Iterator[bool | None]:
        for prompt, text in questions:
            try:
                answer = as_flag(function(prompt, text))
            except Exception as error:
                raise UserError(
                    f"The judge failed on {text[:80]!r} ({type(error).__name__}: "
                    f"{first_line(error)}). It must take any (prompt, response), and return "
                    "True, False or None."
                ) from error
            yield answer

    return judge


def by_server(client: Client, description: str, unit: str, most_characters: int) -> Judge:
    unanswered = 0

    def judge(questions: Sequence[Question]) -> Iterator[bool | None]:
        nonlocal unanswered
        texts = ((both_ends(e.text, most_characters), e.prompt[-PROMPT_SHOWN:]) for e in questions)
        asked = [question_for_a_verdict(description, text, unit, prompt) for text, prompt in texts]
        for answer in client.ask(asked):
            if (unanswered := 0 if answer else unanswered + 1) >= FEWEST_UNANSWERED:
                raise UserError(
                    f"{client.server.model} gave no yes or no. Take a stronger chat model. "
                    "For one that reasons first, raise server.most_tokens."
                )
            yield answer == "yes" if answer else None

    return judge


def characters_sent(pool: pl.DataFrame, description: str, most_characters: int) -> float:
    """Return the mean length of a question to a server."""
    text = pl.col("shown").str.len_chars().clip(upper_bound=most_characters)
    prompt = pl.col("prompt").str.len_chars().clip(upper_bound=PROMPT_SHOWN)
    frame = len(question_for_a_verdict(description, "", "response", " ").text)
    return frame + float(pool.select((text + prompt).mean()).item() or 0)


def at_the_terminal(asking: str, budget: int) -> Judge:
    """Return a judge that asks a person. It hides the axis's guess, which would sway them."""
    count = 0

    def judge(questions: Sequence[Question]) -> Iterator[bool | None]:
        nonlocal count
        for prompt, text in questions:
            count += 1
            shown = f"\n── {count} of up to {budget} ──\n{prompt[-PROMPT_SHOWN:]}\n──\n{text}\n──"
            print(*map(_printable, shown.splitlines()), sep="\n", file=sys.stderr)
            answer = ""
            while answer not in ("y", "yes", "n", "no", "s", "skip"):
                question = f"{for_a_terminal(asking)}? y(es), n(o), s(kip) or q(uit and save): "
                print(question, end="", file=sys.stderr, flush=True)
                if (answer := (sys.stdin.readline() or "q").strip().lower()) in ("q", "quit"):
                    print(file=sys.stderr)
                    return
            yield None if answer[0] == "s" else answer[0] == "y"

    return judge


def _printable(line: str) -> str:
    return "".join(e if e.isprintable() or e == "\t" else ascii(e)[1:-1] for e in line)


def with_a_journal(judge: Judge, file: Path) -> Judge:
    """Write each answer to `file` at once, so that after a kill no question is asked again."""
    known: dict[str, bool] = {}
    for line in file.read_bytes().splitlines() if file.is_file() else ():
        with suppress(ValueError, TypeError):  # a kill may have cut a line short
            key, answer = json.loads(line)
            known[key] = answer

    def remembering(questions: Sequence[Question]) -> Iterator[bool | None]:
        keys = [stable_id(*each) for each in questions]
        is_new = [key not in known for key in keys]
        answers = judge([each for each, new in zip(questions, is_new, strict=True) if new])
        for key, new in zip(keys, is_new, strict=True):
            try:
                answer = next(answers) if new else known[key]
            except StopIteration:
                return
            if new and answer is not None:
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("a") as stream:
                    stream.write("\n" + json.dumps([key, answer]))
            yield answer

    return remembering


def given_labels(source: Any, name: str, responses: Table, is_by_sentence: bool) -> list[Label]:
    """Return the labels in "column:NAME" of the table, or in another table."""
    if not (isinstance(source, str) and source.startswith(COLUMN)):
        return _matched(_rows_in(source, name, is_by_sentence), responses, is_by_sentence)
    if is_by_sentence:
        raise UserError("A column labels whole responses. For sentences, give a file of labels.")
    try:
        labels = labels_in_column(column := source.removeprefix(COLUMN), responses)
    except ValueError as error:
        raise UserError(
            f"In {source}, {error}. Use yes and no, and leave the rest empty."
        ) from None
    if not labels:
        raise UserError(f"No response has a label under {column!r}. Check the column's name.")
    return labels


def _rows_in(
    source: Any, name: str, is_by_sentence: bool
) -> list[tuple[str | None, str | None, bool]]:
    """Return the id, the text and the label of each labelled row. A row has an id or a text."""
    with TemporaryDirectory() as scratch:
        table = as_a_source(source, Path(scratch))
        records = list(read_records(table, ["label", folded(name)]))
    # A table from `by_response` has the axis's own guesses under its name, and those are no labels.
    has_labels = any("label" in map(folded, record.fields) for record in records)
    columns, rows = ["sentence"] * is_by_sentence + ["response", "text"], []
    for record in records:
        try:
            label = as_flag(lookup(record.fields, "label" if has_labels else name))
        except ValueError as error:
            raise UserError(f"{record.where}: {error}. Use yes, no or nothing.") from None
        texts = (lookup(record.fields, each) for each in columns)
        text = next((str(each) for each in texts if each not in (None, "")), None)
        sample_id = None if is_by_sentence else lookup(record.fields, "sample_id")
        if label is not None and text is None and not sample_id:
            raise UserError(f"{record.where}: a label needs a `{columns[0]}` beside it.")
        if label is not None:
            rows.append((str(sample_id).strip() if sample_id else None, text, label))
    if not rows:
        raise UserError(f"{table} has no labels. Give it the columns `{columns[0]}` and `label`.")
    return rows


def _matched(
    rows: Sequence[tuple[str | None, str | None, bool]], responses: Table, is_by_sentence: bool
) -> list[Label]:
    """Give each label the model's own text of its response. Any other text is taken as it is."""
    wanted = {key for sample_id, text, _ in rows for key in (sample_id, text and text_key(text))}
    own: dict[str | None, str] = {}
    for part in searched_frames(responses, True) if not is_by_sentence else ():
        for sample_id, text, whole in part["sample_id", "response", "whole"].rows():
            own |= dict.fromkeys(wanted & {sample_id, whole and text_key(whole)} - {None}, text)
    labels = []
    for sample_id, text, is_yes in rows:
        text = own.get(sample_id, own.get(text and text_key(text), text))
        if text is None:
            raise UserError(f"No response has the sample_id {sample_id!r}. Give its text instead.")
        labels.append(Label(text=text, prompt_id=None, is_yes=is_yes, origin="given"))
    return labels
