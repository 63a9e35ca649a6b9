"""What a comparison of levels found, in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from unbraid.analysis.changes.claims import Claim
from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.changes.findings import Change
from unbraid.analysis.changes.rewards import Advantage
from unbraid.analysis.changes.rollouts import NO_VALUE, Trait
from unbraid.analysis.changes.score_split import ScoreSplit
from unbraid.analysis.changes.study import Study, Variety
from unbraid.analysis.estimates import Estimate
from unbraid.axes.axis import CONTRAST, MEASURE
from unbraid.axes.rules.naming import as_text
from unbraid.reading.levels import OTHERS, Levels, remarks_on
from unbraid.report.accuracy import in_brief
from unbraid.report.changes import wording
from unbraid.report.changes.wording import SCORE, SHARE, STRATEGIES, WORDS, Unit, number, unit_of
from unbraid.report.contents import Said
from unbraid.report.outline import Entry, percent
from unbraid.report.summary import IN_PLAIN_WORDS, listed

ASSOCIATIONS = "Advantages, and the split of a score's change, are associations and not causes."
HELD_OUT = ", among the held-out half of the prompts"
MOST_ALIKE, MOST_NAMED = 2, 3  # companions named in a finding; names in any other list
LONGEST_EXAMPLE = 70  # characters


def name_of(trait: Trait) -> str:
    """Name a trait so that it can be the subject of a sentence."""
    if trait.value == NO_VALUE:
        return f"text with no marker of axis {trait.axis.number}"
    axis, entry, value = trait.axis, Entry(trait.axis), trait.axis.values[trait.value]
    if trait.is_length:
        return "greater length"
    if entry.is_yes_or_no:
        name = entry.scored_title
    else:
        stands_alone = "“" in value.name or value.name in entry.title.split(" / ")
        stands_alone |= value.name.startswith(f"{entry.title} ")
        name = value.name if stands_alone else f"{entry.title}: {value.name}"
    # A fact is a predicate, such as "calls itself", and needs a subject.
    rule = axis.reader and axis.reader.rule_of(trait.value)
    if rule and not rule.is_of_phrases and name == rule.name:
        name = f"a response that {name}"
    name = "frequent " * (bool(entry.cut) and entry.cut not in name) + name + in_brief(axis)
    return name.replace("\n", " ")


def headline(study: Study, says_levels: bool = True) -> str:
    """Give the number of findings or, if there are none, how large a change had to be."""
    count = len(study.findings) + len(study.new_groups)
    withheld_count = sum(each.is_withheld for each in study.claims)
    sizes = (f"{e.column} ({len(e.labels):,}{' levels' * says_levels})" for e in study.columns)
    by = listed(sizes, "and")
    found = "1 finding" if count == 1 else f"{count} findings" if count else "no clear change"
    found += " in the responses" * (not count and any(e.claim.is_clear for e in study.splits))
    if withheld_count:
        found += f", and {withheld_count} difference{'s' * (withheld_count > 1)} withheld"
    return f"Compared by {by}: {found}." + ("" if count else f" {_smallest_clear(study)}")


def _smallest_clear(study: Study) -> str:
    """Give the smallest changes that would have been clear. For shares, they vary by axis."""
    sizes, unseen = [], []
    for unit, what in {SHARE: "a share", WORDS: "the length"}.items():
        margins = [each.smallest_clear for each in study.changes if unit_of(each.trait) is unit]
        limit = 1 if unit is SHARE else np.inf
        within = [each for each in margins if each < limit]
        if within:
            least, most = min(within), max(within)
            start = f"{unit.gap(least)} to " * (unit.gap(least) != unit.gap(most))
            sizes.append(f"{start}{unit.named_gap(most)} in {what}")
        if len(within) < len(margins):
            unseen.append(f"some changes in {what}" if within else f"any change in {what}")
    smallest = f"The smallest change that would count as clear is {', or '.join(sizes)}."
    said = [smallest] if sizes else []
    if unseen:
        said.append(f"There are too few prompts for {' or '.join(unseen)} to show.")
    return " ".join(said) or "Nothing that was measured varies."


def finding(study: Study, change: Change, names_sides: bool = True) -> Said:
    """Describe a change: its size, its date, its companions, and what explains or rewards it.

    With `names_sides`, a dated move says over which levels its two means were taken.
    """
    claim = change.claim
    sentences = [_as_sentence(study, change.comparison, _movement(change, names_sides))]
    if change.onset is not None and study.steps:
        sentences.append(f"The gap opens around {study.steps.levels.called_one(change.onset)}.")
    sentences += wording.gaps_beside(claim, unit_of(change.trait))
    alike = [e.trait for e in study.companions_of(change) if e.claim.rises == claim.rises]
    names = [name_of(e) for e in alike if e.axis.source != CONTRAST and e.value != NO_VALUE]
    if names and not change.trait.is_length:
        sentences.append(f"It goes with {listed(names[:MOST_ALIKE], 'and')}.")
    sentences += ["The length explains most of that."] * change.is_explained_by_length
    sentences += ["It is dying out."] * change.is_dying_out
    # The score that pushes it the way that it moved is the one to look at.
    advantages = sorted(
        study.advantages_of(change), key=lambda each: study.is_favoured(each) != claim.rises
    )
    it = "longer ones" if change.trait.is_length else "it"
    sentences += [f"{_advantage_clause(study, each, it)}." for each in advantages[:1]]
    if change.trait.value != NO_VALUE:
        line = change.trait.axis.values[change.trait.value].typical
        sentences += [f"A typical line: {as_text(line)}"] * bool(line)
    return Said(sentences[0], sentences[1:])


def verdict(study: Study, change: Change) -> Said:
    """Describe the finding, or say why there is none."""
    if change.is_clear:
        return finding(study, change)
    unit, subject = unit_of(change.trait), _subject(change)
    if change.claim.is_withheld:
        subject += f"{HELD_OUT}," * (change.trait.axis.source == CONTRAST)
        clause = wording.withheld(change.claim, subject, unit)
        return Said(_as_sentence(study, change.comparison, clause))
    said = _as_sentence(study, change.comparison, f"{subject} shows no clear change")
    return Said(said, [wording.smallest_clear(change.smallest_clear, unit)])


def withheld(study: Study) -> Iterator[tuple[Change | ScoreSplit | Variety, Said]]:
    """Describe the largest withheld difference for each comparison and kind of gap in the data."""
    alike: dict[tuple[Comparison, type], list[Change]] = defaultdict(list)
    for change in (each for each in study.changes if each.claim.is_withheld):
        alike[change.comparison, type(change.claim.gaps[0])].append(change)
    for first, *others in alike.values():
        more = [f"The same cause withholds {len(others)} more."] * bool(others)
        yield first, Said(verdict(study, first).lead, more)
    yield from ((e, score_split(study, e)) for e in study.splits if e.claim.is_withheld)
    yield from ((e, variety(study, e)) for e in study.varieties if e.claim.is_withheld)


def date_of(study: Study, change: Change) -> str | None:
    """Return the level at which a run parts from the others, or the first move is half made."""
    if change.onset is not None and study.steps:
        return str(study.steps.levels.labels[change.onset])
    labels = change.comparison.series.levels.labels
    return str(labels[change.moves[0].halfway]) if change.moves else None


def advantage(study: Study, each: Advantage) -> Said:
    """Describe an advantage, and how common its trait is."""
    comparison, said = each.comparison, _advantage_clause(study, each, name_of(each.trait))
    lead, rollouts = _as_sentence(study, comparison, said, is_a_name=True), comparison.rollouts
    if each.trait.is_length:
        return Said(lead)
    lacks_a_value = np.isnan(each.trait.has(rollouts)) & each.trait.is_due(rollouts)
    among = " that have a value" * bool(lacks_a_value.any())
    return Said(lead, [f"It is in {percent(each.share)} of the responses{among}."])


def withheld_advantage(study: Study, each: Advantage) -> str:
    said = f"withheld: the advantage in {each.score} of {name_of(each.trait)}"
    why = f"which mostly follows the reply “{study.consequences[each]}”"
    return _as_sentence(study, each.comparison, f"{said}, {why}")


def no_advantage(study: Study) -> Iterator[str]:
    """Yield a sentence for each withheld advantage, and for each score without a clear one."""
    yield from (withheld_advantage(study, each) for each in study.consequences)
    for score in study.scores:
        own = [each for each in study.advantages if each.score == score]
        if not own and not study.consequences:
            yield f"No advantage in {score} could be tested: nothing that was measured varies."
        elif own and not any(each.is_clear for each in own):
            margin = min(each.estimate.margin(each.tests) for each in own)
            smallest = wording.smallest_clear(margin, SCORE).replace("change", "advantage")
            nothing = "Nothing else" if study.consequences else "Nothing"
            yield f"{nothing} has a clear advantage in {score}. {smallest}"


def score_split(study: Study, split: ScoreSplit) -> Said:
    """Describe a score's change, and its parts from the router and from the generator."""
    claim, comparison = split.claim, split.claim.comparison
    if claim.is_withheld:
        return Said(_as_sentence(study, comparison, wording.withheld(claim, split.score, SCORE)))
    if not claim.is_clear:
        said = f"{split.score} shows no clear change: {wording.both_sides(claim, SCORE)}"
        more = [wording.smallest_clear(claim.margin, SCORE)]
    else:
        said = _contrast(claim, split.score, SCORE, ("higher", "lower"))
        more = [why_unsplit(split) or _parts(split)]
    gaps = wording.gaps_beside(claim, SCORE)
    return Said(_as_sentence(study, comparison, said, is_a_name=True), [*gaps, *more])


