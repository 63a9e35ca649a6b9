"""A comparison of levels as the tables that users get."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from unbraid.analysis.changes.claims import OtherPrompts
from unbraid.analysis.changes.comparison import Comparison, Totals
from unbraid.analysis.changes.findings import Change
from unbraid.analysis.changes.rollouts import NO_VALUE, Trait
from unbraid.analysis.changes.score_split import ScoreSplit
from unbraid.analysis.changes.study import Study
from unbraid.analysis.estimates import Array, Scale
from unbraid.analysis.unusual.new_groups import NewGroup
from unbraid.axes.axis import PARTITION
from unbraid.reading.levels import Sides
from unbraid.storage.frames import Table
from unbraid.storage.schemas import SCHEMAS
from unbraid.storage.tables import Row

UNBOUNDED = Scale(-np.inf, np.inf, 0)
LEVEL_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string()}


def shares_table(study: Study) -> Table:
    """Tabulate each value's share at each level."""

    def parts() -> Iterator[pa.Table]:
        for comparison in study.comparisons:
            labels, rollouts = comparison.series.levels.labels, comparison.rollouts
            levels = pl.Series(list(map(_level_type(study), labels)))
            axes = study.axes.groups[comparison.group].axes
            for axis in (each for each in axes if each.source != PARTITION):
                for number, value in enumerate(axis.values):
                    totals = Totals.of(rollouts, Trait(axis, number).has(rollouts))
                    rows = totals.means(np.arange(len(labels)))
                    rows = rows.rename({"value": "share", "n": "prompts"})
                    own = {"axis": axis.number, "value": number} | _comparison_keys(comparison)
                    own |= {"axis_name": axis.name, "value_name": value.name}
                    columns = {name: pl.lit(each) for name, each in own.items()}
                    level = levels.gather(rows["window"])
                    yield rows.with_columns(**columns, level=level).to_arrow()

    return _written(study, "comparison", parts(), ["level"])


def changes_table(
    study: Study, in_words: Callable[[Change], Row], of_new_groups: Sequence[str], summary: str
) -> Table:
    """Tabulate each value's largest change, findings first. `in_words` gives the text columns."""
    numbers = {change: number for number, change in enumerate(study.findings, 1)}

    def row(change: Change) -> Row:
        trait, claim = change.trait, change.claim
        best = (each.score for each in study.advantages_of(change) if study.is_favoured(each))
        gap, has_value = claim.gap(OtherPrompts), trait.value != NO_VALUE
        left = gap.among_similar.estimate if gap else None
        return {
            **_comparison_keys(change.comparison),
            **in_words(change),
            "finding": numbers.get(change),
            "axis": trait.axis.number,
            "value": trait.value if has_value else None,
            "kind": (trait.axis.explained_by or "strategy") if has_value else "no value",
            "mean_before": claim.difference.before,
            "mean_after": claim.difference.after,
            "change": claim.estimate.value,
            "low": claim.interval[0],
            "high": claim.interval[1],
            "prompts": claim.estimate.prompts,
            "p_value": claim.p_value,
            "is_clear": claim.is_clear,
            "is_paired": claim.difference.is_paired,
            "among_similar_prompts": left and left.value,
            "smallest_clear": change.smallest_clear,
            "explained_by_length": change.is_explained_by_length,
            "is_dying_out": change.is_dying_out,
            "goes_with": change.goes_with and numbers[change.goes_with],
            "paid_by": next(best, None),
        }

    order = sorted(study.changes, key=lambda change: change not in numbers)
    rows, count = list(map(row, order)), len(numbers)
    new = (_new_group(e) | {"finding": n} for n, e in enumerate(study.new_groups, count + 1))
    rows[count:count] = [e | {"sentence": s} for e, s in zip(new, of_new_groups, strict=True)]
    return Table.write(None, "changes", [rows], {"summary": summary})


