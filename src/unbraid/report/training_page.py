"""The page on a run that trained models: its headline, cautions and tables of metrics."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from unbraid import __version__
from unbraid.analysis.calibration import CALIBRATION_LIMIT, NOT_SAMPLED_HERE
from unbraid.analysis.labellers import Labeller
from unbraid.analysis.variants import COLLAPSED_KL, MIN_TRANSFER, best_variant, metric_means
from unbraid.defaults import UNGROUPED
from unbraid.report import steering
from unbraid.report.payoff import Payoff
from unbraid.report.payoff import findings as payoff_findings
from unbraid.report.steering import Comparison, grids
from unbraid.report.summary import listed
from unbraid.report.templating import fill
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.settings.schema import Config
from unbraid.settings.validation import users_file
from unbraid.storage.frames import variants_in
from unbraid.storage.tables import Row, read_manifest

NOTHING_TO_STEER = "No axis was found, so there is nothing to steer. Define one, or add prompts."
Names = Mapping[str, Sequence[str | None]]
MIN_BASE_VALIDITY = 0.97
# A z that does this much better within a prompt than across two has changed its meaning.
CHANGE_OF_MEANING = 0.1
LABELLED_COLUMNS = [
    "consistency",
    "consistency_chance",
    "transfer",
    "alignment",
    "validity",
    "strategy_tv",
    "marginal_kl",
    "kl",
    "strategies_recovered",
]
UNLABELLED_COLUMNS = [
    "transfer",
    "transfer_chance",
    "kl",
    "loss_explained",
    "marginal_kl",
    "base_loss",
    "finished",
]
COUNTS = ("strategies_recovered", "strategies", "codes")


def render(
    config: Config,
    metrics: pl.DataFrame,
    generations: pl.DataFrame,
    clusters: Sequence[Row],
    searched_for_codes: bool,
    names: Mapping[str, Names],
    figures: Path,
    scale: float,
    calibration: float,
    label: Labeller | None,
    finished: float,
    on_axes: str | None,
    comparisons: Sequence[Comparison],
    payoffs: Sequence[Payoff],
    guides: Sequence[str],
) -> str:
    """Draw the page. `generations` and `names` are the first seed's.

    The variants in `guides` are shown only in the section on steering.
    """
    columns = LABELLED_COLUMNS if label else UNLABELLED_COLUMNS
    every_metric = metrics["metric"].unique().sort().to_list()
    trained = metrics.filter(~pl.col("variant").is_in(guides))
    best = best_variant(trained) if len(trained) else None
    best_first = sorted(
        (name for name in variants_in(trained) if name != "base"), key=lambda name: name != best
    )
    groups = metrics["group"].unique(maintain_order=True).to_list()
    named = {
        variant: {g: own.get(g) or own.get(UNGROUPED, []) for g in groups}
        for variant in best_first
        for own in [names.get(variant, {})]
    }
    opening = headline(trained) if best else NOTHING_TO_STEER
    # On the benchmark, the labels say more of a flat partition, or of several variants, than
    # their steering does.
    leads_with_steering = bool(comparisons) and (
        bool(users_file(config))
        or (comparisons[0].axis["name"] != FLAT_AXIS and len(best_first) < 2)
    )
    if leads_with_steering:
        on_steering = steering.headline(comparisons, metrics)
        is_flat = comparisons[0].axis["name"] == FLAT_AXIS
        opening = f"{opening} {on_steering}" if best and label and is_flat else on_steering
    elif searched_for_codes and not label and not any(row["chosen"] for row in clusters):
        said = "Nothing was found. " + (
            "No split of the responses was stable enough to keep."
            if clusters
            else "There were too few prompts, or too few different responses, to look for a split."
        )
        opening = said if len(best_first) == 1 else f"{opening} {said}"
    return fill(
        "report.html",
        name=config["name"],
        config=config,
        version=__version__,
        labelled=label is not None,
        headline=opening,
        best=best,
        on_axes=on_axes,
        comparisons=comparisons,
        payoffs=payoffs,
        payoff_findings=payoff_findings(payoffs),
        leads_with_steering=leads_with_steering,
        names=named,
        cautions=cautions(
            metrics,
            calibration,
            config["generate"]["split"],
            config["labeller"] is not None,
            finished,
            config["responses"]["file"] is None,
            on_the_benchmark=not users_file(config),
        ),
        columns=columns,
        overview=metric_table(metrics, "all", columns),
        every_metric=every_metric,
        details={group: metric_table(metrics, group, every_metric) for group in groups},
        examples={name: grids(generations.filter(variant=name), label) for name in best_first},
        figures=[
            (name, base64.b64encode((figures / f"{name}.png").read_bytes()).decode(), caption)
            for name, caption in read_manifest(figures, "figures")["captions"].items()
        ],
        clusters=clusters,
        scale=scale,
        calibration=calibration,
    )


def headline(metrics: pl.DataFrame) -> str:
    """Sum up the variants' results in the sentence that opens the report."""
    means, name = metric_means(metrics), best_variant(metrics)
    base, best = (means.filter(variant=v).row(0, named=True) for v in ("base", name))
    intervals = metrics.filter(group="all", variant=name)
    if best["kl"] is not None and best["kl"] < COLLAPSED_KL:
        return f"Nothing was found: in every variant, z carries under {COLLAPSED_KL} nats."
    if "consistency" in means:
        lows = intervals.filter(metric="consistency")["low"]
        opening = f"{name} did best"
        if (lows <= best["consistency_chance"]).any():
            opening = f"No variant is clearly more consistent than chance. {name} came nearest"
        sentence = (
            f"{opening}: one z gave the same strategy on two prompts {best['consistency']:.0%} of "
            f"the time, against {best['consistency_chance']:.0%} by chance, with validity "
            f"{best['validity']:.3f} (the base model has {base['validity']:.3f}) and a marginal_kl "
            f"of {best['marginal_kl']:z.2f} nats."
        )
    elif (intervals.filter(metric="loss_explained")["low"] <= 0).any():
        sentence = "Nothing was found: in no variant does z clearly help to predict new responses."
    else:
        sentence = (
            f"In {name}, z explains {best['loss_explained']:.2f} of the base model's "
            f"{base['base_loss']:.1f} nats per response, with a marginal_kl of "
            f"{best['marginal_kl']:z.2f}. Without labels, only the responses below can show "
            "whether that is a strategy."
        )
    if collapsed := means.filter(pl.col("kl") < COLLAPSED_KL)["variant"].to_list():
        sentence += f" {listed(collapsed, 'and')} collapsed: z carries under {COLLAPSED_KL} nats."
    return sentence


