"""The page's section on steering: each method's results, and responses under different z."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import polars as pl

from unbraid.analysis.control import CLASSIFIER
from unbraid.analysis.labellers import Labeller
from unbraid.axes.strategies import NamedAxis
from unbraid.defaults import ONE_DRAW
from unbraid.reading.groups import group_among
from unbraid.storage.tables import Row

PROMPTS_SHOWN = 4
GAUSSIAN_CENTRES_SHOWN, CODES_SHOWN = 5, 12
# The generator's lines, by method.
OURS = {"generator": "generator", "reweighted": "… reweighted", ONE_DRAW: "… first draw, unchecked"}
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
    distance: float | None  # the mean over the values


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
        ours, exact, chance = self.lines[0], of[METHODS["exact"]], of[METHODS["independent"]]
        rivals = [e for e in self.lines if not e.is_ours and e not in (exact, chance)]
        said = (
            f"Responses had the value asked for {_result(ours)}, against {control(chance):.0%} "
            f"unsteered. Exact steering has it {_result(exact)}"
        )
        if not rivals:
            return f"{said}."
        best = max(rivals, key=control)
        return f"{said}, and the best other method ({best.method}) {_result(best)}."


def _result(line: Line) -> str:
    control, draws = (line.metrics[name]["value"] for name in ("control", "draws"))
    return f"{control:.0%} of the time" + (f" (in {draws:.1f} draws each)" if draws >= 1.05 else "")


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
        lines.sort(key=lambda line: [*OURS, *METHODS].index(line.metrics["control"]["method"]))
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
    draws = fmean(each.lines[0].metrics["draws"]["value"] for each in compared)
    drift = fmean(metrics.filter(variant=variant, group="all", metric="marginal_kl")["value"])
    is_checked = any(e.metrics["control"]["method"] == ONE_DRAW for e in compared[0].lines)
    cost = (
        f"in {draws:.1f} draws each" if is_checked else f"with a marginal_kl of {drift:z.2f} nats"
    )
    valid = [each.lines[0].metrics["control_of_valid"]["value"] or 0 for each in compared]
    of_valid = f" Invalid responses count as misses; of the valid, {fmean(valid):.0%} had it."
    has_invalid = fmean(valid) > fmean(row["value"] for row in controls) + 0.01
    return (
        f"{variant} steers {'1 axis' if count == 1 else f'{count} axes'}: responses had the value "
        f"asked for {low if low == high else f'{low} to {high}'} of the time, against "
        f"{chance:.0%} unsteered, {cost}.{of_valid if has_invalid else ''}"
    )


def _line(rows: pl.DataFrame) -> Line:
    variant, seed, method, setting = rows.select("variant", "seed", "method", "setting").row(0)
    metrics = {row["metric"]: row for row in rows.to_dicts()}
    lengths = rows.filter(metric="length_ratio").sort("axis_value").to_dicts()
    distances = rows.filter(metric="distance")["value"].drop_nulls().to_list()
    # The stored samples' own lines would be compared with themselves.
    distance = fmean(distances) if distances and method not in ("exact", "independent") else None
    if variant:
        name = f"generator: {variant}" if method == "generator" else OURS[method]
        setting = ", ".join(filter(None, [f"seed {seed}", setting]))
        return Line(name, setting, True, metrics, lengths, distance)
    return Line(METHODS[method], setting or "", False, metrics, lengths, distance)
