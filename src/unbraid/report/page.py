"""The self-contained page on a table's axes, changes, scores and unusual responses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np

from unbraid import __version__
from unbraid.axes.fitting import FEWEST_PROMPTS
from unbraid.errors import for_a_terminal
from unbraid.report import accuracy, summary
from unbraid.report.axis_views import AxisView
from unbraid.report.browsing import texts as held_texts
from unbraid.report.browsing.packing import BitPlanes, packed_json
from unbraid.report.browsing.rows import Rows, read_rows
from unbraid.report.browsing.sample import Sample
from unbraid.report.browsing.subsets import Subsets
from unbraid.report.changes import sentences
from unbraid.report.changes.statements import Changes
from unbraid.report.contents import Contents, Link
from unbraid.report.highlights import highlights
from unbraid.report.outline import Outline, outlines, percent
from unbraid.report.payoff import Payoff, findings, payoffs
from unbraid.report.score_links import ScoreLinks, reserve_winning_prompts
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
    score_links = ScoreLinks(every_view, reserve_winning_prompts(scored, rows, sample), {})

    plots = {e.view: e.plots for e in every_view} | {e.view: e.plots for e in statements}
    plots["scores"] = changes.score_plots() if changes else []
    data = _for_the_script(contents, config, rows, planes, every_view) | {"plots": plots}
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
        score_plots=plots["scores"],
        scores=study.scores if study else [e.score for each in scored[:1] for e in each.tables],
        payoff_links=score_links._replace(prompts=texts.prompts),
        highlights=highlights(every_view, changes, scored, score_links, unusual, odd),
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
    fitted = contents.fitted.groups[outline.name].axes if contents.fitted else []
    names = {e.number: e.name for e in fitted if contents.stores_added_axes or not e.is_added}
    for entry in outline.entries:
        view = AxisView(contents.axes, outline.name, entry, names.get(entry.axis.number), scored)
        links, plots = list[Link](), list[Row]()
        if changes:
            links, plots = changes.on_axis(outline.name, entry.axis.number, view.view)
        yield replace(view, links=[*links, *view.on_scores()], plots=plots)


def _for_the_script(
    contents: Contents,
    config: Mapping[str, Any],
    rows: Rows,
    planes: BitPlanes,
    views: Sequence[AxisView],
) -> Row:
    fitted = contents.fitted.groups.values() if contents.fitted else ()
    return {
        # A browser keeps unsaved corrections under this id, which lasts while the table grows.
        "id": stable_id(config["name"], *rows.prompt_ids[:1]),
        "stamp": stamp_for("corrections", {}),
        "canBeCorrected": bool(contents.fitted),
        "isInItsFolder": contents.stores_added_axes,
        "definedNames": [e.name for group in fitted for e in group.axes if not e.is_found],
        "size": len(rows),
        "groups": list(contents.axes.groups),
        "axes": [each.for_the_script() for each in views],
        "prompts": planes.add(rows.prompt),
        "values": [planes.add(each + 1) for each in rows.values.T],
        "columns": [each.stored_in(planes) for each in rows.columns],
    }


def _by_truth(metrics: Table | None) -> dict[tuple[str, str], dict[str, Row]]:
    by_truth: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    for row in metrics.frame().to_dicts() if metrics else ():
        by_truth[row["group"], row["truth"]][f"{row['method']} {row['metric']}"] = row
    return by_truth
