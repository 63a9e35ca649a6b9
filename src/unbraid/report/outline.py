"""How the axes are presented, on the page and in a terminal: their titles, shares and order."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import DEFINED, Axis, Part
from unbraid.axes.readers.labels import LabelReader
from unbraid.axes.readers.rule import RuleReader, StepRuleReader
from unbraid.axes.readers.taught import TaughtReader
from unbraid.axes.rules.naming import names_of
from unbraid.settings.axis_names import namings_in
from unbraid.storage.frames import Table

# A name that a language model wrote becomes the title only if its balanced accuracy reaches this.
LEAST_NAME_SCORE = 0.7
# The opening settles an axis if its accuracy is this far along from chance (0) to certainty (1).
SETTLED_ABOVE = 0.85


@dataclass(frozen=True)
class ShownValue:
    number: int
    label: str
    share: float
    is_absence: bool
    typical: list[Part]


@dataclass(frozen=True)
class Entry:
    """An axis, as it appears in a list of axes."""

    axis: Axis
    depth: int = 0  # the indentation: a finer kind of an axis is one deeper than that axis
    is_named_by_the_user: bool = False
    spans: int = 0  # the places that it marks in the whole table

    @property
    def per_response(self) -> float | None:
        """For a kind of step, the mean number of such sentences in a response."""
        if self.axis.unit != "sentence" or not self.spans:
            return None
        return self.spans / ((self.axis.responses or 0) + (self.axis.without_value or 0))

    @property
    def has_written_title(self) -> bool:
        is_good = self.axis.written_name and (self.axis.name_score or 0) >= LEAST_NAME_SCORE
        return bool(is_good) and not self.is_named_by_the_user

    @property
    def own_name(self) -> str:
        """The name without "or not", which would leave open which share is given beside it."""
        return self.axis.name.removesuffix(" or not")

    @property
    def title(self) -> str:
        return str(self.axis.written_name) if self.has_written_title else self.own_name

    @property
    def scored_title(self) -> str:
        """The title on one line. A name that a language model wrote always has its accuracy."""
        if not self.has_written_title:
            return self.title
        return f"{self.title} (name's accuracy {self.axis.name_score:.2f})"

    @property
    def tag(self) -> str | None:
        """One word on what explains a found axis, or on where any other axis comes from."""
        if isinstance(self.axis.reader, TaughtReader):
            return "taught"
        return self.axis.explained_by if self.axis.is_found else self.axis.source

    @property
    def values(self) -> list[ShownValue]:
        """The values, labelled only "has it" and "lacks it" if the title says what "it" is."""
        absent, values = absent_values(self.axis), self.axis.values
        labels = [value.name for value in values]
        if self.is_yes_or_no:
            has, lacks = "has it", "lacks it"
            if cut := self.cut:
                has, lacks = f"in over {cut} of sentences", f"in {cut} or fewer"
            labels = [lacks if number in absent else has for number in range(2)]
        return [
            ShownValue(n, labels[n], e.share, n in absent, e.typical) for n, e in enumerate(values)
        ]

    @property
    def cut(self) -> str:
        """The share of sentences that a response must exceed to have a kind of step, or ""."""
        rate = getattr(self.axis.reader, "usual_rate", 0)
        return percent(rate) if rate else ""

    @property
    def present(self) -> list[ShownValue]:
        """The values other than the absence."""
        return [value for value in self.values if not value.is_absence]

    @property
    def is_yes_or_no(self) -> bool:
        """Whether the axis is one thing or its absence, and the user has not named its values."""
        absent, values = absent_values(self.axis), self.axis.values
        if len(values) != 2 or len(absent) != 1:
            return False
        name = values[1 - absent[0]].name
        rule = self.axis.reader and self.axis.reader.rule_of(1)
        return name in ("yes", self.own_name, rule and rule.name) or "“" in name

    @property
    def rule(self) -> str:
        """The rule that is counted, if the user has renamed the axis, and otherwise ""."""
        reader = self.axis.reader
        name = names_of(reader)[0] if isinstance(reader, RuleReader | StepRuleReader) else ""
        return "" if name == self.axis.name else name

    @property
    def out_of(self) -> str:
        """The words after a share that give its denominator."""
        return "" if self.axis.responses is None else f" of {self.axis.responses:,}"

    @property
    def why_without_value(self) -> str:
        """The reason that a response has no value, as the predicate of a sentence."""
        if isinstance(self.axis.reader, LabelReader):
            reasons = ["is not labelled"]
        else:
            reasons = ["shows none of the values"] * self.axis.is_found
        return ", or ".join(reasons + ["has one that you dropped"] * (None in self.axis.new_values))

    @property
    def is_settled_by_the_opening(self) -> bool:
        chance = 1 / len(self.axis.values)
        return (self.axis.opening_accuracy or 0) >= chance + SETTLED_ABOVE * (1 - chance)


@dataclass(frozen=True)
class Outline:
    """One group's axes, divided into strategies and the rest."""

    name: str
    group: Group
    strategies: list[Entry]
    aside: list[Entry]  # the axes that layout, wording, length or the like explains

    @property
    def entries(self) -> list[Entry]:
        return self.strategies + self.aside

    @property
    def has_found_a_strategy(self) -> bool:
        return any(entry.axis.is_found for entry in self.strategies)

    @property
    def rejected(self) -> list[Entry]:
        return [Entry(axis) for axis in self.group.rejected]

    @property
    def mirrors(self) -> set[tuple[int, int]]:
        """The (axis, value) of each absence, whose figures only mirror the other value's."""
        entries = (entry for entry in self.entries if entry.is_yes_or_no)
        return {(entry.axis.number, absent_values(entry.axis)[0]) for entry in entries}


