"""What a comparison of levels found, in plain sentences."""

from collections.abc import Iterator

import numpy as np

from unbraid.analysis.changes.courses import Move
from unbraid.analysis.changes.findings import Change, Comparison
from unbraid.analysis.changes.rewards import Pay
from unbraid.analysis.changes.rollouts import Trait
from unbraid.analysis.changes.score_split import ScoreSplit
from unbraid.analysis.changes.study import Study
from unbraid.analysis.changes.variety import Variety
from unbraid.analysis.intervals import Estimate
from unbraid.axes.axis import CONTRAST, MEASURE, WORDING
from unbraid.reading.levels import OTHERS, Sides, remarks_on
from unbraid.report.outline import Entry, percent
from unbraid.report.summary import listed

ASSOCIATIONS = "Advantages and a score's two parts are associations, and prove no cause."
MOST_ALIKE, MOST_NAMED = 2, 3  # of those that go with a finding; of those that are dying out


def name_of(trait: Trait) -> str:
    """What a response has, as the subject of a sentence."""
    axis, entry, value = trait.axis, Entry(trait.axis), trait.axis.values[trait.value]
    if trait.is_length:
        return "greater length"
    if entry.is_yes_or_no:
        name = entry.scored_title
    else:
        stands_alone = "“" in value.name or value.name.startswith(f"{entry.title} ")
        name = value.name if stands_alone else f"{entry.title}: {value.name}"
    # The search names an axis by one typical sentence, of which only some words recur.
    if name.startswith("“") and not axis.is_added:
        is_a_phrase = axis.explained_by == WORDING and value.markers
        name = f"“{max(value.markers[:3], key=len)}”" if is_a_phrase else f"text like {name}"
    return ("frequent " * (axis.unit == "sentence") + name).replace("\n", " ")


def headline(study: Study) -> str:
    count = len(study.findings)
    found = "no clear change" if not count else "1 finding" if count == 1 else f"{count} findings"
    by = listed((f"{e.column} ({len(e.labels):,} levels)" for e in study.columns), "and")
    return f"Compared by {by}: {found}."


def finding(study: Study, change: Change) -> str:
    """The change, when it came, what came with it, and what explains it or pays for it."""
    sentences = [placed(study, change.comparison, _movement(change))]
    if change.onset is not None and study.steps:
        sentences.append(f"That begins at {study.steps.levels.called_one(change.onset)}.")
    sign = change.estimate.value
    alike = [e.trait for e in study.companions_of(change) if e.estimate.value * sign > 0]
    names = [name_of(each) for each in alike if each.axis.source != CONTRAST]
    if names and not change.trait.is_length:
        sentences.append(f"The same goes for {listed(names[:MOST_ALIKE], 'and')}.")
    sentences += ["The length explains most of that."] * change.is_explained_by_length
    sentences += ["It is dying out."] * change.is_dying_out
    # The score that pushes it the way that it moved is the one to look at.
    pays = sorted(study.pays_for(change), key=lambda each: each.estimate.value * sign < 0)
    it = "longer ones" if change.trait.is_length else "it"
    return " ".join([*sentences, *(f"{_pays(each, it)}." for each in pays[:1])])


def date_of(study: Study, change: Change) -> str | None:
    """The level by which half of its largest move was made, or at which a run parts from others."""
    if change.onset is not None and study.steps:
        return str(study.steps.levels.labels[change.onset])
    largest = max(change.moves, key=lambda e: abs(e.after - e.before), default=None)
    return str(change.comparison.series.levels.labels[largest.halfway]) if largest else None


def evidence(change: Change) -> str:
    """The test behind a finding."""
    before, after = change.comparison.called(change.sides)
    estimate, margin = change.estimate, change.estimate.margin(change.tests)
    figures = estimate.value + np.array([0, -margin, margin])
    if change.trait.is_length:
        size = "the typical length changes by {:+.0%} ({:+.0%} to {:+.0%})".format(
            *np.expm1(figures)
        )
    else:
        size = "{:+.1f} points ({:+.1f} to {:+.1f})".format(*100 * figures.clip(-1, 1))
    paired = change.difference.is_paired
    prompts = "prompts that both have" if paired else "prompts on the smaller side"
    return f"Tested as {after} against {before}: {size}, on {estimate.prompts:,} {prompts}."


def pay(study: Study, each: Pay) -> str:
    """An advantage, and how common its trait is so far."""
    comparison, said = each.comparison, _pays(each, name_of(each.trait))
    if not each.trait.is_length:
        said += f". It is in {percent(each.share)} of the responses"
    return placed(study, comparison, said, is_a_name=True)