def why_unsplit(split: ScoreSplit) -> str | None:
    """Say why a score's change has no parts for the router and the generator, or return None."""
    if split.from_shares:
        return None
    if split.claim.is_withheld:
        cause = wording.cause(split.claim, split.claim.gaps[0], SCORE)
    elif split.inseparable:
        trait, side, is_universal = split.inseparable
        cause = f"{name_of(trait)} shifts, but hardly varies among a prompt's responses"
        if side is not None:
            how = "universal" if is_universal else "absent"
            cause = f"{name_of(trait)} is all but {how} {wording.sides_of(split.claim)[side]}"
    elif not any(each.is_a_choice for each in split.claim.comparison.traits):
        cause = "no strategy was found"
    else:
        cause = "too few prompts are alike"
    return f"It is not split into router and generator, since {cause}."


def _parts(split: ScoreSplit) -> str:
    shares, within = (with_interval(split, e) for e in (split.from_shares, split.within_strategies))
    return (
        f"Of that, {shares} is from a shift in the strategies' shares (the router), and {within} "
        "is from changes within strategies (the generator)."
    )


def variety(study: Study, each: Variety) -> Said:
    claim, subject = each.claim, f"{each.drawn} responses to a prompt"
    if claim.is_withheld:
        said = wording.withheld(claim, f"the variety of {subject}", STRATEGIES)
        return Said(_as_sentence(study, claim.comparison, said))
    said = f"on average, {subject} hold {wording.both_sides(claim, STRATEGIES)}"
    said += ", which is no clear change" * (not claim.is_clear)
    more = [wording.smallest_clear(claim.margin, STRATEGIES)] * (not claim.is_clear)
    gaps = wording.gaps_beside(claim, STRATEGIES)
    return Said(_as_sentence(study, claim.comparison, said), [*gaps, *more])


