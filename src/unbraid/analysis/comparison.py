"""What the metrics say about a run's variants, and what a reader should know before trusting it."""

from collections.abc import Sequence

import polars as pl

from unbraid.analysis.calibration import CALIBRATION_LIMIT, NOT_SAMPLED_HERE
from unbraid.analysis.naming import USES_LABELS

# Below this many nats, z is said to carry nothing.
COLLAPSED_KL = 0.05
MIN_BASE_VALIDITY = 0.97
# On the benchmark, this marks every family whose labelled consistency is under 0.75.
MIN_TRANSFER = 0.8
# A z that does this much better within a prompt than across two has changed its meaning.
CHANGE_OF_MEANING = 0.1


def best_variant(metrics: pl.DataFrame) -> str:
    """Name the variant furthest above chance in consistency or, unlabelled, that explains most."""
    trained = metric_means(metrics).filter(pl.col("variant") != "base")
    is_fair = ~pl.col("variant").str.ends_with(USES_LABELS)
    labelled = "consistency" in trained
    merit = pl.col("consistency") - pl.col("consistency_chance") if labelled else "loss_explained"
    return str(trained.sort(is_fair, pl.col("kl") >= COLLAPSED_KL, merit, "variant")["variant"][-1])


def headline(metrics: pl.DataFrame) -> str:
    """Sum up the variants' results in the sentence that opens the report."""
    means, name = metric_means(metrics), best_variant(metrics)
    base, best = (means.filter(variant=v).row(0, named=True) for v in ("base", name))
    intervals = metrics.filter(group="all", variant=name)
    if best["kl"] < COLLAPSED_KL:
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
            f"{base['base_loss']:.1f} nats a response, with a marginal_kl of "
            f"{best['marginal_kl']:z.2f}. Without labels, only the responses below can show "
            "whether that is a strategy."
        )
    if collapsed := means.filter(pl.col("kl") < COLLAPSED_KL)["variant"].to_list():
        sentence += f" {_listed(collapsed)} collapsed: z carries under {COLLAPSED_KL} nats."
    return sentence


def metric_means(metrics: pl.DataFrame) -> pl.DataFrame:
    """Average over groups and seeds, to a row for each variant and a column for each metric."""
    overall = metrics.filter(group="all")
    return overall.pivot("metric", index="variant", values="value", aggregate_function="mean")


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
    notes = _on_transfer(metrics) if on_the_benchmark else []
    if base.get("validity", 1) < MIN_BASE_VALIDITY:
        remedy = "Widen the labeller." if own_labeller else "Fit it for longer (base.steps)."
        notes.append(
            f"Only {base['validity']:.1%} of the base model's responses have a strategy, which "
            f"holds down every labelled metric. {remedy}"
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


def _on_transfer(metrics: pl.DataFrame) -> list[str]:
    """Name each variant and group in which z does not carry over between prompts, on any seed."""
    keys, by_group = ["variant", "seed", "group"], metrics.filter(pl.col("group") != "all")
    within = by_group.filter(metric="repeatability").select(*keys, within="value")
    failing = by_group.filter(pl.col("value") < MIN_TRANSFER, metric="transfer").join(within, keys)
    worst = failing.sort("value").unique(["variant", "group"], keep="first")
    worst = worst.sort("variant", "group")
    has_changed = pl.col("within") - pl.col("value") >= CHANGE_OF_MEANING
    sayings = {
        "z means different things on different prompts": has_changed,
        "z does not reliably give the same kind of response on two prompts": ~has_changed,
    }
    notes = []
    for saying, condition in sayings.items():
        places = [
            f"{rows['variant'][0]} ({_with_values(rows)})"
            for rows in worst.filter(condition).partition_by("variant")
        ]
        if places:
            notes.append(
                f"{saying} in {_listed(places)}. Each figure is the group's lowest transfer over "
                f"seeds, which should reach {MIN_TRANSFER}."
            )
    return notes


def _with_values(rows: pl.DataFrame) -> str:
    return ", ".join(f"{row['group']} {row['value']:.2f}" for row in rows.to_dicts())


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