def score_split(study: Study, split: ScoreSplit) -> str:
    """A score's change, and how much of it is the router's and how much the generator's."""
    before, after = _at(split.comparison, split.sides)
    was, now = number(split.before), number(split.before + split.change.value)
    if not split.is_clear:
        said = f"{split.score} shows no clear change: {was} {before}, and {now} {after}"
        return placed(study, split.comparison, said, is_a_name=True)
    said = f"{split.score} goes from {was} {before} to {now} {after}"
    if any(each.is_a_choice for each in split.comparison.traits):
        said += f": {with_interval(split.from_shares)} from shifted shares (the router), and "
        said += f"{with_interval(split.within_strategies)} within strategies (the generator)"
    else:
        said += ". No strategy was found by which to split that"
    if split.inseparable:
        said += f". The second includes any part of {name_of(split.inseparable[0])}"
        said += ", which shifts but hardly varies within a level"
    return placed(study, split.comparison, said, is_a_name=True)


def variety(study: Study, each: Variety) -> str:
    before, after = _at(each.comparison, each.sides)
    said = (
        f"{each.drawn} responses to a prompt hold {each.difference.before:.1f} strategies "
        f"{before}, and {each.difference.after:.1f} {after}"
    )
    return placed(study, each.comparison, said + ", which is no clear change" * (not each.is_clear))


def dying_out(study: Study) -> Iterator[str]:
    """A sentence for each comparison in which some strategies have all but gone."""
    for comparison in study.comparisons:
        own = (e for e in study.changes if e.comparison is comparison and e.is_dying_out)
        if names := [name_of(each.trait) for each in own]:
            more = [f"{len(names) - MOST_NAMED} more"] * (len(names) > MOST_NAMED)
            yield placed(
                study, comparison, f"dying out: {listed(names[:MOST_NAMED] + more, 'and')}"
            )


def cautions(study: Study) -> list[str]:
    """What a reader must know before trusting the findings."""
    unpaired = (e.comparison for e in study.changes if not e.difference.is_paired)
    lines = [
        f"The prompts differ from one {column} to another, so a change may come from them."
        for column in dict.fromkeys(each.series.levels.column for each in unpaired)
    ]
    return lines + [ASSOCIATIONS] * bool(study.scores) + remarks_on(study.columns)


def place_of(study: Study, comparison: Comparison) -> str:
    """The group and the run in which a comparison is made, where there are several."""
    group = [f"the group {comparison.group}"] * (len(study.axes.groups) > 1)
    outer = comparison.series.outer
    return ", ".join(group + ([outer.called_one(comparison.series.place)] if outer else []))


def number(value: float, sign: str = "") -> str:
    """With two decimals, but fewer for a large number and more for a tiny one."""
    if 1e-9 < abs(value) < 0.005:
        return f"{value:{sign}.1g}"
    return f"{value:{sign}z,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


def with_interval(estimate: Estimate) -> str:
    return f"{number(estimate.value, '+')} ± {number(estimate.margin())}"


def placed(study: Study, comparison: Comparison, said: str, is_a_name: bool = False) -> str:
    """As a sentence. One that begins with a name of the user's keeps its spelling."""
    if place := place_of(study, comparison):
        return f"In {place}, {said}."
    return f"{said if is_a_name else said[:1].upper() + said[1:]}."


def _movement(change: Change) -> str:
    comparison, trait = change.comparison, change.trait
    kind = trait.axis.explained_by if trait.axis.source != MEASURE else None
    subject = "the length" if trait.is_length else name_of(trait) + f" ({kind})" * bool(kind)
    if change.moves:
        return f"{subject} {', then '.join(_moves(change))}"
    before, after = _at(comparison, change.sides)
    was, now = (_amount(trait, each) for each in change.shown)
    is_more, words = change.estimate.value > 0, " words" * trait.is_length
    if comparison.series.levels.is_ordered and not before.endswith(OTHERS):
        return f"{subject} {_verb(is_more)} from {was}{words} {before} to {now} {after}"
    if trait.is_length:
        how = f"responses are {'longer' if is_more else 'shorter'}"
    else:
        how = f"{subject} is {'commoner' if is_more else 'rarer'}"
    return f"{how} {after}: {now}{words}, against {was} {before}"


def _at(comparison: Comparison, sides: Sides) -> list[str]:
    """As in "at step 3" and "in the others"."""
    word = "in" if isinstance(comparison.series.levels.labels[0], str) else "at"
    return [f"{word} {each}" for each in comparison.called(sides)]


def _moves(change: Change) -> Iterator[str]:
    levels, trait = change.comparison.series.levels, change.trait

    def told(move: Move) -> str:
        when = levels.called_one(move.halfway)
        return f"to {_amount(trait, move.after)}{' words' * trait.is_length} around {when}"

    first, *later = change.moves
    yield f"{_verb(first.after > first.before)} from {_amount(trait, first.before)} {told(first)}"
    yield from (f"{_verb(each.after > each.before)} {told(each)}" for each in later)


def _pays(each: Pay, what: str) -> str:
    verb = "pays for" if each.estimate.value > 0 else "penalises"
    return f"{each.score} {verb} {what}: {number(each.estimate.value, '+')} on the same prompt"


def _verb(rises: bool) -> str:
    return "rises" if rises else "falls"


def _amount(trait: Trait, value: float) -> str:
    return f"{value:,.0f}" if trait.is_length else percent(value)
