"""`teach`: from a user's request to published results that have the taught axis."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from unbraid.axes.adding import with_new_values
from unbraid.axes.axes import Axes, id_of_table
from unbraid.axes.axis import DEFINED, Axis
from unbraid.axes.checks import with_checked_values, with_earlier_checks
from unbraid.axes.defined import COLUMN, with_taught_axis
from unbraid.axes.readers.labels import ColumnReader
from unbraid.axes.readers.taught import TaughtReader, file_of_taught
from unbraid.axes.server import Client, Server
from unbraid.axes.teaching.labels import Label, Sample, text_key
from unbraid.axes.teaching.pool import MOST_STARTS, START, pool_of
from unbraid.axes.teaching.session import Judge, Material, Session
from unbraid.errors import UserError
from unbraid.library import judges
from unbraid.library.choosing import flagged_value
from unbraid.library.results import Published
from unbraid.seeds import stable_id
from unbraid.settings.axis_names import DROP, FLAT_AXIS, is_number
from unbraid.user_functions import TAUGHT, is_a_function, load_function

logger = logging.getLogger(__name__)
TERMINAL = "terminal"


@dataclass(frozen=True)
class Lesson:
    """What a user asks `teach` to do. `Discovery.teach` explains the fields."""

    name: str
    description: str | None = None
    judge: Callable[[str, str], Any] | str | Server | None = None
    budget: int = 200
    examples: Sequence[str] = ()
    labels: Any = None
    like: int | str | None = None
    unusual: int | None = None
    by_sentence: bool = False
    encoder: str | None = None
    overwrite: bool = False
    # The `sample_id` and `label` of responses that a reader of the page chose to check.
    marks: Sequence[dict[str, Any]] = ()


class Taught(NamedTuple):
    reader: TaughtReader
    failure: BaseException | None  # what stopped the judge; the labels before it were learnt


def teach(
    published: Published, lesson: Lesson, keeps_a_journal: bool = False, only_looks: bool = False
) -> Taught | None:
    """Get the labels, and learn the reader. With `only_looks`, stop before the first question."""
    results, earlier = published.results, _earlier_axis(published, lesson)
    material, starts = _material(published, lesson, earlier), _starts(published, lesson)
    if lesson.unusual is not None:
        material = _with_odd_places(material, starts, has_a_judge=bool(lesson.judge))
    how = material.is_by_sentence, bool(material.encoder), material.seed
    pool = pool_of(results.responses, *how, starts.select(*START))
    if pool.is_empty():
        raise UserError("No response has any text. Teach on a table that has some.")
    judge = _judge(published, lesson, material, pool)
    if only_looks:
        return None
    if judge and keeps_a_journal and published.report and not isinstance(lesson.judge, Server):
        judge = judges.with_a_journal(judge, published.report.parent / journal_of(lesson))
    reader = (session := Session(pool, material)).run(judge, lesson.budget)
    if session.failure and not session.asked:
        raise session.failure
    # A column may label more responses than are learnt from and stored.
    known = {**earlier.known, **reader.known} if earlier else reader.known
    return Taught(replace(reader, known=known), session.failure)


def published_with(published: Published, name: str, reader: TaughtReader) -> Published:
    """Return the results with the taught axis, and their tables and page, in memory."""
    changed = with_taught(published, name, reader)
    return changed.again(changed.config)


def with_taught(published: Published, name: str, reader: TaughtReader) -> Published:
    """Add the taught axis to the results and the config. No other axis is read again."""
    results, config = published.results, published.config
    axes = with_taught_axis(results.fitted, results.responses, config, name, reader)
    values = with_new_values(
        axes,
        results.responses,
        results.values,
        None,
        lambda e: (e.source, e.name) == (DEFINED, name),
    )
    axes = with_earlier_checks(axes, results.fitted)
    values = with_checked_values(axes, results.responses, values, None)
    config = {**config, "define": config["define"] | definition_of(name)}
    return replace(published, results=replace(results, fitted=axes, values=values), config=config)


def journal_of(lesson: Lesson) -> str:
    """Return the file, in a folder, with the answers of a session that has not been saved yet."""
    return f".scratch/teach/{stable_id(lesson.name, str(lesson.judge), lesson.description or '')}"


def one_judge(judge: Any, server: Server | None) -> Any:
    if judge is not None and server:
        raise UserError("Give a judge or a server, and not both.")
    return server or judge


def definition_of(name: str) -> dict[str, str]:
    """Return the entry under `define` by which a folder's config keeps a taught axis."""
    return {name: TAUGHT + file_of_taught(name)}


