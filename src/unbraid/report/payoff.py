"""The report's part on the verdicts: better strategies, and what spreading over them gains."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from unbraid.analysis.payoff import PayoffTables
from unbraid.analysis.spreading import INDEPENDENT, RESAMPLED
from unbraid.axes.strategies import NamedAxis
from unbraid.reading.groups import UNGROUPED
from unbraid.report.advantages import ScoreTable, score_table
from unbraid.report.curves import Panel, panels_of
from unbraid.storage.tables import Row


@dataclass(frozen=True)
class Spreading:
    k: int
    sentence: str
    is_clear: bool


@dataclass(frozen=True)
class Payoff:
    group: str
    prompts: str  # "all", or the held-out split
    comparisons: int  # in the whole run, for which the intervals allow
    tables: list[ScoreTable]
    counts: list[int]
    curves: dict[str, dict[tuple[str, int], Row]]  # by method, then by metric and k
    spreading: Spreading | None
    on_k: pl.DataFrame  # the rows of those curves

    @property
    def panels(self) -> list[Panel]:
        """The curves to draw, if there is anything to compare."""
        is_drawn = len(self.counts) > 1 and len(self.curves) > 1
        curves = self.on_k.filter(~pl.col("method").is_in(["best", "greedy"]))
        return panels_of(curves) if is_drawn else []

    @property
    def claims(self) -> list[str]:
        claims = [table.verdict for table in self.tables if table.makes_a_claim]
        if self.spreading and self.spreading.is_clear:
            claims.append(self.spreading.sentence)
        return claims

    @property
    def has_values(self) -> bool:
        return any(table.values for table in self.tables)


def payoffs(
    results: PayoffTables,
    axes: Mapping[str, Sequence[NamedAxis]],
    hidden: Mapping[str, Collection[tuple[int, int]]] | None = None,
) -> list[Payoff]:
    """One for each group. `axes` are those to show, which the tables know by their numbers.

    `hidden` has each group's values that get no row, by the numbers of the axis and the value.
    """
    settings, wins = results.payoff.settings, results.by_prompt.frame()
    method = pl.when(pl.col("variant").is_null()).then("method")
    table = results.payoff.frame().with_columns(
        name=method.otherwise(pl.format("{}: {}, seed {}", "method", "variant", "seed"))
    )
    found = []
    for rows in table.partition_by("group"):
        group, own = rows["group"][0], axes.get(rows["group"][0], axes.get(UNGROUPED, []))
        means = _on_most_prompts(rows.filter(pl.col("k").is_null()))
        thresholds = {means["score"][0]: settings["threshold"]}
        shown = wins.filter(group=group), own, (hidden or {}).get(group, ())
        tables = [
            score_table(each, *shown, thresholds.get(each["score"][0]))
            for each in means.partition_by("score")
        ]
        on_k = _on_most_prompts(rows.drop_nulls("k"))
        on_k = on_k if own else on_k.filter(method=INDEPENDENT)
        curves = {
            each["name"][0]: {(row["metric"], row["k"]): row for row in each.to_dicts()}
            for each in on_k.partition_by("name")
        }
        counts = sorted(set(on_k["k"]))
        about = group, means["prompts"][0], settings["comparisons"]
        found.append(Payoff(*about, tables, counts, curves, _on_spreading(on_k), on_k))
    return found


def findings(found: Sequence[Payoff]) -> list[str]:
    """The sentences for the top of the page. Of several groups, only those that claim something."""
    if len(found) == 1:
        (only,) = found
        said = [text for table in only.tables for text in (table.overview, table.verdict) if text]
        return said + ([only.spreading.sentence] if only.spreading else [])
    said = [f"Group {each.group!r}: {claim}" for each in found for claim in each.claims]
    if not said and any(each.has_values for each in found):
        said = [f"In none of the {len(found)} groups does a strategy clearly score higher."]
    tables = [table for each in found for table in each.tables]
    if left_out := sum(table.left_out for table in tables):
        said.append(f"Scores that are lacking, and left out: {left_out:,}.")
    return said


def _on_most_prompts(rows: pl.DataFrame) -> pl.DataFrame:
    return every if len(every := rows.filter(prompts="all")) else rows


def _on_spreading(rows: pl.DataFrame) -> Spreading | None:
    """At k = 4 or, where no more are on hand to pick from, at k = 2."""
    gains = rows.filter(pl.col("k").is_between(2, 4), metric="gain")
    ways = {
        "explore": "With explore, spreading {k} responses over the strategies",
        RESAMPLED: "Picking the {k} most varied of a prompt's responses, and not {k} at random,",
    }
    for method, how in ways.items():
        if len(own := gains.filter(method=method)):
            row = own.filter(k=own["k"].max()).row(0, named=True)
            value, low, high = (f"{100 * row[each]:+z.1f}" for each in ("value", "low", "high"))
            k, is_clear = row["k"], row["low"] > 0 or row["high"] < 0
            effect = f"changes pass@{k} by" if is_clear else f"has no clear effect on pass@{k}:"
            size = f"{value} points ({low} to {high}, on {row['n']:,} prompts)"
            return Spreading(k, f"{how.format(k=k)} {effect} {size}.", is_clear)
    return None