def outlines(
    axes: Axes, names: Mapping[str, Mapping[Any, Any]], responses: Table, values: Table
) -> dict[str, Outline]:
    """Return each group's outline. `axes` are counted, and `names` is the config's `axes`."""
    namings, steps, result = namings_in(names), _sentence_counts(axes, responses, values), {}
    for name, group in axes.groups.items():
        named = [key for key, naming in namings.get(name, {}).items() if naming.name]
        entries = [Entry(e, 0, e.number in named, steps[name, e.number]) for e in group.axes]
        strategies = _nested([each for each in entries if not each.axis.explained_by])
        aside = _nested([each for each in entries if each.axis.explained_by])
        result[name] = Outline(name, group, strategies, aside)
    return result


def _sentence_counts(axes: Axes, responses: Table, values: Table) -> Counter[tuple[str, int]]:
    """Count the spans by group and axis number. Only kinds of step need these counts."""
    counts = Counter[tuple[str, int]]()
    if any(axis.unit == "sentence" for group in axes.groups.values() for axis in group.axes):
        for groups, part in zip(responses.frames(["group"]), values.frames(["spans"]), strict=True):
            spans = groups.hstack(part).explode("spans").unnest("spans")
            for group, axis, count in spans.group_by("group", "axis").len().rows():
                counts[axes.name_of_group(group), axis] += count
    return counts


def absent_values(axis: Axis) -> list[int]:
    """Return the values that are only the others' absence. Old folders do not record these."""
    values = list(enumerate(axis.values))
    if recorded := [number for number, value in values if value.is_absence]:
        return recorded if len(recorded) < len(values) else []
    if axis.source == DEFINED:
        return [number for number, value in values if value.name == "no" and len(values) > 1]
    unmarked = [number for number, value in values if not value.markers]
    return unmarked if axis.is_found and len(unmarked) == 1 < len(values) else []


def percent(share: float | None) -> str:
    """Format a share, never rounding it to 0% or 100% unless it is exactly that."""
    if share is None:
        return ""
    text = f"{share:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text) if 0 < share < 1 else text


def _nested(entries: list[Entry]) -> list[Entry]:
    """Put each entry's finer kinds after it. An entry whose parent is not listed stands alone.

    `entries` come best first, and a family takes the place of its best member.
    """
    rank = {entry.axis.number: place for place, entry in enumerate(entries)}

    def families(heads: Iterable[Entry], depth: int) -> list[Entry]:
        found = []
        for head in heads:
            finer = [each for each in entries if each.axis.parent == head.axis.number]
            found.append([replace(head, depth=depth), *families(finer, depth + 1)])
        found.sort(key=lambda family: min(rank[entry.axis.number] for entry in family))
        return [entry for family in found for entry in family]

    return families((each for each in entries if each.axis.parent not in rank), 0)