def _defined_axis(axes: Axes, name: str) -> Axis | None:
    every = (axis for group in axes.groups.values() for axis in group.axes)
    return next((each for each in every if (each.source, each.name) == (DEFINED, name)), None)


def _earlier_axis(published: Published, lesson: Lesson) -> TaughtReader | None:
    """Check the lesson, and return the reader that it goes on from, if there is one."""
    name, budget = lesson.name, lesson.budget
    if not (isinstance(name, str) and name.strip()) or is_number(name) or name in (DROP, FLAT_AXIS):
        raise UserError(f"{name!r} cannot be the name of an axis. Use another word.")
    if not isinstance(budget, int) or budget < 0:
        raise UserError(f"The budget is a number of labels, such as 200; got {budget!r}.")
    axis, named = (
        _defined_axis(published.results.fitted, name),
        published.results.named(published.config),
    )
    is_taken = any(e.name == name for group in named.groups.values() for e in group.axes)
    if not (axis and isinstance(axis.reader, TaughtReader | ColumnReader)) and (axis or is_taken):
        raise UserError(
            f"There is an axis {name!r} already. If it is a taught axis that you renamed, give the "
            "name that it was taught under. Else take another name, and start from that axis with "
            "--like (in Python, like=)."
        )
    if axis and not _defined_axis(named, name) and not _is_renamed(named, axis):
        raise UserError(f"The axis {name!r} is dropped under `axes` in the config. Remove that.")
    reader = axis and axis.reader
    # The folder's file may be ahead of its axes, in a run that has yet to train again.
    if published.report and (file := published.report.parent / file_of_taught(name)).is_file():
        reader = reader if lesson.overwrite else TaughtReader.load(file)
    if not isinstance(reader, TaughtReader) or lesson.overwrite:
        return None
    differs = lesson.description and reader.description not in (None, lesson.description)
    if differs or lesson.by_sentence > reader.is_by_sentence:
        was = f"the description {reader.description!r}" if differs else "whole responses"
        raise UserError(
            f"The labels of {name!r} are for {was}. Take another name, or discard those labels "
            "with --overwrite (in Python, overwrite=True)."
        )
    return reader


def _is_renamed(named: Axes, axis: Axis) -> bool:
    return any(e.reader is axis.reader for group in named.groups.values() for e in group.axes)


def _material(published: Published, lesson: Lesson, earlier: TaughtReader | None) -> Material:
    config, responses = published.config, published.results.responses
    is_by_sentence = earlier.is_by_sentence if earlier else lesson.by_sentence
    examples = [lesson.examples] if isinstance(lesson.examples, str) else list(lesson.examples)
    if not all(isinstance(each, str) and each.strip() for each in examples):
        raise UserError("An example is a response or a sentence that shows the behaviour.")
    new = [Label(text=each, prompt_id=None, is_yes=True, origin="example") for each in examples]
    defined = config["define"].get(lesson.name, "")
    column = defined if defined.startswith(COLUMN) and not lesson.overwrite else None
    for source in (each for each in (column, lesson.labels) if each is not None):
        new += judges.given_labels(source, lesson.name, responses, is_by_sentence)
    if lesson.marks:
        marks = judges.given_labels(lesson.marks, lesson.name, responses, is_by_sentence)
        ids = (row["sample_id"] for row in lesson.marks)
        new += [e | {"origin": "marked", "sample_id": n} for e, n in zip(marks, ids, strict=True)]
    labels, samples = _corrected(earlier, new)
    encoder = lesson.encoder or (earlier.encoder if earlier else config["encoder"])
    if encoder and os.path.isdir(encoder):  # noqa: PTH112 (it never raises)
        encoder = str(Path(encoder).absolute())
    description = lesson.description or (earlier.description if earlier else None)
    return Material(
        labels,
        samples,
        hints=[description] if description else [],
        description=description,
        is_by_sentence=is_by_sentence,
        encoder=encoder,
        table_id=id_of_table(responses),
        seed=earlier.seed if earlier else config["seed"],
    )


