"""The axes as a self-contained page, and as a few lines of text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from unbraid import __version__
from unbraid.analysis.payoff import PayoffTables
from unbraid.axes.axes import Axes
from unbraid.axes.fitting import FEWEST_PROMPTS
from unbraid.axes.tables import counted
from unbraid.errors import for_a_terminal
from unbraid.report import accuracy, summary
from unbraid.report.excerpts import OTHER_ROLES, both_ends, excerpt_of_example
from unbraid.report.explorer import LONGEST_RESPONSE, MOST_MARKS, explorer
from unbraid.report.outline import LEAST_NAME_SCORE, Outline, outlines, percent
from unbraid.report.payoff import findings, payoffs
from unbraid.report.templating import fill, script
from unbraid.report.unusual import lines_on_the_unusual, shown_groups
from unbraid.report.user_columns import NamedColumns, ShownPrompts, named_columns
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

# In characters: the total for all contrasting examples, and the limits for a single one.
ROOM_FOR_EXAMPLES, LONGEST_EXAMPLE, SHORTEST_EXAMPLE = 600_000, 2400, 600
# Every page's head has this tag, except up to 0.5.0, when pages held columns nobody had named.
SAYS_WHAT_IT_HOLDS = '<meta name="columns" content="only those that were named">'


class Page(NamedTuple):
    html: str
    summary: str  # for a terminal

    @property
    def may_hold_any_column(self) -> bool:
        return SAYS_WHAT_IT_HOLDS not in self.html


def axes_page(
    axes: Axes,
    config: Mapping[str, Any],
    metrics: Table | None,
    payoff: PayoffTables | None,
    assignments: Table,
    spans: Table,
    unusual: Table | None,
    comparison: Sequence[str] = (),
) -> Page:
    """Draw the page for `axes`, which have their names. `metrics` score them against any labeller.

    The page opens with the lines in `comparison`, which sum up a comparison of levels.
    """
    axes = counted(axes, assignments)
    by_name = outlines(axes, config["axes"], spans)
    groups = list(by_name.values())
    scores = metrics.frame().to_dicts() if metrics else []
    by_truth: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    for row in scores:
        by_truth[row["group"], row["truth"]][f"{row['method']} {row['metric']}"] = row
    mirrors = {name: outline.mirrors for name, outline in by_name.items()}
    names = accuracy.named_with_accuracy(axes)
    prompts = ShownPrompts(assignments, config)
    scored = payoffs(_with_shown_prompts(payoff, prompts), names, mirrors) if payoff else []
    named = NamedColumns(named_columns(config), assignments, config["verifier"]["scores"])
    held = explorer(by_name, axes.responses, assignments, spans, named, prompts)
    contrasts_shown, example_length = _room_for_examples(groups)
    odd = shown_groups(unusual, prompts) if unusual else []
    html = fill(
        "axes.html",
        name=config["name"],
        headline=summary.headline(groups),
        unmet=list(summary.unmet_definitions(groups)),
        comparison=comparison,
        search=axes,
        outlines=groups,
        explorer=held,
        unusual=odd,
        responses_read=unusual.settings["responses_read"] if unusual else 0,
        accuracy=accuracy,
        script=script("explorer.js") if held else None,
        scores=by_truth,
        methods=list({row["method"]: None for row in scores if row["method"] != "axes"}),
        split=config["generate"]["split"],
        payoffs=scored,
        findings=findings(scored),
        can_steer=any(group.axes for group in axes.groups.values())
        and bool(config["base"]["model"] or not config["responses"]["file"]),
        prompts=prompts,
        version=__version__,
        # How things are worded and shown.
        summary=summary,
        percent=percent,
        contrasts_shown=contrasts_shown,
        excerpt=partial(excerpt_of_example, most=example_length),
        shortened=lambda prompt: both_ends(prompts(prompt), example_length // 2),
        other_roles=OTHER_ROLES,
        # The limits that the page explains.
        fewest_prompts=FEWEST_PROMPTS,
        least_name_score=LEAST_NAME_SCORE,
        longest_response=LONGEST_RESPONSE,
        most_marks=MOST_MARKS,
    )
    lines = [*summary.summary_lines(groups), *findings(scored), *lines_on_the_unusual(odd)]
    return Page(html, "".join(f"{for_a_terminal(line)}\n" for line in lines))


def _with_shown_prompts(payoff: PayoffTables, shown: ShownPrompts) -> PayoffTables:
    if not shown.left_out:
        return payoff
    table, prompts = payoff.by_prompt, pl.col("prompt").map_elements(shown, pl.String)
    rows = table.frame().with_columns(prompts).to_arrow()
    return payoff._replace(by_prompt=Table.write(None, table.content, [rows], table.settings))


def _room_for_examples(groups: Sequence[Outline]) -> tuple[int | None, int]:
    """Return how many contrasts each axis shows (None for all), and each example's length.

    With many groups the examples get shorter, and finally fewer.
    """
    contrasts = (each for e in groups for entry in e.entries for each in entry.axis.contrasts)
    length = ROOM_FOR_EXAMPLES // max(1, sum(len(each["responses"]) for each in contrasts))
    if length < SHORTEST_EXAMPLE:
        return 1, SHORTEST_EXAMPLE
    return None, min(length, LONGEST_EXAMPLE)