def dying_out(study: Study) -> Iterator[str]:
    """Yield a sentence for each comparison in which some strategies have almost disappeared."""
    for comparison in study.comparisons:
        own = (e for e in study.changes if e.comparison is comparison and e.is_dying_out)
        if names := [name_of(each.trait) for each in own]:
            yield _as_sentence(study, comparison, f"dying out: {_first_few(names)}")


def cautions(study: Study) -> list[str]:
    """Say how the table was read for the comparison, and what its scores cannot show."""
    lines = remarks_on(study.columns) + [ASSOCIATIONS] * bool(study.scores)
    poor = (axis for group in study.axes.groups.values() for axis in group.axes if axis.is_poor)
    names = dict.fromkeys(axis.name + in_brief(axis) for axis in poor)
    lines += [f"Not tested, until more labels show it to be accurate: {name}." for name in names]
    if len(rows := study.repeated_rows):
        places = np.unique([each.of_response[rows] for each in study.columns], axis=1).T
        where = [" ".join(map(Levels.called_one, study.columns, each)) for each in places]
        logged = _first_few(where)
        lines.insert(0, f"Logged more than once: {logged}. The {len(rows):,} copies are left out.")
    return lines


def place_of(study: Study, comparison: Comparison) -> str:
    """Name the group and the run in which a comparison is made, where there are several."""
    group = [f"the group {comparison.group}"] * (len(study.axes.groups) > 1)
    outer = comparison.series.outer
    return ", ".join(group + ([outer.called_one(comparison.series.place)] if outer else []))


def with_interval(split: ScoreSplit, part: Estimate | None) -> str:
    """Format a part of a score's change, with a margin as strict as the change's own test."""
    if not part:
        return "withheld"
    return f"{number(part.value, '+')} ± {number(part.margin(split.claim.tests))}"


