"""Where the rows of the page's tables of advantages lead."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from unbraid.report.advantages import Value
from unbraid.report.axis_views import AxisView
from unbraid.report.browsing.addresses import address
from unbraid.report.browsing.rows import Rows
from unbraid.report.browsing.sample import Sample
from unbraid.report.contents import Link
from unbraid.report.payoff import Payoff
from unbraid.storage.tables import Row


class ScoreLinks(NamedTuple):
    views: Sequence[AxisView]
    numbers: Mapping[str, int]  # of the prompts on which a value wins, by their ids
    prompts: Mapping[int, str]  # the texts that the page holds, by their numbers

    def to_value(self, payoff: Payoff, value: Value) -> str:
        return self._view(payoff, value).side_by_side(value.numbers[1], payoff)

    def to_prompt(self, payoff: Payoff, value: Value, row: Row) -> Link:
        view, number = self._view(payoff, value), self.numbers[row["prompt_id"]]
        query = [*view.about(value.numbers[1]), ("prompt", str(number))]
        return Link(self.prompts.get(number, f"Prompt {number}"), address(view.view, query))

    def _view(self, payoff: Payoff, value: Value) -> AxisView:
        own = (each for each in self.views if each.group == each.axes.name_of_group(payoff.group))
        return next(each for each in own if each.axis.number == value.numbers[0])


def reserve_winning_prompts(scored: Sequence[Payoff], rows: Rows, sample: Sample) -> dict[str, int]:
    """Reserve the responses to the prompts on which a value wins. Return those prompts' numbers."""
    values = (value for each in scored for table in each.tables for value in table.values)
    ids = [row["prompt_id"] for value in values for row in value.wins]
    numbers = rows.prompt_ids.is_in(ids).arg_true()
    own = np.flatnonzero(np.isin(rows.prompt, numbers))
    sample.cover(own, rows.prompt[own])
    return dict(zip(rows.prompt_ids[numbers], numbers, strict=True))
