"""The payoff of a small table whose axes are given, without a search."""

from dataclasses import dataclass, replace

import polars as pl
from support import CONFIG

from unbraid.analysis.judging import judge_responses
from unbraid.analysis.payoff import measure_payoff
from unbraid.axes.axes import Axes, Group
from unbraid.axes.defined import counted_axes
from unbraid.axes.features import Vocabulary
from unbraid.axes.tables import read_values
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source
from unbraid.reading.stored_responses import store_prompts, store_responses
from unbraid.report.payoff import Payoff, findings, payoffs


@dataclass
class Paid:
    frame: pl.DataFrame  # on all prompts
    said: str
    groups: list[Payoff]

    def advantage(self, axis=0):
        return self.frame.filter(metric="advantage", axis=axis, axis_value=1).row(0, named=True)


def paid(rows, define, **verifier):
    """`define` has a regular expression for each axis. Only the responses that match get a row."""
    table = ResponseTable(as_a_source(rows), None, None, [])
    prompts = store_prompts(table, CONFIG["prompts"], 0, None)
    responses = store_responses(table, prompts, None)
    groups = {
        name: Group(
            0, 0, False, Vocabulary([], []), [replace(e, number=n) for n, e in enumerate(own)]
        )
        for name, own in counted_axes(define, responses, True).items()
    }
    axes = Axes(groups, len(responses))
    verifier = CONFIG["verifier"] | {"scores": ["score"]} | verifier
    verdicts = judge_responses(responses, prompts, verifier, 1, None)
    values = read_values(axes, responses, None)
    results = measure_payoff(axes, responses, values, verdicts, prompts, "test")
    hidden = {group: {(n, 0) for n in range(len(define))} for group in axes.groups}
    shown = payoffs(results, axes.as_named(), hidden)
    return Paid(results.payoff.frame().filter(prompts="all"), " ".join(findings(shown)), shown)