def _as_sentence(study: Study, comparison: Comparison, said: str, is_a_name: bool = False) -> str:
    """Make a sentence of a clause. If it begins with a user's name, that is not capitalised."""
    if place := place_of(study, comparison):
        return f"In {place}, {said}."
    return f"{said if is_a_name else said[:1].upper() + said[1:]}."


def _first_few(names: list[str]) -> str:
    more = [f"{len(names) - MOST_NAMED} more"] * (len(names) > MOST_NAMED)
    return listed(names[:MOST_NAMED] + more, "and")


def _subject(change: Change) -> str:
    trait = change.trait
    if trait.is_length:
        return "the length"
    if trait.value == NO_VALUE and change.example is not None:
        short = " ".join(change.example.split())
        short = short[:LONGEST_EXAMPLE].strip() + "…" * (len(short) > LONGEST_EXAMPLE)
        return f"{name_of(trait)}, such as {f'“{short}”' if short else 'an empty response'},"
    kind = trait.axis.explained_by if trait.axis.source != MEASURE else None
    return name_of(trait) + (f" ({IN_PLAIN_WORDS.get(kind, kind)})" if kind else "")


def _movement(change: Change, names_sides: bool) -> str:
    trait, claim, subject = change.trait, change.claim, _subject(change)
    if change.moves:
        said = f"{subject} {', then '.join(_moves(change, names_sides))}"
        rollouts = change.comparison.rollouts
        is_compared = np.logical_or(*claim.sides)[rollouts.level] & trait.is_due(rollouts)
        said += wording.scope_of(claim, len(np.unique(rollouts.prompt[is_compared])))
    elif trait.is_length and not _is_sequential(claim):
        said = _contrast(claim, "responses", WORDS, ("longer", "shorter"), "are")
    else:
        said = _contrast(claim, subject, unit_of(trait), ("commoner", "rarer"))
    return said + HELD_OUT * (trait.axis.source == CONTRAST)


def _is_sequential(claim: Claim) -> bool:
    """Return whether the levels after follow those before, so that a value can rise or fall."""
    before, after = claim.comparison.called(claim.sides)
    return claim.comparison.series.levels.is_ordered and OTHERS not in (before, after)


def _contrast(
    claim: Claim, subject: str, unit: Unit, words: tuple[str, str], verb: str = "is"
) -> str:
    """Describe a clear difference. `words` say "more" and "less" if the levels have no order."""
    (was, now), (before, after) = wording.figures_of(claim, unit), wording.sides_of(claim)
    if _is_sequential(claim):
        said = f"{subject} {_verb(claim)} from {was}{unit.name} {before} to {now} {after}"
    else:
        how = words[not claim.rises]
        said = f"{subject} {verb} {how} {after}: {now}{unit.name}, against {was} {before}"
    return said + wording.scope_of(claim)


def _moves(change: Change, names_sides: bool) -> Iterator[str]:
    levels, unit = change.comparison.series.levels, unit_of(change.trait)
    present = change.comparison.rollouts.present
    for claim, halfway in change.moves:
        was, now = wording.figures_of(claim, unit)
        before, after = claim.comparison.called(claim.sides)
        when = f"around {levels.called_one(halfway)}"
        if names_sides:
            when += f" (means of {before} and {after})"
        else:  # the moves would seem to span the whole run, unless the sentence says otherwise
            if claim is change.moves[0].claim and not claim.sides.before[present[0]]:
                was += f" (at {before})"
            if claim is change.moves[-1].claim and not claim.sides.after[present[-1]]:
                when += f" (until {levels.called_one(int(np.flatnonzero(claim.sides.after)[-1]))})"
        yield f"{_verb(claim)} from {was} to {now}{unit.name} {when}"


def _advantage_clause(study: Study, each: Advantage, what: str) -> str:
    estimate = each.estimate
    if each.score in study.lower_is_better:
        verb = "is higher with" if estimate.value > 0 else "is lower with"
    else:
        verb = "pays for" if estimate.value > 0 else "penalises"
    said = f"{each.score} {verb} {what}: {number(estimate.value, '+')}"
    if not each.is_on_the_same_prompt:
        return f"{said} among similar prompts"
    return f"{said} on the same prompt, over {estimate.prompts:,} prompts"


def _verb(claim: Claim) -> str:
    return "rises" if claim.rises else "falls"
