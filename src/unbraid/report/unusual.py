"""The unusual responses in words, and as a section of the page."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl

from unbraid.analysis.unusual.new_groups import PATTERN, PHRASE, WORDING, NewGroup
from unbraid.report.excerpts import both_ends
from unbraid.storage.frames import Table

GROUPS_SHOWN, MEMBERS_SHOWN, GROUPS_PRINTED = 15, 5, 3
AROUND, LONGEST_PLACE, LONGEST_PROMPT, LONGEST_LINE = 160, 400, 240, 90  # characters
KINDS = {WORDING: "unusual wording", PATTERN: "a rare pattern", PHRASE: "a rare phrase"}


class Excerpt(NamedTuple):
    rank: int
    prompt: str
    before: str
    place: str
    after: str


class ShownGroup(NamedTuple):
    number: int
    title: str
    line: str  # the odd place of its first member
    excerpts: list[Excerpt]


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


def shown_groups(unusual: Table, shown_prompt: Callable[[str], str]) -> list[ShownGroup]:
    """Return the first groups, each with its first members."""
    new = {each["group"]: each["since"] for each in unusual.settings["new_groups"]}
    groups = []
    for rows in unusual.frame().partition_by("unusual_group")[:GROUPS_SHOWN]:
        number, kind = rows["unusual_group"][0], KINDS[rows["kind"][0]]
        title = f"{kind}, in {len(rows):,} response{'s' * (len(rows) > 1)}"
        title += f", new from {new[number]}" if number in new else ""
        excerpts = list(_excerpts(rows.head(MEMBERS_SHOWN), shown_prompt))
        groups.append(ShownGroup(number, title, _on_one_line(excerpts[0].place), excerpts))
    return groups


def lines_on_the_unusual(groups: list[ShownGroup]) -> Iterator[str]:
    if groups:
        yield "The most unusual responses:"
    yield from (f"  group {e.number}, {e.title}: «{e.line}»" for e in groups[:GROUPS_PRINTED])


def _excerpts(rows: pl.DataFrame, shown_prompt: Callable[[str], str]) -> Iterator[Excerpt]:
    for rank, prompt, text, start, end in rows["rank", "prompt", "response", "start", "end"].rows():
        before = "…" * (start > AROUND) + text[max(0, start - AROUND) : start]
        after = text[end : end + AROUND] + "…" * (end + AROUND < len(text))
        prompt = both_ends(shown_prompt(prompt), LONGEST_PROMPT)
        yield Excerpt(rank, prompt, before, both_ends(text[start:end], LONGEST_PLACE), after)


def _on_one_line(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= LONGEST_LINE else f"{text[: LONGEST_LINE - 1]}…"
