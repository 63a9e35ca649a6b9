"""The page's section on scores: the advantages, and a generator's pass@k as SVG curves."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from unbraid.analysis.pass_at_k import INDEPENDENT
from unbraid.analysis.payoff import ALL, PayoffTables
from unbraid.axes.strategies import NamedAxis
from unbraid.defaults import UNGROUPED
from unbraid.report.advantages import OPENINGS, ScoreTable, margin_of, score_table
from unbraid.storage.tables import Row

TITLES = {"pass": "pass@k", "majority": "Majority vote", "distinct": "Distinct strategies"}
# Okabe and Ito's colours, after the black of independent draws.
COLOURS = ["#000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
WIDTH, HEIGHT = 220, 160  # a panel's plotting area, in pixels
# Tables from earlier releases have rows for these methods, which are not shown.
RETIRED_METHODS = ["spread by resampling", "random partition"]


@dataclass(frozen=True)
class Curve:
    name: str
    colour: str
    line: list[tuple[float, float]]
    band: list[tuple[float, float]]  # the polygon around its intervals


@dataclass(frozen=True)
class Panel:
    title: str
    curves: list[Curve]
    x_ticks: dict[str, float]  # each label's coordinate
    y_ticks: dict[str, float]


def _panels_of(rows: pl.DataFrame) -> list[Panel]:
    """Lay out the rows of the payoff table that have a `k` and the `name` of their method."""
    names = rows["name"].unique(maintain_order=True).to_list()
    metrics = (each for each in TITLES if each in rows["metric"])
    return [_panel(TITLES[each], rows.filter(metric=each).sort("k"), names) for each in metrics]


def _panel(title: str, rows: pl.DataFrame, names: list[str]) -> Panel:
    rows = rows.with_columns(pl.col("low", "high").fill_null(pl.col("value")))
    lowest, highest = min(rows["low"]), max(rows["high"])
    step = next(
        e for e in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20) if 5 * e >= highest - lowest
    )
    ticks = range(math.floor(lowest / step), math.floor(highest / step - 1e-9) + 2)

    def place(k: int, value: float) -> tuple[float, float]:
        height = (value / step - ticks[0]) / max(1, len(ticks) - 1)
        return round(WIDTH * math.log(k, max(2, *rows["k"])), 1), round(HEIGHT * (1 - height), 1)

    curves = []
    for own in rows.partition_by("name"):
        line, low, high = (list(map(place, own["k"], own[e])) for e in ("value", "low", "high"))
        colour = COLOURS[names.index(own["name"][0]) % len(COLOURS)]
        curves.append(Curve(own["name"][0], colour, line, low + high[::-1]))
    x_ticks = {str(k): place(k, 0)[0] for k in rows["k"]}
    return Panel(title, curves, x_ticks, {f"{n * step:g}": place(1, n * step)[1] for n in ticks})


@dataclass(frozen=True)
class ExploreGain:
    k: int
    sentence: str
    is_clear: bool


@dataclass(frozen=True)
class Payoff:
    group: str
    prompts: str  # "all", or the held-out split
    comparisons: int  # the size of Bonferroni's correction, for the whole run
    tables: list[ScoreTable]
    counts: list[int]  # the values of k
    curves: dict[str, dict[tuple[str, int], Row]]  # by method, then by metric and k
    spreading: ExploreGain | None
    on_k: pl.DataFrame  # the payoff table's rows for the curves

    @property
    def panels(self) -> list[Panel]:
        """The curves to draw, if there are several values of k."""
        curves = self.on_k.filter(~pl.col("method").is_in(["best", "greedy"]))
        return _panels_of(curves) if len(self.counts) > 1 else []

    @property
    def claims(self) -> list[str]:
        claims = [claim for table in self.tables for claim in table.claims]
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
    """Return each group's section. `axes` are those to show, and the tables have their numbers.

    `hidden` has the (axis, value) numbers of each group's values that get no row.
    """
    settings, wins = results.payoff.settings, results.by_prompt.frame()
    method = pl.when(pl.col("variant").is_null()).then("method")
    table = results.payoff.frame().with_columns(
        name=method.otherwise(pl.format("{}: {}, seed {}", "method", "variant", "seed"))
    )
    found, lower = [], settings.get("lower_is_better", [])
    for rows in table.partition_by("group"):
        group, own = rows["group"][0], axes.get(rows["group"][0], axes.get(UNGROUPED, []))
        means = rows.filter(pl.col("k").is_null())
        means = means.filter(prompts=ALL) if ALL in means["prompts"] else means
        thresholds = {means["score"][0]: settings["threshold"]}
        shown = wins.filter(group=group), own, (hidden or {}).get(group, ())
        tables = [
            score_table(each, *shown, thresholds.get(score), score in lower)
            for (score,), each in means.partition_by("score", as_dict=True).items()
        ]
        on_k = rows.drop_nulls("k").filter(~pl.col("method").is_in(RETIRED_METHODS))
        if not own or (on_k["method"] == INDEPENDENT).all():  # there is nothing to compare
            on_k = on_k.clear()
        curves = {
            each["name"][0]: {(row["metric"], row["k"]): row for row in each.to_dicts()}
            for each in on_k.partition_by("name")
        }
        counts = sorted(set(on_k["k"]))
        about = group, means["prompts"][0], settings["comparisons"]
        spreading = _explore_gain(on_k, tables[0])
        found.append(Payoff(*about, tables, counts, curves, spreading, on_k))
    return found


def findings(found: Sequence[Payoff]) -> list[str]:
    """Return the sentences for the top of the page. With several groups, totals are left out."""
    if len(found) == 1:
        (only,) = found
        said = [text for table in only.tables for text in (table.overview, *table.sentences)]
        return said + ([only.spreading.sentence] if only.spreading else [])
    said = [f"Group {each.group!r}: {claim}" for each in found for claim in each.claims]
    tested = [each for each in found if any(table.tested for table in each.tables)]
    if tested and not said:
        said = [_no_group_sentence(tested)]
    if untested := sum(each.has_values for each in found) - len(tested):
        said.append(f"In {untested} of the {len(found)} groups, no strategy could be tested.")
    tables = [table for each in found for table in each.tables]
    if left_out := sum(table.left_out for table in tables):
        said.append(f"Missing scores, which are left out: {left_out:,}.")
    return said


def _no_group_sentence(tested: Sequence[Payoff]) -> str:
    """Say that no group has a clear advantage, and how large one had to be in each score."""
    sizes = []
    for tables in zip(*(each.tables for each in tested), strict=True):
        pooled = replace(tables[0], values=[value for each in tables for value in each.tested])
        if pooled.values:
            sizes.append(f"{pooled.smallest_detectable} (in {pooled.score})")
    values = (value for each in tested for table in each.tables for value in table.tested)
    ways = " or ".join(sorted({OPENINGS[each.compared_on] for each in values}, reverse=True))
    groups = f"none of the {len(tested)} groups" if tested[1:] else "no group"
    return (
        f"In {groups} tested does a strategy clearly score better or worse {ways}. The smallest "
        f"difference that would count as clear is {'; '.join(sizes)}."
    )


def _explore_gain(rows: pl.DataFrame, table: ScoreTable) -> ExploreGain | None:
    """Describe the gain of `explore` at k = 4 or, with fewer responses to a prompt, at k = 2."""
    gains = rows.filter(pl.col("k").is_between(2, 4), metric="gain", method="explore")
    if gains.is_empty():
        return None
    row = gains.filter(k=gains["k"].max()).row(0, named=True)
    value, low, high = (f"{100 * row[each]:+z.1f}" for each in ("value", "low", "high"))
    k, is_clear = row["k"], row["low"] > 0 or row["high"] < 0
    effect = f"changes pass@{k} by" if is_clear else f"has no clear effect on pass@{k}:"
    said = (
        f"With explore, spreading {k} responses over the strategies {effect} {value} points "
        f"({low} to {high}, on {row['n']:,} prompts)."
    )
    if not is_clear:
        smallest = f"{100 * margin_of(row):.1f} points"
        said += f" The smallest change that would count as clear is {smallest}."
    if table.lower_is_better:
        said += f" A response passes if {table.score} does not flag it."
    return ExploreGain(k, said, is_clear)
