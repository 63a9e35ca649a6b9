"""The report's part on the verdicts: better strategies, and what spreading over them gains."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from unbraid.data.groups import UNGROUPED
from unbraid.evaluation.payoff import INDEPENDENT, RESAMPLED
from unbraid.latents.strategies import NamedAxis
from unbraid.report.style import legend_below, looks, panels
from unbraid.storage.tables import Row

PROMPTS_SHOWN = 3
CURVES = {"pass": "pass@k", "majority": "Majority vote", "distinct": "Distinct strategies"}


@dataclass(frozen=True)
class Value:
    axis: str
    name: str
    metrics: dict[str, Row]  # on held-out prompts
    on_all: Row | None
    wins: list[Row]


@dataclass(frozen=True)
class Payoff:
    group: str
    sentences: list[str]
    values: list[Value]
    counts: list[int]
    curves: dict[str, dict[tuple[str, int], Row]]  # by method, then by metric and k
    image: str | None


def payoffs(
    table: pl.DataFrame, by_prompt: pl.DataFrame, axes: Mapping[str, Sequence[NamedAxis]]
) -> list[Payoff]:
    """`axes` are those to show, which the tables know by their numbers."""
    method = pl.when(pl.col("variant").is_null()).then("method")
    table = table.with_columns(
        name=method.otherwise(pl.format("{}: {}, seed {}", "method", "variant", "seed"))
    )
    found = []
    for rows in table.drop_nulls("value").partition_by("group"):
        group = rows["group"][0]
        own = axes.get(group, axes.get(UNGROUPED, []))
        values = [
            _value(axis, number, some, by_prompt.filter(group=group))
            for axis in own
            for number in range(len(axis["values"]))
            if len(some := rows.filter(axis=axis["number"], axis_value=number))
        ]
        on_k = rows.drop_nulls("k")
        curves = {
            each["name"][0]: {(row["metric"], row["k"]): row for row in each.to_dicts()}
            for each in on_k.partition_by("name")
        }
        counts = sorted(set(on_k["k"]))
        image = _drawn(on_k.filter(pl.col("method") != "best")) if len(counts) > 1 else None
        sentences = [_on_values(values), *_on_spreading(on_k)]
        found.append(Payoff(group, sentences, values, counts, curves, image))
    return found


def _value(axis: NamedAxis, number: int, rows: pl.DataFrame, by_prompt: pl.DataFrame) -> Value:
    is_all = pl.col("prompts") == "all"
    metrics = {row["metric"]: row for row in rows.filter(~is_all).to_dicts()}
    on_all = next(iter(rows.filter(is_all, metric="advantage").to_dicts()), None)
    # One more right and one more wrong on each side, so that a lone response does not lead.
    lead = (pl.col("right") + 1) / (pl.col("responses") + 2)
    lead -= (pl.col("others_right") + 1) / (pl.col("other_responses") + 2)
    is_ahead = pl.col("right") * pl.col("other_responses") > pl.col("others_right") * pl.col(
        "responses"
    )
    wins = by_prompt.filter(is_ahead, axis=axis["number"], axis_value=number).sort(
        -lead, "prompt_id"
    )
    name = axis["values"][number] or str(number)
    return Value(axis["name"], name, metrics, on_all, wins.head(PROMPTS_SHOWN).to_dicts())


def _points(row: Row) -> str:
    return "{:+z.1f} points ({:+z.1f} to {:+z.1f})".format(
        *(100 * row[e] for e in ("value", "low", "high"))
    )


def _on_values(values: Sequence[Value]) -> str:
    clear = [e for e in values if "advantage" in e.metrics and e.metrics["advantage"]["low"] > 0]
    # Among many values, one leads by chance on the few held-out prompts.
    clear = [each for each in clear if not each.on_all or each.on_all["low"] > 0]
    if not clear:
        return "On the same prompt, no strategy is clearly right more often than the others."
    best = max(clear, key=lambda each: each.metrics["advantage"]["value"])
    lead = _points(best.metrics["advantage"])
    name = best.name if best.name.removeprefix("no ") in best.axis else f"{best.axis}: {best.name}"
    return f"On the same prompt, {name} is right more often than the rest, by {lead}."


def _on_spreading(rows: pl.DataFrame) -> list[str]:
    gains = rows.filter(pl.col("k").is_between(2, 4), metric="gain")
    for method, how in {"explore": "With explore", RESAMPLED: "By resampling"}.items():
        if len(own := gains.filter(method=method)):
            row = own.filter(k=own["k"].max()).row(0, named=True)
            spreading = f"spreading {row['k']} responses over the strategies"
            return [f"{how}, {spreading} changes pass@{row['k']} by {_points(row)}."]
    return []


def _drawn(rows: pl.DataFrame) -> str:
    shown = {metric: title for metric, title in CURVES.items() if metric in rows["metric"]}
    figure, axes = panels(1, len(shown), (3.2, 2.9))
    names = rows["name"].unique(maintain_order=True).to_list()
    look = looks([name for name in names if name != INDEPENDENT])
    for panel, (metric, title) in zip(axes[0], shown.items(), strict=True):
        for own in rows.filter(metric=metric).partition_by("name"):
            style = look.get(own["name"][0], look["base"])
            panel.plot(own["k"], own["value"], label=own["name"][0], markersize=4, **style)
            panel.fill_between(
                own["k"], own["low"], own["high"], color=style["color"], alpha=0.1, lw=0
            )
        panel.set_xscale("log", base=2)
        panel.set_xticks(counts := sorted(set(rows["k"])), map(str, counts))
        panel.set(title=title, xlabel="Responses to a prompt, k")
    legend_below(figure, 3)
    figure.savefig(file := io.BytesIO(), format="png", dpi=160)
    return base64.b64encode(file.getvalue()).decode()