def _corrected(
    earlier: TaughtReader | None, new: Sequence[Label]
) -> tuple[list[Label], list[Sample]]:
    """Return all the labels and samples. A new label replaces any earlier one of the same text."""
    by_text = {text_key(each["text"]): each for each in new}
    if not earlier:
        return list(by_text.values()), []
    kept = [each for each in earlier.labels if text_key(each["text"]) not in by_text]
    samples = [
        sample | {"labels": [by_text.get(text_key(e["text"]), e) for e in sample["labels"]]}
        for sample in earlier.samples
    ]
    return [*kept, *by_text.values()], samples


def _starts(published: Published, lesson: Lesson) -> pl.DataFrame:
    """Return the places to ask about first: those of an unusual group, or of another axis."""
    if lesson.unusual is not None:
        listed = published.results.listed(published.config)
        rows = listed.frame().filter(pl.col("unusual_group").cast(pl.String) == str(lesson.unusual))
        if rows.is_empty():
            raise UserError(f"There is no unusual group {lesson.unusual!r}. The report lists them.")
        return rows
    if lesson.like is None:
        return pl.DataFrame(schema=START)
    if not lesson.judge:
        raise UserError("Starting from an axis needs a judge, to say where that axis is wrong.")
    has_it = flagged_value(published.results.named(published.config), lesson.like)
    parts = published.assignments.frames(["sample_id", "group", "axis", "value"])
    ids = pl.concat(part.filter(has_it).select("sample_id") for part in parts)
    ids = ids.sort("sample_id").head(2 * MOST_STARTS)
    places = published.spans.frames([*START, "group", "axis", "value"]) if published.spans else ()
    marked = [part.filter(has_it).select(*START).join(ids, "sample_id") for part in places]
    return ids.join(
        pl.concat([pl.DataFrame(schema=START), *marked]), "sample_id", "left", maintain_order="left"
    )


def _with_odd_places(material: Material, group: pl.DataFrame, has_a_judge: bool) -> Material:
    """Add a group's odd sentences: as hints or, if no judge can confirm them, as examples."""
    texts = [text[start:end] for text, start, end in group["response", "start", "end"].rows()]
    if has_a_judge:
        return replace(material, hints=[*material.hints, *texts[:MOST_STARTS]])
    known = {each["text"] for each in material.labels}
    new = (each for each in dict.fromkeys(texts) if each not in known)
    examples = [Label(text=each, prompt_id=None, is_yes=True, origin="example") for each in new]
    return replace(material, labels=[*material.labels, *examples])


def _judge(
    published: Published, lesson: Lesson, material: Material, pool: pl.DataFrame
) -> Judge | None:
    """Return the judge that the lesson names. For a server, say first what it will be sent."""
    judge, description = lesson.judge, material.description
    if judge is None:
        return None
    if callable(judge):
        return judges.by_function(judge)
    if isinstance(judge, Server):
        if not description:
            raise UserError("A server needs a --description, such as 'gives up on the task'.")
        settings, unit = (
            published.config["server"],
            "sentence" if material.is_by_sentence else "response",
        )
        requests, limit = min(lesson.budget, len(pool)), settings["characters"]
        characters = requests * judges.characters_sent(pool, description, limit)
        logger.warning("%s", judge.cost(f"a {unit} and its prompt in each", requests, characters))
        if cut := (pool["shown"].str.len_chars() > limit).sum():
            logger.warning("%d texts are over server.characters, and would lose their middle.", cut)
        client = Client(judge, settings, published.report.parent if published.report else None)
        return judges.by_server(client, description, unit, limit)
    if judge == TERMINAL:
        return judges.at_the_terminal(description or lesson.name, lesson.budget)
    if not (isinstance(judge, str) and is_a_function(judge)):
        raise UserError(
            f"A judge is a function, FILE.py:FUNCTION or `terminal`; got {judge!r:.80}. For a "
            "server, give --judge-server (in Python, judge_server=)."
        )
    return judges.by_function(load_function(judge, "judge"))
