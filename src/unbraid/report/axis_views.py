"""An axis as the page shows it: a row in the list of axes, and a view of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from unbraid.analysis.changes.findings import Change
from unbraid.analysis.changes.rewards import Advantage
from unbraid.analysis.changes.study import Study
from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.axes.readers.taught import TaughtReader
from unbraid.report.advantages import ScoreTable
from unbraid.report.browsing import addresses
from unbraid.report.browsing.addresses import HAS_IT, SIDE_BY_SIDE, Query, address
from unbraid.report.changes.summary import overall_advantages
from unbraid.report.changes.wording import number, unit_of
from unbraid.report.contents import Link
from unbraid.report.outline import Entry, ShownValue, percent
from unbraid.report.payoff import Payoff
from unbraid.storage.tables import Row


class Figure(NamedTuple):
    """A value's advantage in one score, or its largest change, in a few words."""

    label: str
    text: str
    address: str
    size: float = 0  # by which the axes are sorted; 0 unless the figure is clear
    is_good: bool | None = None


class Line(NamedTuple):
    """One value in the list of axes."""

    value: ShownValue
    change: Figure | None
    advantages: list[Figure]  # one for each score


@dataclass(frozen=True)
class AxisView:
    axes: Axes
    group: str
    entry: Entry
    fitted_name: str | None  # by which a correction names the axis, if it can be corrected
    payoffs: Sequence[Payoff]  # of all the groups
    links: Sequence[Link] = ()  # what a comparison or the scores say of it
    plots: Sequence[Row] = ()

    @property
    def axis(self) -> Axis:
        return self.entry.axis

    @property
    def view(self) -> str:
        return addresses.view_of_axis(self.axes, self.group, self.axis.number)

    @property
    def query(self) -> Query:
        """The filter with which the axis's responses are first shown."""
        return self.about((self.entry.present or self.entry.values)[0].number) + HAS_IT

    def about(self, value: int) -> Query:
        return addresses.in_group(self.axes, self.group) + addresses.about(self.axis.number, value)

    def address_of(self, value: int) -> str:
        """Return the address of a value's responses or, for -1, of those without a value."""
        return address(self.view, self.about(value) + HAS_IT)

    def side_by_side(self, value: int, payoff: Payoff | None = None) -> str:
        """Return the address of pairs with and without a value, in the group of any `payoff`."""
        # Where one set of axes serves all the groups, advantages are still measured in each.
        is_narrower = payoff and len(self.payoffs) > len(self.axes.groups)
        query = [("is.group", payoff.group)] if payoff and is_narrower else []
        return address(self.view, query + self.about(value) + SIDE_BY_SIDE)

    def score_tables(self) -> Iterator[tuple[Payoff, ScoreTable, str]]:
        """Yield each table of advantages that has the axis, with any words that name its group."""
        own = [each for each in self.payoffs if self.axes.name_of_group(each.group) == self.group]
        for payoff in own:
            where = f"In the group {payoff.group}: " * (len(own) > 1)
            yield from ((payoff, table, where) for table in payoff.tables)

    def on_scores(self) -> Iterator[Link]:
        """Yield a sentence on each clear advantage, and on each that is not given."""
        for payoff, table, where in self.score_tables():
            for value in table.values:
                if (value.is_clear or value.reason) and value.numbers[0] == self.axis.number:
                    pairs = self.side_by_side(value.numbers[1], payoff)
                    yield Link(where + table.verdict(value), pairs)

    def count(self, value: ShownValue) -> int:
        return round(value.share * (self.axis.responses or 0))

    @property
    def in_a_sentence(self) -> Link:
        """A sentence on how common the axis is or, if it has several values, its commonest."""
        entry, value = self.entry, max(self.entry.present, key=lambda each: each.share)
        name = entry.scored_title if entry.is_yes_or_no else value.label
        count = f"{self.count(value):,} of {self.axis.responses or 0:,}"
        rule = self.axis.reader and self.axis.reader.rule_of(value.number)
        share = percent(value.share)
        if rule and not rule.is_of_phrases and name == rule.name:  # a fact, such as "calls itself"
            text = f"The response {name} in {count} cases ({share})."
        elif "“" in name:
            text = f"{count} responses ({share}) have {name}."
        else:
            name = name if entry.is_yes_or_no else f"{entry.title}: {name}"
            text = f"{count} responses ({share}) count as “{name}”."
        where = f"In the group {self.group}: " * (len(self.axes.groups) > 1)
        is_first = value == entry.present[0]
        return Link(where + text, f"#{self.view}" if is_first else self.address_of(value.number))

    def lines(self, study: Study | None) -> list[Line]:
        return [
            Line(
                each,
                self._largest_change(each.number, study) if study else None,
                list(self._advantages(each.number, study)),
            )
            for each in self.entry.present
        ]

    def _advantages(self, value: int, study: Study | None) -> Iterator[Figure]:
        for payoff, table, group in self.score_tables():
            paid, size, is_good = table.of_value(self.axis.number, value), 0.0, None
            if paid and paid.is_clear:
                size, is_good = abs(paid.advantage["value"]), paid.is_clearly_ahead
            text, pairs = group + table.in_brief(paid), self.side_by_side(value, payoff)
            yield Figure(table.score, text, pairs, size, is_good)
        where = self.side_by_side(value)
        for each in overall_advantages(study) if study else ():
            if study and self._is_about(each, value):
                on, size = f"on {each.estimate.prompts:,} prompts", each.estimate.value
                if each.is_clear:
                    text = f"{number(size, '+')} {on}"
                    yield Figure(each.score, text, where, abs(size), study.is_favoured(each))
                else:
                    yield Figure(each.score, "not clear", where)
        for each in study.consequences if study else ():
            if self._is_about(each, value) and not each.comparison.series.outer:
                yield Figure(each.score, "withheld", where)

    def _largest_change(self, value: int, study: Study) -> Figure | None:
        changes = [each for each in study.changes if self._is_about(each, value)]
        for change in (each for each in changes if each.is_clear):
            claim, series, unit = change.claim, change.comparison.series, unit_of(change.trait)
            was, now = unit.both(claim.difference.before, claim.difference.after)
            run = f"{series.outer.called_one(series.place)}, " if series.outer else ""
            label = run + change.comparison.called(claim.sides)[1]
            return Figure(label, f"{now}{unit.name}, against {was}", f"#{self.view}", change.size)
        is_withheld = any(each.claim.is_withheld for each in changes)
        return Figure("change", "withheld", f"#{self.view}") if is_withheld else None

    def _is_about(self, each: Change | Advantage, value: int) -> bool:
        own = each.comparison.group, each.trait.axis.number, each.trait.value
        return own == (self.group, self.axis.number, value)

    def for_the_script(self) -> Row:
        entry, axis = self.entry, self.axis
        values = [
            {
                "label": each.label,
                "name": axis.values[each.number].name,
                "isAbsence": each.is_absence,
            }
            for each in entry.values
        ]
        return {
            "group": self.group,
            "number": axis.number,
            "name": axis.name,
            "title": entry.scored_title,
            "view": self.view,
            "values": values,
            "isYesOrNo": entry.is_yes_or_no,
            "fittedName": self.fitted_name,
            "checked": dict(self._checked()),
        }

    def _checked(self) -> Iterator[tuple[str, str | None]]:
        """Yield the id of each response that someone has checked, and its true value's name."""
        axis = self.axis
        true = {key: each.true for key, each in axis.checks.items()}
        for label in axis.reader.labels if isinstance(axis.reader, TaughtReader) else ():
            true |= {label["sample_id"]: label["is_yes"]} if "sample_id" in label else {}
        for key, read in true.items():
            value = axis.new_values[read]
            yield key, None if value is None else axis.values[value].name
