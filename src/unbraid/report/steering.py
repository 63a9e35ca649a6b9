"""The page's section on steering: each method's results, and responses under different z."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import polars as pl

from unbraid.analysis.control import CLASSIFIER
from unbraid.analysis.labellers import Labeller
from unbraid.axes.strategies import NamedAxis
from unbraid.reading.groups import group_among
from unbraid.storage.tables import Row

PROMPTS_SHOWN = 4
GAUSSIAN_CENTRES_SHOWN, CODES_SHOWN = 5, 12
METHODS = {
    "exact": "exact steering",
    "vector": "steering vector",
    "instruction": "instruction",
    "opening": "forced opening",
    "independent": "no steering",
}


@dataclass(frozen=True)
class Grid:
    group: str
    # Each prompt's responses, one for each fixed z, as generations' rows with a `label`.
    responses: dict[str, list[Row]]


def grids(generations: pl.DataFrame, label: Callable[[str, str], list[str]] | None) -> list[Grid]:
    """Return one model's grid for each group, with the first prompts and centres, unselected."""
    result = []
    for rows in generations.filter(kind="centre").partition_by("group"):
        is_shown = pl.col("draw") < (
            CODES_SHOWN if rows["code"][0] is not None else GAUSSIAN_CENTRES_SHOWN
        )
        keys = ["prompt_id", "draw"]
        rows = rows.filter(is_shown).unique(keys, keep="first").sort(keys)
        by_prompt = rows.partition_by("prompt_id")[:PROMPTS_SHOWN]
        responses = {
            each["prompt"][0]: [
                row | {"label": label(row["prompt"], row["response"]) if label else None}
                for row in each.to_dicts()
            ]
            for each in by_prompt
        }
        result.append(Grid(rows["group"][0], responses))
    return result


@dataclass(frozen=True)
class Line:
    method: str
    setting: str
    is_ours: bool
    metrics: dict[str, Row]
    lengths: list[Row]  # for each value, its `length_ratio`


@dataclass(frozen=True)
class Comparison:
    group: str
    axis: NamedAxis
    judge: str | None  # the name of the judging label, or None for a classifier
    lines: list[Line]
    examples: Grid | None = None  # a guided model's responses under each value

    def sentence(self) -> str:
        def control(line: Line) -> float:
            return float(line.metrics["control"]["value"])

        of = {line.method: line for line in self.lines}
        exact, chance = of[METHODS["exact"]], of[METHODS["independent"]]
        rivals = [e for e in self.lines if not e.is_ours and e not in (exact, chance)]
        said = (
            f"Responses had the value asked for {control(self.lines[0]):.0%} of the time, against "
            f"{control(chance):.0%} unsteered. Exact steering gets {control(exact):.0%} from "
            f"{exact.metrics['draws']['value']:.1f} draws per response"
        )
        if not rivals:
            return f"{said}."
        best = max(rivals, key=control)
        said += f", and the best other method ({best.method}) gets {control(best):.0%}."
        opening = of[METHODS["opening"]].metrics["control"]
        if opening["high"] >= control(self.lines[0]) and opening["low"] > control(chance):
            said += " Forcing the opening does as well, so this choice is made in the first tokens."
        return said


def comparisons(
    table: pl.DataFrame,
    axes: Mapping[str, Sequence[NamedAxis]],
    guided: pl.DataFrame,
    label: Labeller | None,
) -> list[Comparison]:
    """Compare the methods on each axis of the `steering` table.

    `guided` has a guide's steered responses. In both tables, `axis` is an index into `axes`.
    """
    found = []
    for rows in table.filter(pl.col("method") != "dial").partition_by("group", "axis"):
        group, place, judge = rows.select("group", "axis", "judge").row(0)
        lines = list(map(_line, rows.partition_by("variant", "seed", "method")))
        order = list(METHODS.values())
        lines.sort(key=lambda line: -1 if line.is_ours else order.index(line.method))
        axis = axes[group_among(axes, group)][place]
        own = guided.filter(method="generator", group=group, axis=place, draw=0)
        centres = own.with_columns(kind=pl.lit("centre"), code="axis_value", draw="axis_value")
        shown = next(iter(grids(centres, label)), None)
        found.append(Comparison(group, axis, None if judge == CLASSIFIER else judge, lines, shown))
    return found


def headline(compared: Sequence[Comparison], metrics: pl.DataFrame) -> str:
    controls = [each.lines[0].metrics["control"] for each in compared]
    low, high = (f"{each(row['value'] for row in controls):.0%}" for each in (min, max))
    chance = fmean(each.lines[-1].metrics["control"]["value"] for each in compared)
    variant, count = controls[0]["variant"], len(controls)
    drift = fmean(metrics.filter(variant=variant, group="all", metric="marginal_kl")["value"])
    return (
        f"{variant} steers {'1 axis' if count == 1 else f'{count} axes'}: responses had the value "
        f"asked for {low if low == high else f'{low} to {high}'} of the time, against "
        f"{chance:.0%} unsteered, with a marginal_kl of {drift:z.2f} nats."
    )


def _line(rows: pl.DataFrame) -> Line:
    variant, seed, method, setting = rows.select("variant", "seed", "method", "setting").row(0)
    metrics = {row["metric"]: row for row in rows.to_dicts()}
    lengths = rows.filter(metric="length_ratio").sort("axis_value").to_dicts()
    if variant:
        setting = ", ".join(filter(None, [f"seed {seed}", setting]))
        return Line(f"generator: {variant}", setting, True, metrics, lengths)
    return Line(METHODS[method], setting or "", False, metrics, lengths)
