"""A comparison of levels as a self-contained page, and as a few lines of text."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from unbraid import __version__
from unbraid.analysis.changes.findings import Change
from unbraid.analysis.changes.rewards import Advantage, distinct_advantages
from unbraid.analysis.changes.rollouts import NO_VALUE
from unbraid.analysis.changes.study import Study
from unbraid.axes.axis import CONTRAST
from unbraid.errors import for_a_terminal
from unbraid.report.axes_page import Page
from unbraid.report.changes import sentences, wording
from unbraid.report.changes.examples import Examples
from unbraid.report.changes.plots import Plot, advantage_plot, change_plot, claim_plot
from unbraid.report.changes.wording import SCORE, STRATEGIES
from unbraid.report.templating import fill, script
from unbraid.report.unusual import finding_of
from unbraid.storage.frames import Table

MOST_ON_TOP, MOST_PLOTTED = 5, 10  # findings at the top and in a terminal; findings with plots
MOST_MARKERS = 5
MOST_ADVANTAGES, MOST_OVERALL = 4, 6  # further advantages; plots of scores, and of variety


class Item(NamedTuple):
    """A sentence, with the notes and plots that support it."""

    sentence: str
    notes: list[str]
    plots: list[Plot]


def changes_page(study: Study, name: str, responses: Table, values: Table) -> Page:
    examples, findings = Examples(study), study.findings
    texts = [sentences.finding(study, each) for each in findings]
    plotted = zip(texts, findings[:MOST_PLOTTED], strict=False)
    items = [_finding(study, *each, examples) for each in plotted]
    advantages = _further_advantages(study)
    # What training did to a score comes before how runs differ in it.
    moved = [each for each in study.splits if each.claim.is_clear]
    moved.sort(key=lambda e: (not e.claim.comparison.series.levels.is_ordered, e.claim.p_value))
    withheld = list(sentences.withheld(study))
    beside = withheld[:MOST_ON_TOP] + [sentences.advantage(study, each) for each in advantages[:1]]
    beside += [sentences.score_split(study, each) for each in moved[:2]]
    if not any(each.claim.beats_chance for each in study.splits):
        nearest = sorted(study.splits, key=lambda each: each.claim.estimate.p_value())
        beside += [sentences.score_split(study, each) for each in nearest[:1]]
    beside += [sentences.variety(study, e) for e in study.varieties if e.claim.is_clear][:1]
    html = fill(
        "changes.html",
        name=name,
        study=study,
        texts=texts,
        new_groups=(new_groups := list(map(finding_of, study.new_groups))),
        beside=beside,
        more_withheld=withheld[MOST_ON_TOP:],
        most_on_top=MOST_ON_TOP,
        findings=items,
        advantages=[_advantage(study, each, examples) for each in advantages],
        scores=list(_scores(study, examples)),
        overall=list(_overall(study, examples)),
        data=examples.as_json(responses, values),
        responses=len(examples),
        script=script("changes.js"),
        version=__version__,
        sentences=sentences,
        interval_of=partial(wording.interval_of, unit=SCORE),
    )
    lines = [sentences.headline(study)]
    lines += [f"  {number}. {each}" for number, each in enumerate(texts[:MOST_ON_TOP], 1)]
    lines += [f"  … and {len(texts) - MOST_ON_TOP} more."] * (len(texts) > MOST_ON_TOP)
    lines += [f"  {number}. {each}" for number, each in enumerate(new_groups, len(texts) + 1)]
    lines += [*beside, *sentences.cautions(study)]
    return Page(html, "".join(f"{for_a_terminal(line)}\n" for line in lines))


def _finding(study: Study, sentence: str, change: Change, examples: Examples) -> Item:
    trait = change.trait
    notes = [f"Axis {trait.axis.number}.", *sentences.evidence(change)]
    if trait.value == NO_VALUE:
        notes.append("These responses get no value on that axis.")
    elif markers := trait.axis.values[trait.value].markers[:MOST_MARKERS]:
        notes.append(f"It is marked by: {' | '.join(markers)}.")
    if trait.axis.source == CONTRAST:
        notes.append("The rule was chosen on some prompts, and is measured on the others.")
    if alike := [sentences.name_of(e.trait) for e in study.companions_of(change)]:
        notes.append(f"These change together with it, in either direction: {'; '.join(alike)}.")
    plots = [change_plot(change, examples, study.steps)]
    for advantage in study.advantages_of(change)[:1]:
        plots += _advantage(study, advantage, examples).plots
    return Item(sentence, notes, plots)


def _advantage(study: Study, advantage: Advantage, examples: Examples) -> Item:
    """Describe and plot an advantage. Over ordered levels, the other scores are drawn too."""
    sentence, comparison = sentences.advantage(study, advantage), advantage.comparison
    if not advantage.is_on_the_same_prompt:
        return Item(sentence, [], [])
    others = study.advantages if comparison.series.levels.is_ordered else []
    others = [e for e in others if e.comparison is comparison and e.trait is advantage.trait]
    beside = [each for each in others if each.score != advantage.score]
    plot = advantage_plot([advantage, *beside], examples)
    return Item(sentence, [], [plot] if plot.lines[0].points else [])


def _further_advantages(study: Study) -> list[Advantage]:
    """Return the largest advantages that no finding at the top has mentioned."""
    mentioned = [e for change in study.findings[:MOST_ON_TOP] for e in study.advantages_of(change)]
    overall = [each for each in study.advantages if not each.comparison.series.outer]
    return distinct_advantages(overall, mentioned)[:MOST_ADVANTAGES]


def _scores(study: Study, examples: Examples) -> Iterator[Item]:
    overall = (each for each in study.comparisons if not each.series.outer)
    every = [(each, name) for each in overall for name in study.scores]
    for comparison, name in every[:MOST_OVERALL]:
        splits = [e for e in study.splits if e.claim.comparison is comparison and e.score == name]
        if splits:
            best = min(splits, key=lambda e: (not e.claim.is_clear, e.claim.estimate.p_value()))
            plot = claim_plot(best.claim, f"mean {name}", SCORE.format, examples, study.steps)
            yield Item(sentences.score_split(study, best), [], [plot])


def _overall(study: Study, examples: Examples) -> Iterator[Item]:
    """Yield items on the variety, and on the length if no plotted finding is about it."""
    overall = [each for each in study.varieties if not each.claim.comparison.series.outer]
    for each in overall[:MOST_OVERALL]:
        title = "strategies on a prompt"
        plot = claim_plot(each.claim, title, STRATEGIES.format, examples, study.steps)
        yield Item(sentences.variety(study, each), [], [plot])
    plotted = study.findings[:MOST_PLOTTED]
    lengths = [e for e in study.changes if e.trait.is_length and not e.comparison.series.outer]
    for change in [each for each in lengths if each not in plotted][:MOST_OVERALL]:
        plot = change_plot(change, examples, study.steps)
        yield Item(sentences.verdict(study, change), [], [plot])
