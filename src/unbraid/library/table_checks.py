"""Checks of a user's table and functions that can be made before any work starts."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from unbraid.analysis.labellers import own_labeller
from unbraid.analysis.verifying.functions import Case
from unbraid.axes.defined import readers_for
from unbraid.axes.evidence.encoder import load_encoder
from unbraid.reading.groups import check_named_groups
from unbraid.reading.levels import Levels, levels_in
from unbraid.reading.prompts import Prompt, as_json, texts_by_group
from unbraid.reading.response_rows import Response
from unbraid.reading.responses import ResponseTable
from unbraid.reading.splits import split_prompts
from unbraid.settings.schema import Config
from unbraid.storage.tables import Row
from unbraid.user_functions import load_function

logger = logging.getLogger(__name__)
ADVISED_PROMPTS = 100  # a group with fewer prompts to search gets a warning


class Columns(NamedTuple):
    """Where a table has its prompts and responses. What is not given is recognised by name."""

    prompt: str | None = None
    template: str | None = None
    responses: Sequence[str] = ()

    @classmethod
    def in_config(cls, config: Mapping[str, Any]) -> "Columns":
        prompts = config["prompts"]
        return cls(prompts["column"], prompts["template"], config["responses"]["columns"])


def check_functions(config: Config) -> None:
    """Load each of the user's functions and patterns, so that a broken one is refused at once."""
    readers_for(config["define"])
    if config["encoder"]:
        load_encoder(config["encoder"])
    if config["labeller"]:
        own_labeller(config["labeller"])
    if config["verifier"]["function"]:
        load_function(config["verifier"]["function"], "verifier")


def levels_of(table: ResponseTable, config: Config) -> list[Levels]:
    """Return the levels of each column that the table is to be compared by."""
    by = config["compare"]["by"]
    return levels_in(lambda: ((e.columns, e.place, e.row_size) for e in table.responses()), by)


def checked_splits(prompts: list[Prompt], config: Config) -> tuple[list[Row], str]:
    """Split the prompts, and return their rows with a line that counts them."""
    rows = split_prompts(groups := texts_by_group(prompts), config["prompts"], config["seed"])
    check_named_groups(config, groups)
    _warn_of_too_few(rows, config)
    splits = Counter(row["split"] for row in rows)
    counts = ", ".join(f"{splits[name]} {name}" for name in ("train", "validation", "test"))
    return rows, f"{len(rows)} prompts: {counts}."


def cases_in(responses: Iterable[Response]) -> Iterator[Case]:
    """Yield the responses as a verifier gets them in a run, with columns as JSON gives them."""
    for each in responses:
        row = json.loads(as_json(each.columns) or "{}") | {"prompt": each.prompt.text}
        yield Case(row, each.text, each.spans, each.finished, each.place, each.row_size)


def _warn_of_too_few(rows: Sequence[Row], config: Config) -> None:
    holds_out = config["base"]["model"] or config["labeller"]
    searched = [row for row in rows if row["split"] == "train" or not holds_out]
    groups = Counter(row["group"] if config["use_groups"] else "all" for row in searched)
    group, count = groups.most_common()[-1]
    if count < ADVISED_PROMPTS:
        logger.warning(
            "The group %r has only %d prompts to search. With under %d, the search finds only the "
            "plainest strategies, and often none. Add prompts.",
            group,
            count,
            ADVISED_PROMPTS,
        )
    if config["sample"]["per_prompt"] < 2 and not config["responses"]["file"]:
        logger.warning(
            "With one response to each prompt, a topic may pass for a strategy. Raise "
            "sample.per_prompt."
        )