def _new_group(group: NewGroup) -> Row:
    before, after = group["earlier"] / group["earlier_out_of"], group["responses"] / group["out_of"]
    return {
        "by": group["by"],
        "within": group["within"],
        "prompts": group["prompts"],
        "p_value": group["p_value"],
        "name": f"unusual group {group['group']}",
        "kind": "unusual",
        "at": group["first_step"],
        "mean_before": before,
        "mean_after": after,
        "change": after - before,
        "is_clear": True,
    }


def trends_table(study: Study) -> Table:
    """Tabulate shares, lengths, scores, variety and advantages in each window of levels."""

    def means(comparison: Comparison, values: Array, **what: Any) -> Iterator[Row]:
        for row in comparison.trend(values).to_dicts():
            yield what | row | span(comparison, comparison.windows[row["window"]])

    def span(comparison: Comparison, levels: Array) -> Row:
        labels = comparison.series.levels.labels
        first, last = (_level_type(study)(labels[levels[n]]) for n in (0, -1))
        return _comparison_keys(comparison) | {"first": first, "last": last}

    rows: list[Row] = []
    for each in study.comparisons:
        for trait in each.traits:
            metric = "mean_words" if trait.is_length else "share"
            metric = "share_without_value" if trait.value == NO_VALUE else metric
            rows += means(each, trait.measure(each.rollouts), metric=metric, **_trait_keys(trait))
        for name, scores in zip(study.scores, each.rollouts.scores.T, strict=True):
            rows += means(each, scores, metric="mean_score", score=name)
    for variety in study.varieties:
        measured = variety.claim.measured
        rows += means(measured.comparison, measured.values, metric="strategies_on_a_prompt")
    for advantage in study.advantages:
        each, what = advantage.comparison, _trait_keys(advantage.trait) | {"score": advantage.score}
        is_within = advantage.is_on_the_same_prompt
        overall = {"metric": "overall_advantage" if is_within else "advantage_on_similar_prompts"}
        rows.append(what | overall | span(each, each.rollouts.present) | advantage.to_row())
        for levels, estimate in zip(each.windows, advantage.by_window, strict=False):
            if estimate:
                figures = {"metric": "advantage"} | estimate.to_row(advantage.scale)
                rows.append(what | span(each, levels) | figures)
    return _written(study, "trends", [rows], ["first", "last"])


def score_split_table(study: Study, why_withheld: Callable[[ScoreSplit], str | None]) -> Table:
    """Tabulate the change in each score, and its two parts. A withheld part has no figures."""

    def figures(split: ScoreSplit) -> dict[str, Row]:
        claim = split.claim
        low, high = claim.interval
        change = claim.estimate.to_row(UNBOUNDED) | {"low": low, "high": high}
        parts = {"from_shares": split.from_shares, "within_strategies": split.within_strategies}
        withheld = {"withheld": why_withheld(split)}
        return {"change": change | (withheld if claim.is_withheld else {})} | {
            name: part.to_row(UNBOUNDED, claim.tests) if part else withheld
            for name, part in parts.items()
        }

    rows = [
        _comparison_keys(split.claim.comparison)
        | dict(zip(Sides._fields, split.claim.comparison.called(split.claim.sides), strict=True))
        | {"score": split.score, "metric": metric}
        | row
        for split in study.splits
        for metric, row in figures(split).items()
    ]
    return Table.write(None, "score_split", [rows], {})


def _comparison_keys(comparison: Comparison) -> Row:
    series = comparison.series
    return {"group": comparison.group, "by": series.levels.column, "within": series.within}


def _trait_keys(trait: Trait) -> Row:
    return {
        "axis": trait.axis.number,
        "axis_value": None if trait.value == NO_VALUE else trait.value,
    }


def _level_type(study: Study) -> type:
    """Return the type of the user's column. With two columns, all levels are written as text."""
    return type(study.columns[0].labels[0]) if len(study.columns) == 1 else str


def _written(study: Study, name: str, parts: Any, of_levels: Sequence[str]) -> Table:
    columns = SCHEMAS[name] | dict.fromkeys(of_levels, LEVEL_TYPES[_level_type(study)])
    return Table.write(None, name, parts, {}, columns)
