"""The self-contained page on a table's axes, changes, scores and unusual responses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np

from unbraid import __version__
from unbraid.axes.fitting import FEWEST_PROMPTS
from unbraid.errors import for_a_terminal
from unbraid.report import accuracy, summary
from unbraid.report.advantages import Value
from unbraid.report.axis_views import AxisView
from unbraid.report.browsing import texts as held_texts
from unbraid.report.browsing.addresses import address
from unbraid.report.browsing.packing import BitPlanes, packed_json
from unbraid.report.browsing.rows import Rows, read_rows
from unbraid.report.browsing.sample import Sample
from unbraid.report.browsing.subsets import Subsets
from unbraid.report.changes import sentences
from unbraid.report.changes.statements import Changes
from unbraid.report.contents import Contents, Link, Statement
from unbraid.report.highlights import highlights
from unbraid.report.outline import Outline, outlines, percent
from unbraid.report.payoff import Payoff, findings, payoffs
from unbraid.report.templating import fill, script
from unbraid.report.unusual import lines_on_the_unusual, shown_groups, statements_on
from unbraid.report.user_columns import held_columns
from unbraid.seeds import stable_id
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row, stamp_for

# In bytes: what the rows' values and the texts may take together, and the limits for the texts.
ROOM, LEAST_FOR_TEXTS, MOST_FOR_TEXTS = 13_500_000, 1_000_000, 5_000_000
# Every page's head has this tag, except up to 0.5.0, when pages held columns nobody had named.
SAYS_WHAT_IT_HOLDS = '<meta name="columns" content="only those that were named">'
SCRIPTS = "dom table filter address counts response corrections downloads controls reader plot main"


class Page(NamedTuple):
    html: str
    summary: str  # for a terminal

    @property
    def may_hold_any_column(self) -> bool:
        return SAYS_WHAT_IT_HOLDS not in self.html


def page_of(contents: Contents, config: Mapping[str, Any]) -> Page:
    """Draw the page. The summary is of the axes, whether or not levels were compared."""
    rows, planes, study = read_rows(contents, config), BitPlanes(), contents.study
    axes, sample, subsets = rows.counted(contents.axes), Sample(rows), Subsets(planes)
    by_name = outlines(axes, config["axes"], contents.responses, contents.values)
    groups, scored = list(by_name.values()), []
    if contents.payoff:
        mirrors = {name: outline.mirrors for name, outline in by_name.items()}
        scored = payoffs(contents.payoff, accuracy.named_with_accuracy(axes), mirrors)
    changes = Changes(study, rows, subsets, sample) if study else None
    odd = shown_groups(contents.unusual) if contents.unusual else []
    unusual = list(statements_on(odd, contents.responses, subsets, sample))
    views = {
        each.name: list(_axis_views(replace(contents, axes=axes), each, changes, scored))
        for each in groups
    }
    every_view = [view for own in views.values() for view in own]
    statements = [*(changes.statements if changes else ()), *unusual]
    winning = _reserve_winning_prompts(scored, rows, sample)

    data = _for_the_script(contents, config, rows, planes, every_view, statements)
    packed = {"data": packed_json(data | {"subsets": subsets.stored}), "cells": planes.packed()}
    room = int(np.clip(ROOM - sum(map(len, packed.values())), LEAST_FOR_TEXTS, MOST_FOR_TEXTS))
    texts = held_texts.read_texts(contents, config, rows, sample.in_order(), room)
    users = [each.name for each in rows.columns if each.role != "length"] + list(rows.texts)
    html = fill(
        "page/page.html",
        name=config["name"],
        contents=contents,
        study=study,
        changes=changes,
        outlines=groups,
        views=views,
        statements=statements,
        unusual=unusual,
        payoffs=scored,
        scores=study.scores if study else [e.score for each in scored[:1] for e in each.tables],
        payoff_links=PayoffLinks(every_view, winning, texts.prompts),
        highlights=highlights(every_view, changes, scored, unusual, odd),
        size=len(rows),
        prompts=len(rows.prompt_ids),
        texts=texts,
        held_columns=held_columns(contents.responses, texts.hidden) + users,
        packed=packed | {"texts": texts.packed},
        script=script(*(f"page/{name}.js" for name in SCRIPTS.split())),
        against_labels=_by_truth(contents.metrics),
        split=config["generate"]["split"],
        can_steer=bool(every_view and (config["base"]["model"] or contents.is_sampled)),
        version=__version__,
        fewest_prompts=FEWEST_PROMPTS,
        limits=held_texts,
        accuracy=accuracy,
        sentences=sentences,
        summary=summary,
        percent=percent,
        urlencode=urlencode,
    )
    lines = [*summary.summary_lines(groups), *findings(scored), *lines_on_the_unusual(odd)]
    return Page(html, "".join(f"{for_a_terminal(line)}\n" for line in lines))


def _axis_views(
    contents: Contents, outline: Outline, changes: Changes | None, scored: Sequence[Payoff]
) -> Iterator[AxisView]:
    tables = [table for each in scored if each.group == outline.name for table in each.tables]
    for entry in outline.entries:
        is_stored = {"all": True, "searched": not entry.axis.is_added, "none": False}
        view = AxisView(contents.axes, outline.name, entry, is_stored[contents.correctable])
        links, plots = list[Link](), list[Row]()
        if changes:
            links, plots = changes.on_axis(outline.name, entry.axis.number, view.view)
        links += [
            Link(table.verdict(value), view.side_by_side(value.numbers[1]))
            for table in tables
            for value in table.values
            if (value.is_clear or value.reason) and value.numbers[0] == entry.axis.number
        ]
        yield replace(view, links=links, plots=plots)


def _for_the_script(
    contents: Contents,
    config: Mapping[str, Any],
    rows: Rows,
    planes: BitPlanes,
    views: Sequence[AxisView],
    statements: Sequence[Statement],
) -> Row:
    axes = [each.for_the_script() for each in views]
    plots = {e.view: e.plots for e in views} | {e.view: e.plots for e in statements}
    return {
        # A browser keeps unsaved corrections under this id, which changes once they are taken in.
        "id": stable_id(config["name"], *rows.prompt_ids[:1], str(axes)),
        "stamp": stamp_for("corrections", {}),
        "canBeCorrected": contents.correctable != "none",
        "size": len(rows),
        "groups": list(contents.axes.groups),
        "axes": axes,
        "prompts": planes.add(rows.prompt),
        "values": [planes.add(each + 1) for each in rows.values.T],
        "columns": [each.stored_in(planes) for each in rows.columns],
        "plots": plots,
    }


def _reserve_winning_prompts(
    scored: Sequence[Payoff], rows: Rows, sample: Sample
) -> dict[str, int]:
    """Reserve the responses to the prompts on which a value wins. Return those prompts' numbers."""
    values = (value for each in scored for table in each.tables for value in table.values)
    ids = [row["prompt_id"] for value in values for row in value.wins]
    numbers = rows.prompt_ids.is_in(ids).arg_true()
    own = np.flatnonzero(np.isin(rows.prompt, numbers))
    sample.cover(own, rows.prompt[own])
    return dict(zip(rows.prompt_ids[numbers], numbers, strict=True))


@dataclass(frozen=True)
class PayoffLinks:
    """Where the rows of the tables of advantages lead."""

    views: Sequence[AxisView]
    numbers: Mapping[str, int]  # of the prompts on which a value wins, by their ids
    prompts: Mapping[int, str]  # the texts that the page holds

    def to_value(self, group: str, value: Value) -> str:
        return self._view(group, value).side_by_side(value.numbers[1])

    def to_prompt(self, group: str, value: Value, row: Row) -> Link:
        view, number = self._view(group, value), self.numbers[row["prompt_id"]]
        query = [*view.about(value.numbers[1]), ("prompt", str(number))]
        return Link(self.prompts.get(number, f"Prompt {number}"), address(view.view, query))

    def _view(self, group: str, value: Value) -> AxisView:
        own = (each for each in self.views if each.group == each.axes.name_of_group(group))
        return next(each for each in own if each.axis.number == value.numbers[0])


def _by_truth(metrics: Table | None) -> dict[tuple[str, str], dict[str, Row]]:
    by_truth: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    for row in metrics.frame().to_dicts() if metrics else ():
        by_truth[row["group"], row["truth"]][f"{row['method']} {row['metric']}"] = row
    return by_truth
