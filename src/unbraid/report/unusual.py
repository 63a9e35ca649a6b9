"""The unusual responses in words, and as statements on the page."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from unbraid.analysis.unusual.new_groups import PATTERN, PHRASE, WORDING, NewGroup
from unbraid.report.browsing.sample import Sample
from unbraid.report.browsing.subsets import Subsets
from unbraid.report.contents import Said, Statement
from unbraid.storage.frames import Table

GROUPS_SHOWN, GROUPS_PRINTED = 15, 3
LONGEST_LINE = 90  # characters
KINDS = {WORDING: "unusual wording", PATTERN: "a rare pattern", PHRASE: "a rare phrase"}


class ShownGroup(NamedTuple):
    number: int
    title: str
    line: str  # the odd place of its first member
    members: list[str]  # their ids
    as_new: NewGroup | None


def finding_of(group: NewGroup) -> str:
    """Describe a new group, with its number in the table of unusual responses."""
    return f"{described(group)} It is unusual group {group['group']}."


def described(group: NewGroup) -> str:
    """Say from which step a group appears, and in how many responses."""
    subject = f"the rare phrase {group['phrase']}" if group["phrase"] else KINDS[group["kind"]]
    what = f"{subject} appears from {group['since']}"
    what = f"In {group['within']}, {what}" if group["within"] else what[0].upper() + what[1:]
    return (
        f"{what}: in {group['responses']:,} of {group['out_of']:,} "
        f"{'rewarded ' * group['is_rewarded']}responses, to {group['prompts']:,} prompts, against "
        f"{group['earlier']:,} of {group['earlier_out_of']:,} before. "
        f"For example: «{_on_one_line(group['example'])}»"
    )


def shown_groups(unusual: Table) -> list[ShownGroup]:
    new, groups = {each["group"]: each for each in unusual.settings["new_groups"]}, []
    for rows in unusual.frame().partition_by("unusual_group")[:GROUPS_SHOWN]:
        first = rows.row(0, named=True)
        number, members = first["unusual_group"], rows["sample_id"].to_list()
        title = f"{KINDS[first['kind']]}, in {len(rows):,} response{'s' * (len(rows) > 1)}"
        title += f", new from {new[number]['since']}" if number in new else ""
        line = _on_one_line(first["response"][first["start"] : first["end"]])
        groups.append(ShownGroup(number, title, line, members, new.get(number)))
    return groups


def lines_on_the_unusual(groups: list[ShownGroup]) -> Iterator[str]:
    if groups:
        yield "The most unusual responses:"
    yield from (f"  group {e.number}, {e.title}: «{e.line}»" for e in groups[:GROUPS_PRINTED])


def statements_on(
    groups: list[ShownGroup], responses: Table, subsets: Subsets, sample: Sample
) -> Iterator[Statement]:
    """Yield a statement on each group, and reserve its members in the `sample`."""
    ids = responses.frame(["sample_id"])["sample_id"] if groups else pl.Series()
    for group in groups:
        is_member = ids.is_in(group.members).to_numpy()
        sample.cover(np.flatnonzero(is_member))
        said = Said(f"{group.title.capitalize()}: «{group.line}»")
        if group.as_new:
            said = Said(described(group.as_new))
        name = f"Unusual group {group.number}"
        query = [*subsets.among(f"the listed members of {name.lower()}", is_member), ("odd", "1")]
        yield Statement(f"unusual/{group.number}", name, said, query)


def _on_one_line(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= LONGEST_LINE else f"{text[: LONGEST_LINE - 1]}…"
