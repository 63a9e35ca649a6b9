"""For a run on the user's own prompts: each group's codes, and the evidence that they are real."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.stats import entropy

from unbraid.analysis.verdict import verdict
from unbraid.axes.names import OPENING_TOKENS
from unbraid.reading.groups import UNGROUPED
from unbraid.report.portraits import Portrait, portraits
from unbraid.storage.tables import Row


@dataclass(frozen=True)
class Line:
    what: str
    value: str
    control: str


@dataclass(frozen=True)
class Finding:
    group: str
    is_real: bool
    verdict: str
    portraits: list[Portrait]
    evidence: list[Line]


def findings(
    metrics: pl.DataFrame,
    generations: pl.DataFrame,
    inferences: pl.DataFrame,
    clusters: Sequence[Row],
    names: Mapping[str, Sequence[str | None]],
) -> list[Finding]:
    """Of one categorical model. `metrics` has the base model's too, and `inferences` a `group`."""
    result = []
    for rows in generations.filter(kind="centre").partition_by("group"):
        group = rows["group"][0]
        of = {row["metric"]: row for row in metrics.filter(group=group).to_dicts()}
        router = np.array(inferences.filter(group=group)["router"].to_list())
        named = dict(enumerate(names[group]))
        tried = [row for row in clusters if row["group"] in (group, UNGROUPED)]
        evidence = stability_lines(tried)
        if "code_accuracy" in of:
            evidence += _model_lines(of, float(entropy(router, axis=1).mean()))
        pictured = portraits(rows, dict(enumerate(router.mean(0).tolist())), named)
        result.append(Finding(group, *verdict(of, tried), pictured, evidence))
    return result


def headline(found: Sequence[Finding]) -> str:
    real = [each for each in found if each.is_real]
    if not real:
        return "Nothing was found. " + " ".join(dict.fromkeys(each.verdict for each in found))
    if len(found) == 1:
        return real[0].verdict
    return f"Codes were found in {len(real)} of {len(found)} groups. Each has its verdict below."


def stability_lines(tried: Sequence[Row]) -> list[Line]:
    """The splits that were kept or, where none was, those that were tried."""

    def with_error(row: Row, name: str) -> str:
        error = row[f"{name}_error"]
        return f"{row[name]:z.2f}" + ("" if error is None else f" ± {error:.2f}")

    return [
        Line(
            f"Stability of {row['codes']} clusters, in {row['view']}",
            with_error(row, "stability"),
            f"{with_error(row, 'null_stability')} without structure",
        )
        for row in [row for row in tried if row["chosen"]] or tried
    ]


def _model_lines(of: Mapping[str, Row], router_entropy: float) -> list[Line]:
    def nats(name: str) -> str:
        return "{value:z.2f} nats ({low:z.2f} to {high:z.2f})".format(**of[name])

    def share(name: str) -> str:
        return "{value:.0%} ({low:.0%} to {high:.0%})".format(**of[name])

    chance = f"{of['code_accuracy_chance']['value']:.0%} by chance"
    without = f"the same, without the first {OPENING_TOKENS} tokens"
    return [
        Line(
            "Information in the code",
            nats("kl"),
            f"0 untrained; about {router_entropy:.2f}, the router's entropy, if all is told",
        ),
        Line(
            "Distance from the base model (marginal_kl)",
            nats("marginal_kl"),
            f"0 untrained; the base model's own loss is {of['base_loss']['value']:.1f}",
        ),
        Line("Codes told apart", share("code_accuracy"), chance),
        Line(f"… {without}", share("code_accuracy_after_opening"), chance),
        Line("Rival: length alone", share("length_accuracy"), chance),
        Line("Rival: the base model, with openings forced", share("forced_accuracy"), chance),
        Line(f"… {without}", share("forced_accuracy_after_opening"), chance),
    ]
