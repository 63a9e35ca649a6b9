"""A comparison of levels in a few lines, for a terminal."""

from unbraid.analysis.changes.rewards import Advantage, distinct_advantages
from unbraid.analysis.changes.score_split import ScoreSplit
from unbraid.analysis.changes.study import Study
from unbraid.errors import for_a_terminal
from unbraid.report.changes import sentences
from unbraid.report.unusual import finding_of

MOST_PRINTED = 5  # findings


def summary_of(study: Study) -> str:
    findings = study.findings
    first, lines = findings[:MOST_PRINTED], [sentences.headline(study)]
    lines += [f"  {n}. {sentences.finding(study, each)}" for n, each in enumerate(first, 1)]
    lines += [f"  … and {len(findings) - MOST_PRINTED} more."] * (len(findings) > MOST_PRINTED)
    lines += [f"  {n}. {finding_of(e)}" for n, e in enumerate(study.new_groups, len(findings) + 1)]
    mentioned = [each for change in first for each in study.advantages_of(change)]
    further = distinct_advantages(overall_advantages(study), mentioned)
    said = [each for _, each in sentences.withheld(study)][:MOST_PRINTED]
    said += [sentences.advantage(study, each) for each in further[:1]]
    said += [sentences.score_split(study, each) for each in leading_splits(study)[:2]]
    said += [sentences.variety(study, e) for e in study.varieties if e.claim.is_clear][:1]
    lines += [*map(str, said), *sentences.cautions(study)]
    return "".join(f"{for_a_terminal(line)}\n" for line in lines)


def overall_advantages(study: Study) -> list[Advantage]:
    return [each for each in study.advantages if not each.comparison.series.outer]


def leading_splits(study: Study) -> list[ScoreSplit]:
    """Return the clear changes in a score or, if none beats chance, the one that comes nearest."""
    if not any(each.claim.beats_chance for each in study.splits):
        return sorted(study.splits, key=lambda each: each.claim.estimate.p_value())[:1]
    # What training did to a score comes before how runs differ in it.
    return sorted(
        (each for each in study.splits if each.claim.is_clear),
        key=lambda e: (not e.claim.comparison.series.levels.is_ordered, e.claim.p_value),
    )
