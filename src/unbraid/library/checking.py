"""`unbraid check`: shows how a file is read, before any run. Nothing is written."""

import json
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from unbraid.analysis.judging import has_verifier
from unbraid.analysis.verifying.cells import golds_in
from unbraid.analysis.verifying.verdicts import Tally, Verdict
from unbraid.analysis.verifying.verifiers import Judge, check_answers_column
from unbraid.errors import UserError, for_a_terminal
from unbraid.library.run_folder import threads_of
from unbraid.library.table_checks import cases_in, levels_of
from unbraid.reading.columns import lookup
from unbraid.reading.formats import read_records
from unbraid.reading.levels import Levels
from unbraid.reading.overview import SHOWN, overview, quoted
from unbraid.reading.prompts import Prompt, PromptReader, read_prompts
from unbraid.reading.response_columns import NoResponseColumn
from unbraid.reading.response_rows import Response
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_file
from unbraid.settings.editing import combined
from unbraid.settings.schema import Config
from unbraid.settings.validation import resolve
from unbraid.storage.tables import ROWS_AT_ONCE, Row

logger = logging.getLogger(__name__)


@dataclass
class Reading:
    """What `check` found in a file."""

    prompts: list[Prompt]
    table: ResponseTable | None = None
    tallies: list[Tally] = field(default_factory=list)
    examples: list[Row] = field(default_factory=list)
    levels: list[Levels] = field(default_factory=list)

    def as_json(self) -> str:
        scores = {
            e.name: {"scored": e.scored, "mean_score": e.mean, "problems": e.problems}
            for e in self.tallies
        }
        first, table = next(iter(self.tallies), Tally("")), self.table
        facts: Row = {
            "prompts": len(self.prompts),
            "responses": table.size if table else 0,
        }
        facts |= {"scored": first.scored, "mean_score": first.mean, "scores": scores}
        if table:
            facts |= {"prompt_columns": list(table.reader.taken), "response_columns": table.columns}
            facts |= {"left_out": table.left_out, "cut_off": table.cut_off, "rows": self.examples}
        return json.dumps(facts)

    def as_text(self, everything: bool) -> Iterator[str]:
        yield from overview(self.prompts, everything)
        if table := self.table:
            sizes, total = table.counts.values(), table.size
            fewest, most = min(sizes), max(sizes)
            each = f"{fewest} to {most}" if fewest < most else most
            yield f"\nresponses: {total}, for each prompt: {each}"
            yield f"with tool calls or several turns: {table.with_tools_or_turns}"
            yield for_a_terminal(
                f"prompt from {list(table.reader.taken)}, response from {table.columns}"
            )
        for levels in self.levels:
            first, *_, last = labels = levels.labels
            which = f"in order from {first!r} to {last!r}" if levels.is_ordered else labels
            yield for_a_terminal(f"levels of {levels.column!r}: {len(labels)}, {which}")
        for tally in self.tallies:
            mean = "" if tally.mean is None else f", mean: {tally.mean:.4g}"
            yield for_a_terminal(f"scored by {tally.name!r}: {tally.scored}{mean}")
            yield from map(for_a_terminal, tally.remarks())
        for example in self.examples:
            yield ""
            for name, value in example.items():
                if name != "finished" or not value:
                    shown = quoted(value, everything) if isinstance(value, str) else repr(value)
                    yield f"  {name}: {shown}"


def check(
    source: Any,
    kind: str | None,
    overlays: Sequence[Path | Mapping[str, Any]],
    settings: Sequence[tuple[str, Any]],
    everything: bool,
    cores: str | None,
) -> Reading:
    """Read a table. `kind` is "prompts" or "responses", or None to decide from its columns."""
    with tempfile.TemporaryDirectory() as folder:
        file = as_a_file(source, Path(folder))
        own: list[tuple[str, Any]] = [
            ("run", []),
            ("prompts.file", None),
            ("responses.file", str(file)),
        ]
        return _read(
            file,
            resolve(combined(overlays, [*settings, *own])),
            kind,
            everything,
            threads_of(cores),
        )


def _read(file: Path, config: Config, kind: str | None, everything: bool, workers: int) -> Reading:
    how, verifier = (config["prompts"]["column"], config["prompts"]["template"]), config["verifier"]
    if kind == "prompts":
        reading = Reading(read_prompts(file, *how))
    else:
        reading = _responses_or_prompts(file, config, is_certain=bool(kind))
    if (table := reading.table) is None:
        if verifier["answers"]:
            check_answers_column(verifier["answers"], (each.columns for each in reading.prompts))
        return reading
    reading.levels = levels_of(table, config)
    if max(table.counts.values()) < 2:
        logger.warning("Each prompt has one response. A search does better with several.")
    if not has_verifier(verifier):
        shown = islice(table.responses(), None if everything else SHOWN)
        reading.examples = [_example(each, config, [], []) for each in shown]
        return reading
    with closing(
        Judge(verifier, lambda: cases_in(table.responses()), table.dealt, workers)
    ) as judge:
        reading.tallies, remaining = list(map(Tally, judge.names)), table.responses()
        while part := list(islice(remaining, ROWS_AT_ONCE)):
            for response, verdicts in zip(part, judge.verdicts(list(cases_in(part))), strict=True):
                for tally, verdict in zip(reading.tallies, verdicts, strict=True):
                    tally.add(verdict)
                if everything or len(reading.examples) < SHOWN:
                    reading.examples.append(_example(response, config, judge.names, verdicts))
    return reading


def _responses_or_prompts(file: Path, config: Config, is_certain: bool) -> Reading:
    """Read the file as responses. If it has none and may be prompts, read it as prompts."""
    how = config["prompts"]["column"], config["prompts"]["template"]
    columns = config["responses"]["columns"]
    is_certain = is_certain or bool(columns or config["verifier"]["scores"])
    try:
        table = ResponseTable(file, *how, columns)
    except NoResponseColumn as error:
        if is_certain:
            raise
        prompts = read_prompts(file, *how)
        # Rows that repeat their prompts are meant as responses.
        rows = sum(1 for _ in read_records(file, PromptReader(file, *how).headings))
        if rows >= 2 * len(prompts):
            raise UserError(f"{error} To check prompts alone, give them to --prompts.") from error
        return Reading(prompts)
    if not is_certain and table.may_be_prompts():
        return Reading(read_prompts(file, *how))
    return Reading(table.prompts, table)


def _example(
    response: Response, config: Config, names: Sequence[str], verdicts: Sequence[Verdict]
) -> Row:
    row: Row = {"prompt": response.prompt.text, "response": response.text}
    row |= {"finished": response.finished}
    if column := config["verifier"]["answers"]:
        row["right_answers"] = golds_in(lookup(response.columns, column))
    for first in verdicts[:1]:
        if column or first.get("answer"):
            row["answer"] = first.get("answer")
        row |= {"score": first.get("score"), "is_right": first.get("is_right")}
        row |= {"problem": first["problem"]} if first.get("problem") else {}
    if len(names) > 1:
        row["scores"] = {name: e.get("score") for name, e in zip(names, verdicts, strict=True)}
    return row