def cautions(
    metrics: pl.DataFrame,
    calibration: float,
    split: str,
    own_labeller: bool = False,
    finished: float = 1.0,
    sampled_here: bool = True,
    on_the_benchmark: bool = True,
) -> list[str]:
    """List what a reader should know before trusting the figures."""
    base = dict(metrics.filter(variant="base", group="all").select("metric", "value").iter_rows())
    # The threshold is set on the benchmark. In free text, even a sound latent may fall below it.
    notes = _transfer_cautions(metrics) if on_the_benchmark else []
    if base.get("validity", 1) < MIN_BASE_VALIDITY:
        remedy = "Widen the labeller." if own_labeller else "Fit it for longer (base.steps)."
        notes.append(
            f"Only {base['validity']:.1%} of the base model's responses have a strategy, which "
            f"lowers every labelled metric. {remedy}"
        )
    if finished < 0.99:
        notes.append(
            f"{1 - finished:.1%} of the base model's samples reached the length cap "
            "(sample.max_new_tokens), so only the beginnings of those are factored."
        )
    if not sampled_here:
        notes.append(NOT_SAMPLED_HERE)
    if abs(calibration) > CALIBRATION_LIMIT:
        notes.append(
            f"The samples do not look drawn from the base model: calibration {calibration:.1f}."
        )
    if split != "test":
        notes.append("These are validation prompts, for tuning. Report results on test prompts.")
    return notes


def _transfer_cautions(metrics: pl.DataFrame) -> list[str]:
    """Name each variant and group in which z, on any seed, does not carry over between prompts."""
    keys, by_group = ["variant", "seed", "group"], metrics.filter(pl.col("group") != "all")
    within = by_group.filter(metric="repeatability").select(*keys, within="value")
    failing = by_group.filter(pl.col("value") < MIN_TRANSFER, metric="transfer").join(within, keys)
    worst = failing.sort("value").unique(["variant", "group"], keep="first")
    worst = worst.sort("variant", "group")
    has_changed = pl.col("within") - pl.col("value") >= CHANGE_OF_MEANING
    problems = {
        "z means different things on different prompts": has_changed,
        "z does not reliably give the same kind of response on two prompts": ~has_changed,
    }
    notes = []
    for problem, condition in problems.items():
        places = [
            f"{rows['variant'][0]} ({_with_values(rows)})"
            for rows in worst.filter(condition).partition_by("variant")
        ]
        if places:
            notes.append(
                f"{problem} in {listed(places, 'and')}. Each figure is the group's lowest "
                f"transfer over seeds, which should reach {MIN_TRANSFER}."
            )
    return notes


def _with_values(rows: pl.DataFrame) -> str:
    return ", ".join(f"{row['group']} {row['value']:.2f}" for row in rows.to_dicts())


@dataclass(frozen=True)
class Cell:
    value: str = ""
    spread: str = ""


def metric_table(
    metrics: pl.DataFrame, group: str, columns: Sequence[str]
) -> dict[str, list[Cell]]:
    """Return each variant's cells: a metric's mean over seeds, with its range or interval."""
    return {
        variant: [_cell(metrics.filter(variant=variant), group, name) for name in columns]
        for variant in variants_in(metrics)
    }


def _cell(metrics: pl.DataFrame, group: str, name: str) -> Cell:
    rows = metrics.filter(metric=name, group=group).drop_nulls("value")
    if rows.is_empty():
        return Cell()
    values = rows["value"].to_numpy()
    if name in COUNTS:
        # A count reads better as a total than as a mean over families.
        values = values * (metrics["group"].n_unique() - 1 if group == "all" else 1)
        if name != "strategies_recovered":
            return Cell(f"{values.mean():.3g}")
        return Cell(f"{values.mean():.3g}", f"of {_cell(metrics, group, 'strategies').value}")
    low, high = (values.min(), values.max()) if len(rows) > 1 else rows.select("low", "high").row(0)
    return Cell(f"{values.mean():z.3f}", f"{low:z.2f} to {high:z.2f}")
